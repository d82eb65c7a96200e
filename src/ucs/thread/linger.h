// Decides whether a thread that is about to sleep first looks out for work a little longer. Waking up takes far longer
// than a quick peer's answer, but waiting for a slow one only burns the core, so each failure doubles the sleeps that
// go without.
#pragma once

#include <algorithm>
#include <chrono>

namespace ucs {

class Linger {
 public:
  // Tells whether work came.
  template <typename HasWork>
  bool until(HasWork has_work) {
    if (skips_left_ != 0) {
      --skips_left_;
      return false;
    }
    for (const auto end = std::chrono::steady_clock::now() + kLongest; std::chrono::steady_clock::now() < end;) {
      if (!has_work()) continue;
      skips_ /= 2;
      return true;
    }
    skips_left_ = skips_ = std::min(2 * skips_ + 1, kMostSkips);
    return false;
  }

 private:
  // Enough for a peer that has to wake up itself, or the two would never get out of sleeping by turns.
  static constexpr std::chrono::microseconds kLongest{50};
  static constexpr unsigned kMostSkips = 255;

  unsigned skips_ = 0;
  unsigned skips_left_ = 0;
};

}  // namespace ucs
