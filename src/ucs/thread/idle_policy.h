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
    if (found_work) {
      state.idle = {};
      return false;
    }
    return (state.idle.latest_polls += polls) >= std::min(state.patience, kPollsPerLook) && patience_is_spent();
  }
  // The most idle polls between yields.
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

  // Well short of that, however slow a poll is, or two waiting threads would each take the other to be computing.
  static constexpr std::chrono::microseconds kLongestSpin{150};
  static constexpr unsigned kPollsPerLook = 64;  // At the clock.

  struct Streak {
    unsigned earlier_polls, latest_polls;
  };

  struct State {
    Streak idle;
    unsigned patience;
    long switches;
    std::chrono::steady_clock::time_point idle_since;
  };

  [[gnu::noinline]] static bool patience_is_spent() {
    State& state = state_;
    const bool first_look = state.idle.earlier_polls == 0;
    state.idle = {state.idle.earlier_polls + state.idle.latest_polls, 0};
    if (state.idle.earlier_polls < state.patience) {
      const auto now = std::chrono::steady_clock::now();
      if (first_look) state.idle_since = now;
      if (now - state.idle_since < kLongestSpin) return false;
    }
    state.idle = {};
    return true;
  }

  // In the static block, which costs no call; the loader keeps room for this much even after dlopen.
  [[gnu::tls_model("initial-exec")]] static inline thread_local State state_{{}, 1024, 0, {}};
};

}  // namespace ucs
