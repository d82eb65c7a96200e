// The descriptor that a worker's user sleeps on: readable when one of the worker's own is, or after a signal.
#pragma once

#include "ucp/api/ucp.h"
#include "ucs/async/event.h"
#include "ucs/async/reactor.h"

namespace ucp {

class Wakeup : ucs::Pinned {
 public:
  Wakeup(ucs::Reactor& reactor, const ucp_worker_params_t& params);
  ~Wakeup();

  int fd() const { return set_.fd(); }
  // The descriptor is in an epoll set of the user's, and is theirs to sleep on only through that.
  bool in_users_set() const { return users_set_ >= 0; }

  // These three are thread-safe.
  void signal() const { signal_.raise(); }
  bool take_signal() const { return signal_.take(); }
  void sleep() const;

 private:
  ucs::Event signal_;
  ucs::Poller set_;
  ucs::Watch signal_watch_, reactor_watch_;
  int users_set_;
};

}  // namespace ucp
