// An epoll set with a handler for each descriptor. Not thread-safe.
#pragma once

#include <sys/epoll.h>

#include <functional>
#include <span>

#include "ucs/sys/descriptor.h"
#include "ucs/util/hash_map.h"
#include "ucs/util/list.h"

namespace ucs {

class Poller : Pinned {
 public:
  // A handler may be called when its descriptor is not ready, and may destroy any Watch, its own too.
  using Handler = std::function<void()>;

  Poller();

  int fd() const { return epoll_.get(); }

  // Touches nothing but the kernel's set, so it may run while another thread adds or removes watches.
  std::span<epoll_event> wait(std::span<epoll_event> room, int timeout_ms) const;
  void dispatch(std::span<const epoll_event> ready);

 private:
  friend class Watch;

  Descriptor epoll_;
  HashMap<Handler> handlers_;
};

// Keeps a descriptor in a Poller. Must be destroyed before the descriptor is closed.
class Watch : Pinned {
 public:
  Watch(Poller& poller, int fd, uint32_t events, Poller::Handler handler);
  ~Watch();

  // Changes the events of interest, or re-enables an EPOLLONESHOT watch. Safe from any thread.
  void modify(uint32_t events) const;

 private:
  int control(int operation, uint32_t events) const;

  Poller& poller_;
  int fd_;
};

// A descriptor together with its Watch.
class WatchedDescriptor {
 public:
  WatchedDescriptor(Poller& poller, Descriptor descriptor, uint32_t events, Poller::Handler handler)
      : descriptor_(std::move(descriptor)), watch_(poller, descriptor_.get(), events, std::move(handler)) {}

  int fd() const { return descriptor_.get(); }
  const Watch& watch() const { return watch_; }

 private:
  Descriptor descriptor_;
  Watch watch_;
};

}  // namespace ucs
