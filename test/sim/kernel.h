// What the library would otherwise get from the kernel and the allocator: time, timers, random bytes and memory. The
// linker sends its calls here, so a run depends on its seed alone, and has no thread and no system call.
#pragma once

#include <fmt/core.h>

#include <functional>
#include <random>
#include <utility>

#include "ucs/async/timer.h"

namespace sim {

using Time = ucs::Clock::time_point;
using Duration = ucs::Clock::duration;

inline constexpr Duration kPeerTimeout = std::chrono::seconds(8);

struct Kernel {
  std::mt19937_64 random;
  Time now;
  std::function<void()> on_sleep;  // Only the destruction of a worker sleeps.

  unsigned refusal_odds = 0;  // One of the library's allocations in so many fails, or none.
  bool* starved = nullptr;    // Raised by such a failure. Null while the simulation's own code runs.
  long live_blocks = 0;

  uint64_t seed = 0;
  bool tracing = false;
};

extern Kernel kernel;

void reboot(uint64_t seed);
size_t open_descriptors();
bool has_expired_timer(int epoll);

inline size_t below(size_t limit) { return kernel.random() % limit; }
inline size_t between(size_t least, size_t most) { return least + below(most - least + 1); }
// Never, if the odds are zero.
inline bool one_in(size_t odds) { return odds != 0 && below(odds) == 0; }

// While it lives, allocations are those of the process that this flag belongs to, or else the simulation's own.
class Running : ucs::Pinned {
 public:
  explicit Running(bool* starved = nullptr) : before_(std::exchange(kernel.starved, starved)) {}
  ~Running() { kernel.starved = before_; }

 private:
  bool* before_;
};

void write_trace(fmt::string_view format, fmt::format_args args);
// Says how to replay the seed, and ends the program.
[[noreturn]] void write_violation(fmt::string_view format, fmt::format_args args);
void report_crashes();

template <typename... Args>
void trace(fmt::format_string<Args...> format, Args&&... args) {
  if (kernel.tracing) write_trace(format, fmt::make_format_args(args...));
}

template <typename... Args>
void require(bool invariant, fmt::format_string<Args...> format, Args&&... args) {
  if (!invariant) write_violation(format, fmt::make_format_args(args...));
}

}  // namespace sim
