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
#include "ucs/util/contest.h"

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
      end_round();
    return contest_.way();
  }

 private:
  static constexpr uint16_t kTrialTrips = 32;
  static constexpr uint16_t kSettledTrips = 4096;
  // Slower round trips are not bound by the cache line, and are left to plain loads.
  static constexpr float kSlowTripNanoseconds = 2000;

  uint16_t round_trips() const { return contest_.on_trial() ? kTrialTrips : kSettledTrips; }

  [[gnu::noinline]] void end_round() {
    const auto now = ucs::Clock::now();
    const float trip =
        std::chrono::duration<float, std::nano>(now - round_began_).count() / static_cast<float>(trips_in_round_);
    contest_.end_round(trip, trip < kSlowTripNanoseconds);
    round_began_ = now;
    trips_left_ = trips_in_round_ = round_trips();
  }

  uint16_t trips_left_ = 4 * kTrialTrips;
  uint16_t trips_in_round_ = trips_left_;
  ucs::Contest<kStyles> contest_;
  ucs::Clock::time_point round_began_ = ucs::Clock::now();
};

}  // namespace uct::shm
