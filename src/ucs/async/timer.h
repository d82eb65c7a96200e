// A timer whose handler runs from a Poller.
#pragma once

#include <sys/timerfd.h>
#include <unistd.h>

#include <chrono>

#include "ucs/async/poller.h"

namespace ucs {

using Clock = std::chrono::steady_clock;

class Timer {
 public:
  // The handler may destroy the Timer.
  Timer(Poller& poller, Poller::Handler handler)
      : handler_(std::move(handler)),
        timer_(poller, Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "cannot create a timer"),
               EPOLLIN, [this] { expire(); }) {}

  // Fires once after `delay`, instead of at any time set before. Safe from any thread.
  void start(std::chrono::nanoseconds delay) const {
    constexpr long kSecond = 1'000'000'000;
    const long nanoseconds = std::max<long>(delay.count(), 1);  // Zero would stop it.
    const itimerspec when{.it_interval = {}, .it_value = {nanoseconds / kSecond, nanoseconds % kSecond}};
    timerfd_settime(timer_.fd(), 0, &when, nullptr);
  }

 private:
  void expire() {
    uint64_t expiries = 0;
    if (read(timer_.fd(), &expiries, sizeof expiries) <= 0) return;
    const Poller::Handler handler = handler_;
    handler();
  }

  Poller::Handler handler_;
  WatchedDescriptor timer_;
};

}  // namespace ucs
