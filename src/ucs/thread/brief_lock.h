// A lock that one thread nearly always has to itself, and holds only briefly. Releasing it is a plain store.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "ucs/sys/cpu.h"
#include "ucs/util/list.h"

namespace ucs {

class BriefLock {
 public:
  [[gnu::always_inline]] void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]]
      wait();
  }
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
  [[gnu::always_inline]] void unlock() { held_.store(false, std::memory_order_release); }

  // Lets go of it for a while.
  class Released : Pinned {
   public:
    [[gnu::always_inline]] explicit Released(BriefLock& lock) : lock_(lock) { lock_.unlock(); }
    [[gnu::always_inline]] ~Released() { lock_.lock(); }

   private:
    BriefLock& lock_;
  };

 private:
  // The holder may need this core to finish.
  [[gnu::noinline, gnu::cold]] void wait() {
    for (unsigned spins = 1; held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire);
         ++spins) {
      spins % 128 != 0 ? relax() : std::this_thread::sleep_for(std::chrono::microseconds(10));
    }
  }

  std::atomic<bool> held_ = false;
};

}  // namespace ucs
