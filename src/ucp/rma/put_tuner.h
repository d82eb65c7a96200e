// Chooses, by timing them, how an endpoint's large puts reach a same-host peer's unmapped memory.
// One copy by the kernel wins between distant cores. Two copies through the ring, which overlap and
// pin no pages, win between cores that share a cache.
#pragma once

#include "ucs/async/timer.h"
#include "ucs/util/contest.h"

namespace ucp {

class PutTuner {
 public:
  bool prefers_records() const { return contest_.way() == 1; }

  void count(bool by_records, size_t bytes, ucs::Clock::duration took) {
    if (by_records != prefers_records()) return;
    bytes_ += bytes;
    took_ += took;
    if (bytes_ < round_bytes_) return;
    contest_.end_round(static_cast<float>(took_.count()) / static_cast<float>(bytes_));
    round_bytes_ = contest_.on_trial() ? kTrialBytes : kSettledBytes;
    bytes_ = 0;
    took_ = {};
  }

 private:
  // More than a ring holds, so that a trial feels the reader's pace too.
  static constexpr size_t kTrialBytes = size_t{12} << 20;
  static constexpr size_t kSettledBytes = size_t{256} << 20;

  ucs::Contest<2> contest_;
  size_t round_bytes_ = kTrialBytes;
  size_t bytes_ = 0;
  ucs::Clock::duration took_{};
};

}  // namespace ucp
