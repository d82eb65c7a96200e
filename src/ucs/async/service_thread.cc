#include "ucs/async/service_thread.h"

#include <array>
#include <cerrno>
#include <csignal>

#include "ucs/util/error.h"

namespace ucs {
namespace {

// A new thread inherits its creator's mask, so this leaves no moment at which it could take a signal.
class SignalsBlocked : Pinned {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

pthread_t start_quiet_thread(void* (*run)(void*), void* argument) {
  const SignalsBlocked blocked;
  pthread_t thread{};
  errno = pthread_create(&thread, nullptr, run, argument);
  if (errno != 0) throw_errno("pthread_create");
  return thread;
}

ServiceThread::ServiceThread() : stop_watch_(poller_, stop_.fd(), EPOLLIN, [this] { stopping_ = true; }) {
  const auto run = [](void* self) -> void* {
    static_cast<ServiceThread*>(self)->serve();
    return nullptr;
  };
  thread_ = start_quiet_thread(run, this);
}

ServiceThread::~ServiceThread() {
  stop_.raise();
  pthread_join(thread_, nullptr);
}

void ServiceThread::serve() {
  pthread_setname_np(pthread_self(), "sluice");
  std::array<epoll_event, 32> room{};
  while (!stopping_) {
    const auto ready = poller_.wait(room, -1);
    const auto held = lock();
    try {
      poller_.dispatch(ready);
    } catch (...) {
      report_exception("service thread");
    }
  }
}

}  // namespace ucs
