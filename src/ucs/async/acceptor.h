// A listening socket that hands each new connection to a handler.
#pragma once

#include "ucs/async/poller.h"

namespace ucs {

class Acceptor : Pinned {
 public:
  // Gets a non-blocking socket. It must not destroy the Acceptor. If it throws, only that connection fails.
  using Handler = std::function<void(Descriptor)>;

  // `bound` is a non-blocking socket that has its address.
  Acceptor(Poller& poller, Descriptor bound, Handler handler);

  int fd() const { return socket_.fd(); }

 private:
  void accept_some();

  Handler handler_;
  // Given up for a moment when descriptors run out, to refuse the connection that would otherwise stay
  // in the queue and keep the socket ready for ever.
  Descriptor reserve_;
  WatchedDescriptor socket_;
};

}  // namespace ucs
