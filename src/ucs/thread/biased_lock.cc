#include "ucs/thread/biased_lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <span>
#include <thread>

namespace ucs {
namespace {

// Withdrawing costs microseconds, so this many turns in a row repay it even if it follows at once.
constexpr unsigned kStreakToFavour = 1024;

long membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

void barrier_on_all_threads() {
  // Registering takes milliseconds, so only a process that shares a lock pays for it.
  if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0) return;
  if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 && membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0) {
    return;
  }
  // A sandbox entered later forbids the call. No store stays buffered across a scheduler tick.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace

BiasedLock::BiasedLock() {
  const long commands = membarrier(MEMBARRIER_CMD_QUERY);
  may_favour_ = commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0;
}

BiasedLock::Seat* BiasedLock::lock_slowly() {
  const void* self = __builtin_thread_pointer();
  // A favourite that lost the favour while inside still holds the lock, and must not queue behind its rival.
  for (Seat& seat : std::span(seats_.data(), seats_taken_.load(std::memory_order_acquire))) {
    if (seat.thread == self && seat.depth.load(std::memory_order_relaxed) > 0) {
      seat.depth.fetch_add(1, std::memory_order_relaxed);
      return &seat;
    }
  }
  mutex_.lock();
  if (mutex_depth_++ == 0) {
    withdraw_favour();
    streak_ = self == last_thread_ ? streak_ + 1 : 0;
    last_thread_ = self;
  }
  return nullptr;
}

void BiasedLock::unlock_slowly() {
  if (--mutex_depth_ == 0 && streak_ == kStreakToFavour && may_favour_) favour(last_thread_);
  mutex_.unlock();
}

void BiasedLock::withdraw_favour() {
  const Seat* seat = favourite_.load(std::memory_order_relaxed);
  if (seat == nullptr) return;
  favourite_.store(nullptr, std::memory_order_relaxed);
  barrier_on_all_threads();
  while (seat->depth.load(std::memory_order_acquire) != 0) std::this_thread::yield();
}

void BiasedLock::favour(const void* thread) {
  const size_t taken = seats_taken_.load(std::memory_order_relaxed);
  size_t index = 0;
  while (index < taken && seats_[index].thread != thread) ++index;
  if (index == seats_.size()) return;
  if (index == taken) {
    seats_[index].thread = thread;
    seats_taken_.store(taken + 1, std::memory_order_release);
  }
  favourite_.store(&seats_[index], std::memory_order_release);
}

}  // namespace ucs
