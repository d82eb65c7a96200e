// Chooses, by timing them, how large transfers from or to one same-host peer are copied. One copy by
// the kernel wins between distant cores. Two copies through the ring, which overlap and pin no pages,
// win between cores that share a cache.
#pragma once

#include <utility>

#include "ucs/async/timer.h"
#include "ucs/util/contest.h"

namespace ucp {

class CopyTuner {
 public:
  bool prefers_records() const { return contest_.way() == 1; }
  // False for a long round after give_up_records().
  bool trusts_records() const { return trusts_records_; }

  // For a transfer that has just ended. Time spent behind an earlier one is not its own.
  void count(bool by_records, size_t bytes, ucs::Clock::time_point began) {
    const auto now = ucs::Clock::now();
    const auto took = now - std::max(began, std::exchange(last_end_, now));
    if (by_records != prefers_records()) return;
    if (by_records && cold_bytes_ != 0) {
      cold_bytes_ -= std::min(cold_bytes_, bytes);
      return;
    }
    bytes_ += bytes;
    took_ += took;
    if (bytes_ >= round_bytes_) end_round(static_cast<float>(took_.count()) / static_cast<float>(bytes_));
  }

  // Records need the peer's progress, and it has been found wanting: back to the kernel, for a long round.
  void give_up_records() {
    contest_ = {};
    trusts_records_ = false;
    begin_round();
  }

 private:
  // More than a ring holds, so that a trial feels the reader's pace too.
  static constexpr size_t kTrialBytes = size_t{12} << 20;
  static constexpr size_t kSettledBytes = size_t{256} << 20;

  void end_round(float cost) {
    contest_.end_round(cost);
    trusts_records_ = true;
    begin_round();
  }
  void begin_round() {
    round_bytes_ = contest_.on_trial() ? kTrialBytes : kSettledBytes;
    bytes_ = 0;
    took_ = {};
  }

  ucs::Contest<2> contest_;
  bool trusts_records_ = true;
  size_t round_bytes_ = kTrialBytes;
  size_t cold_bytes_ = size_t{6} << 20;  // The first through a ring pay for its pages, and are not timed.
  size_t bytes_ = 0;
  ucs::Clock::duration took_{};
  ucs::Clock::time_point last_end_;
};

}  // namespace ucp
