// Waiting in tests. The deadline only turns a hang into a failure, and no test measures time by it.
#pragma once

#include <poll.h>
#include <sched.h>

#include <chrono>

namespace unit_test {

inline constexpr std::chrono::seconds kPatience{30};

template <typename Done>
[[nodiscard]] bool eventually(Done done) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    sched_yield();
  }
  return true;
}

inline bool readable(int fd, std::chrono::milliseconds within = {}) {
  pollfd entry{fd, POLLIN, 0};
  return poll(&entry, 1, static_cast<int>(within.count())) > 0;
}

}  // namespace unit_test
