// How long an operation on a store may take. It waits in slices, and asks between them whether to go on.
#pragma once

#include <sluice/status.hpp>

#include <functional>
#include <thread>

namespace sluice::detail {

class Patience {
 public:
  using Interruption = std::function<Status()>;

  explicit Patience(Duration timeout, Interruption interruption = nullptr)
      : deadline_(deadline_after(timeout)), interruption_(std::move(interruption)) {}

  // For a request whose effect, or answer, is wanted however short the caller's timeout.
  Patience for_asking() const {
    Patience longer = *this;
    longer.deadline_ = std::max(deadline_, deadline_after(kTimeToAsk));
    return longer;
  }
  bool is_short() const { return deadline_ < deadline_after(kTimeToAsk); }

  bool expired() const { return Clock::now() >= deadline_; }
  Duration slice() const { return std::clamp<Duration>(deadline_ - Clock::now(), Duration::zero(), kSlice); }

  // Throws the interruption, or UCS_ERR_TIMED_OUT with what was in the way.
  void check(std::string_view obstacle) const {
    if (interruption_) interruption_().check();
    if (expired()) throw Error({UCS_ERR_TIMED_OUT, "timed out: " + std::string(obstacle)});
  }

  // Before trying again. Each pause is longer than the last.
  void pause(Duration& delay, std::string_view obstacle) const {
    delay = std::clamp<Duration>(2 * delay, std::chrono::milliseconds(5), kSlice);
    check(obstacle);
    std::this_thread::sleep_for(std::min(delay, slice()));
    check(obstacle);
  }

 private:
  static constexpr Duration kTimeToAsk = std::chrono::seconds(1);
  static constexpr Duration kSlice = std::chrono::milliseconds(100);

  Deadline deadline_;
  Interruption interruption_;
};

}  // namespace sluice::detail
