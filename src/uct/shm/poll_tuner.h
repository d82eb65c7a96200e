// Chooses how both sides of a lane poll their reply slot, by timing round trips.
//
// Watching the line with loads leaves it shared, so each message moves it twice: once to be written
// and once to be read. Grabbing it with an atomic operation moves it once, since the reader then owns
// it for the reply; but a grab that comes before the reply is written costs two moves more. Which is
// faster, and how long to hold back the first grab, depends on the cores and on how quickly the
// application answers, and both change while it runs.
#pragma once

#include <array>
#include <cstdint>

#include "ucs/async/timer.h"
#include "ucs/sys/cpu.h"

namespace uct::shm {

class PollTuner {
 public:
  static constexpr uint8_t kWatch = 0;
  static constexpr uint8_t kStyles = 5;

  // Waits before the first grab.
  static void hold_back(uint8_t style) {
    static constexpr std::array<uint8_t, kStyles> kPauses{0, 0, 2, 4, 7};
    for (unsigned i = kPauses[style]; i > 0; --i) ucs::relax();
  }

  // Returns the style for the next round trip.
  uint8_t count_trip() {
    if (--trips_left_ == 0) [[unlikely]]
      end_round(ucs::Clock::now());
    return style_;
  }

 private:
  static constexpr uint16_t kTrialTrips = 24;
  static constexpr uint16_t kSettledTrips = 2048;

  void end_round(ucs::Clock::time_point now);

  uint16_t trips_left_ = 1;
  uint8_t style_ = kWatch;
  bool trying_ = false;
  ucs::Clock::time_point round_began_;
  std::array<float, kStyles> trip_nanoseconds_{};
};

}  // namespace uct::shm
