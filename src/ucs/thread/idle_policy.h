// Decides when a thread whose polling finds nothing gives up its core. Work on any worker counts.
//
// Yielding is a waste while nobody else wants the core, and urgent while the awaited peer does. So it
// yields rarely at first, and often for as long as that runs others who soon yield in their turn.
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>

namespace ucs {

class IdlePolicy {
 public:
  // Counts polls and tells whether to yield() now. The caller drops its locks in between.
  [[gnu::always_inline]] static bool should_yield(bool found_work, unsigned polls = 1) {
    State& state = state_;
    if (!found_work && (state.idle_polls += polls) < state.patience) return false;
    state.idle_polls = 0;
    return !found_work;
  }
  // How many idle polls there are between yields.
  static unsigned patience() { return state_.patience; }

  [[gnu::noinline]] static void yield() {
    State& state = state_;
    const auto before = std::chrono::steady_clock::now();
    sched_yield();
    const bool lost_a_slice = std::chrono::steady_clock::now() - before > kSlice;
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    const bool ran_another = usage.ru_nivcsw != state.switches;
    state.switches = usage.ru_nivcsw;
    const unsigned wanted = lost_a_slice ? state.patience * 16 : ran_another ? state.patience / 4 : state.patience * 2;
    state.patience = std::clamp(wanted, kLeastPatience, kMostPatience);
  }

 private:
  static constexpr unsigned kLeastPatience = 16;
  static constexpr unsigned kMostPatience = 16384;
  // Whoever keeps the core this long is computing, and gains nothing from being given it sooner.
  static constexpr std::chrono::microseconds kSlice{500};

  struct State {
    unsigned idle_polls;
    unsigned patience;
    long switches;
  };

  // In the static block, which costs no call; the loader keeps room for this much even after dlopen.
  [[gnu::tls_model("initial-exec")]] static inline thread_local State state_{0, 1024, 0};
};

}  // namespace ucs
