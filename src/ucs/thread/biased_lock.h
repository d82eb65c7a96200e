// A recursive lock that costs no locked instruction while one thread has it to itself.
//
// That thread, the favourite, only notes in its own seat that it is inside. Any other thread takes a
// mutex, withdraws the favour, makes every core pass a barrier (membarrier) and waits for the seat to
// empty. From then on all threads share the mutex, sleeping when it is taken, until one of them has
// used it alone for long enough to be favoured again.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "ucs/util/list.h"

namespace ucs {

class BiasedLock : Pinned {
 public:
  // One for each thread that was ever favoured. A former favourite may still write to its seat, so
  // seats are never passed on.
  struct Seat {
    const void* thread = nullptr;
    std::atomic<unsigned> depth = 0;
  };

  BiasedLock();

  // Each returns what unlock() needs. The first fails, with null, unless this thread is the favourite.
  [[nodiscard, gnu::always_inline]] Seat* try_lock_cheaply() {
    Seat* seat = favourite_.load(std::memory_order_acquire);
    if (seat == nullptr || seat->thread != __builtin_thread_pointer()) return nullptr;
    const unsigned depth = seat->depth.load(std::memory_order_relaxed);
    seat->depth.store(depth + 1, std::memory_order_relaxed);
    // The other thread's membarrier turns this into a full barrier when it matters.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (favourite_.load(std::memory_order_acquire) == seat) return seat;
    seat->depth.store(depth, std::memory_order_release);
    return nullptr;
  }
  [[nodiscard]] Seat* lock() {
    Seat* seat = try_lock_cheaply();
    return seat != nullptr ? seat : lock_slowly();
  }

  [[gnu::always_inline]] static void leave(Seat& seat) {
    seat.depth.store(seat.depth.load(std::memory_order_relaxed) - 1, std::memory_order_release);
  }
  void unlock(Seat* seat) { seat != nullptr ? leave(*seat) : unlock_slowly(); }

 private:
  Seat* lock_slowly();
  void unlock_slowly();
  void withdraw_favour();
  void favour(const void* thread);

  std::atomic<Seat*> favourite_ = nullptr;
  std::array<Seat, 8> seats_;
  std::atomic<size_t> seats_taken_ = 0;

  std::recursive_mutex mutex_;  // Guards the rest.
  unsigned mutex_depth_ = 0;
  const void* last_thread_ = nullptr;
  unsigned streak_ = 0;
  bool may_favour_;
};

}  // namespace ucs
