// A context's one background thread. It sleeps on its Poller with every signal blocked, and its
// handlers never call the user.
#pragma once

#include <pthread.h>

#include <mutex>

#include "ucs/async/event.h"
#include "ucs/async/poller.h"

namespace ucs {

// Starts a thread that takes no signal, or throws.
pthread_t start_quiet_thread(void* (*run)(void*), void* argument);

class ServiceThread : Pinned {
 public:
  ServiceThread();
  ~ServiceThread();

  // Handlers run under this lock. Hold it to make or destroy a Watch on poller(), or to touch what they share.
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }
  Poller& poller() { return poller_; }

 private:
  void serve();

  std::recursive_mutex mutex_;
  Poller poller_;
  Event stop_;
  bool stopping_ = false;
  Watch stop_watch_;
  pthread_t thread_{};  // The heap state of a std::thread would be a leak in every forked child.
};

}  // namespace ucs
