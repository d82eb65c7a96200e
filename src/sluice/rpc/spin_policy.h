// How long to poll before sleeping. Polling is a waste when calls are rare, and worse when it keeps the peer off the
// core. So a spin that goes on yields, and after spins that caught nothing in time, more and more waits go without one.
#pragma once

#include <sluice/status.hpp>

#include <algorithm>
#include <atomic>

namespace sluice::detail {

// Threads may share one. A lost update costs only a spin.
class SpinPolicy {
 public:
  explicit SpinPolicy(Duration spin) : spin_(spin) {}

  Duration limit() const { return skips_.load(std::memory_order_relaxed) == 0 ? spin_ : Duration::zero(); }

  // Unlike sleeping in turn, yielding leaves both threads runnable, so that the kernel moves one to an idle core.
  static bool should_yield(Duration spun) { return spun > std::chrono::microseconds(15); }

  void caught(Duration spun) {
    if (spun > spin_) return gave_up();
    if (misses_.load(std::memory_order_relaxed) == 0) return;
    misses_.store(0, std::memory_order_relaxed);
    skips_.store(0, std::memory_order_relaxed);
  }

  void gave_up() {
    if (const unsigned skips = skips_.load(std::memory_order_relaxed)) {
      return skips_.store(skips - 1, std::memory_order_relaxed);
    }
    const unsigned misses = std::min(misses_.load(std::memory_order_relaxed) + 1, kMostMisses);
    misses_.store(misses, std::memory_order_relaxed);
    skips_.store((1U << misses) / 8, std::memory_order_relaxed);
  }

 private:
  static constexpr unsigned kMostMisses = 11;

  const Duration spin_;
  std::atomic<unsigned> misses_{0}, skips_{0};
};

}  // namespace sluice::detail
