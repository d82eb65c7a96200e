// Decides when a polling loop that finds nothing gives up its core.
//
// Yielding is a waste while nobody else wants the core, and urgent while the awaited peer does. So it
// yields rarely at first, and often for as long as yielding really runs someone else.
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>

namespace ucs {

class IdlePolicy {
 public:
  // Counts one poll and tells whether to yield() now. Not thread-safe.
  bool should_yield(bool found_work) {
    if (found_work) {
      idle_polls_ = 0;
      return false;
    }
    if (++idle_polls_ < patience_.load(std::memory_order_relaxed)) return false;
    idle_polls_ = 0;
    return true;
  }

  // Thread-safe, so that the caller can drop its locks first.
  [[gnu::noinline]] void yield() {
    static thread_local long switches_before = 0;
    sched_yield();
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    const bool crowded = usage.ru_nivcsw != switches_before;
    switches_before = usage.ru_nivcsw;
    const unsigned patience = patience_.load(std::memory_order_relaxed);
    patience_.store(crowded ? std::max(patience / 4, kLeastPatience) : std::min(patience * 2, kMostPatience),
                    std::memory_order_relaxed);
  }

 private:
  static constexpr unsigned kLeastPatience = 16;
  static constexpr unsigned kMostPatience = 16384;

  unsigned idle_polls_ = 0;
  std::atomic<unsigned> patience_ = 1024;
};

}  // namespace ucs
