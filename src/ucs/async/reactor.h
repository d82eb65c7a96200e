// A worker's descriptors. Handlers run on the worker's thread, yet a quiet set costs it no system
// call: the service thread sleeps on the set and raises a flag when something in it is ready.
#pragma once

#include <atomic>
#include <optional>

#include "ucs/async/poller.h"
#include "ucs/async/service_thread.h"

namespace ucs {

class Reactor : Pinned {
 public:
  explicit Reactor(ServiceThread& service);
  ~Reactor();

  Poller& poller() { return poller_; }

  // Whether dispatch() may have something to do.
  bool due() const { return due_.load(std::memory_order_relaxed); }

  // Runs the handlers of what is ready, and counts them.
  unsigned dispatch();

  // Asks the kernel whether anything is ready, without handling it.
  bool ready() const;

  // More is expected soon: stays due for that many dispatches, which spares the service thread's delay.
  void keep_polling(unsigned dispatches) {
    polls_left_ = std::max(polls_left_, dispatches);
    due_.store(true, std::memory_order_relaxed);
  }

 private:
  ServiceThread& service_;
  Poller poller_;
  std::atomic<bool> due_ = false;
  std::atomic<bool> lookout_spent_ = false;
  unsigned polls_left_ = 0;
  std::optional<Watch> lookout_;
};

}  // namespace ucs
