// Finds the cheapest of a few ways to do one thing, when that depends on the machine and changes as it
// runs. Work is done in rounds: a short trial of each way, then a long round of the winner, and again.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace ucs {

template <uint8_t kWays>
class Contest {
 public:
  uint8_t way() const { return way_; }
  bool on_trial() const { return on_trial_; }

  // `cost` is for a unit of work. With `try_again` false, a long round is followed by another of way 0.
  void end_round(float cost, bool try_again = true) {
    if (!on_trial_) {
      on_trial_ = try_again;
      way_ = 0;
      return;
    }
    // An interrupt can only make a trial slower, so a worse result is believed by halves.
    float& known = costs_[way_];
    known = known == 0 ? cost : std::min(cost, (known + std::min(cost, 2 * known)) / 2);
    on_trial_ = ++way_ < kWays;
    if (!on_trial_) way_ = std::ranges::min_element(costs_) - costs_.begin();
  }

 private:
  uint8_t way_ = 0;
  bool on_trial_ = false;
  std::array<float, kWays> costs_{};
};

}  // namespace ucs
