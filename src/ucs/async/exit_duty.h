// Lets a transport deliver its last bytes when the process calls exit() with workers still alive.
#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "ucs/util/list.h"

namespace ucs {

// Is carried out at exit unless it is destroyed first. A forked child has none of its parent's.
class ExitDuty : public Link<ExitDuty>, Pinned {
 public:
  explicit ExitDuty(std::function<void()> duty);
  ~ExitDuty();

  // How long ago the duties began, if they have. A handler that runs after them can leave no work for later.
  static std::optional<std::chrono::nanoseconds> time_in_exit();

 private:
  static void carry_out_all();

  std::function<void()> duty_;
};

// exit() may come from a signal handler that interrupted the lock's holder.
template <typename Lock>
std::unique_lock<Lock> lock_if_possible(Lock& lock) {
  std::unique_lock held(lock, std::defer_lock);
  for (int tries = 0; tries < 100 && !held.try_lock(); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return held;
}

// Calls `push` under the lock until it returns zero for what is left, or that has not shrunk for `patience`.
template <typename Lock, typename Push>
void push_while_it_moves(Lock& lock, std::chrono::nanoseconds patience, Push push) {
  using Clock = std::chrono::steady_clock;
  size_t least = SIZE_MAX;
  for (auto moved = Clock::now(); Clock::now() - moved < patience;
       std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    const auto held = lock_if_possible(lock);
    const size_t left = held ? push() : 0;
    if (left == 0) return;
    if (left < least) moved = Clock::now();
    least = std::min(least, left);
  }
}

}  // namespace ucs
