// Chooses, by timing a stream of records, how a lane's reader keeps out of its writer's way.
//
// A reader that has caught up polls the very line that the writer needs next, so that each record waits for a line to
// cross between the cores. After a nap it finds many records, which the writer wrote undisturbed. And a reader that
// stores into the lines it has read spares the writer a second request for each, on processors that hand a written line
// over whole. Both can also lose, depending on the cores and on whether the application waits for the last record.
#pragma once

#include <array>
#include <utility>

#include "ucs/async/timer.h"
#include "ucs/util/contest.h"

namespace uct::shm {

class Pacer {
 public:
  bool soils() const { return soiling_.way() != 0; }

  // Bytes of the ring that were read.
  void count(size_t bytes) {
    if ((bytes_left_ -= static_cast<long>(bytes)) < 0) [[unlikely]]
      end_round();
  }

  // The reader has caught up. `sent` changes whenever this side sends, after which it
  // awaits an answer rather than more of a stream.
  void begin_nap(uint64_t sent) {
    if (naps_.way() == 0 || std::exchange(sent_, sent) != sent) return;
    nap_end_ = ucs::Clock::now() + kNaps[naps_.way()];
    napping_ = true;
  }
  bool may_be_napping() const { return napping_; }
  bool naps_on(uint64_t sent) { return napping_ = sent == sent_ && ucs::Clock::now() < nap_end_; }
  void wake() { napping_ = false; }

 private:
  using Nanoseconds = std::chrono::nanoseconds;
  static constexpr std::array kNaps{Nanoseconds(0), Nanoseconds(150), Nanoseconds(450), Nanoseconds(1100)};
  static constexpr long kTrialBytes = long{192} << 10;
  // Several laps, since soiling tells only in the next.
  static constexpr long kSettledBytes = long{16} << 20;
  static constexpr uint8_t kRoundsOfOneSoiling = 16;
  // A slower stream is not bound by the cache lines, and is left alone.
  static constexpr float kSlowNanosecondsPerByte = 4;
  // A nap delays the last record, so it has to win clearly.
  static constexpr float kHandicap = 1.03F;

  [[gnu::noinline]] void end_round() {
    const auto now = ucs::Clock::now();
    const float cost = std::chrono::duration<float, std::nano>(now - std::exchange(round_began_, now)).count() /
                       static_cast<float>(round_bytes_ - bytes_left_);
    const bool fast = cost < kSlowNanosecondsPerByte;
    if (round_bytes_ == kSettledBytes && (soiling_.on_trial() || !fast || --soiling_rounds_left_ == 0)) {
      soiling_.end_round(cost, fast);
      soiling_rounds_left_ = kRoundsOfOneSoiling;
    }
    naps_.end_round(naps_.way() == 0 ? cost : cost * kHandicap, fast);
    bytes_left_ = round_bytes_ = naps_.on_trial() || !fast ? kTrialBytes : kSettledBytes;
  }

  long bytes_left_ = kTrialBytes;
  bool napping_ = false;
  uint8_t soiling_rounds_left_ = 1;
  ucs::Contest<kNaps.size()> naps_;
  ucs::Contest<2> soiling_;
  uint64_t sent_ = 0;
  long round_bytes_ = kTrialBytes;
  ucs::Clock::time_point nap_end_, round_began_;
};

}  // namespace uct::shm
