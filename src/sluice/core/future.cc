#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <sluice/future.hpp>

#include "sluice/core/system.h"

namespace sluice::detail {
namespace {

thread_local const Status* thrown_by_ending_coroutine = nullptr;

}  // namespace

// A futex, as std::atomic::wait has no timeout, and a condition variable could not be destroyed during publish().
bool Completion::sleep_until(Deadline deadline) {
  while (true) {
    const uint32_t flags = flags_.fetch_or(kSleeping, std::memory_order_acquire) | kSleeping;
    if ((flags & kReady) != 0) return true;
    if (Clock::now() >= deadline) return false;
    const timespec left = time_until(deadline);
    syscall(SYS_futex, &flags_, FUTEX_WAIT_PRIVATE, flags, &left);
  }
}

bool Completion::park(std::coroutine_handle<> coroutine) {
  hand_over();
  parked_ = coroutine;
  return (flags_.fetch_or(kParked, std::memory_order_acq_rel) & kReady) == 0;
}

std::coroutine_handle<> Completion::publish() {
  const uint32_t flags = flags_.fetch_or(kReady, std::memory_order_acq_rel);
  if ((flags & kSleeping) != 0) syscall(SYS_futex, &flags_, FUTEX_WAKE_PRIVATE, INT32_MAX);
  return (flags & kParked) != 0 ? parked_ : nullptr;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the original goes with the frame.
void destroy_frame(std::coroutine_handle<> coroutine, Status thrown) {
  const Status* outer = std::exchange(thrown_by_ending_coroutine, &thrown);
  coroutine.destroy();
  thrown_by_ending_coroutine = outer;
}

Status coroutine_failure() { return thrown_by_ending_coroutine != nullptr ? *thrown_by_ending_coroutine : Status(); }

Status empty_future() { return {UCS_ERR_NO_ELEM, "the future is empty, or its outcome has been taken"}; }

}  // namespace sluice::detail
