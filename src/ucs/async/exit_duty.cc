#include "ucs/async/exit_duty.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "ucs/util/error.h"

namespace ucs {
namespace {

using ExitClock = std::chrono::steady_clock;

struct Duties {
  std::atomic<ExitClock::time_point> began{ExitClock::time_point::max()};
  std::mutex mutex;
  List<ExitDuty, ExitDuty> list;
};

// Never destroyed, since a worker may outlive static destructors.
Duties& duties(void (*at_exit)()) {
  static Duties* all = [&] {
    pthread_atfork(nullptr, nullptr, [] { new (all) Duties; });
    std::atexit(at_exit);
    return new Duties;
  }();
  return *all;
}

}  // namespace

ExitDuty::ExitDuty(std::function<void()> duty) : duty_(std::move(duty)) {
  Duties& all = duties(carry_out_all);
  const std::lock_guard held(all.mutex);
  all.list.push_back(*this);
}

ExitDuty::~ExitDuty() {
  const std::lock_guard held(duties(carry_out_all).mutex);
  unlink();
}

std::optional<std::chrono::nanoseconds> ExitDuty::time_in_exit() {
  const ExitClock::time_point began = duties(carry_out_all).began;
  return began == ExitClock::time_point::max() ? std::nullopt : std::optional(ExitClock::now() - began);
}

void ExitDuty::carry_out_all() try {
  Duties& all = duties(carry_out_all);
  all.began = ExitClock::now();
  if (const auto held = lock_if_possible(all.mutex)) {
    for (const ExitDuty& duty : all.list) duty.duty_();
  }
} catch (...) {
  report_exception("completed sends may be lost");
}

}  // namespace ucs
