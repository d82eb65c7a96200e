// A listening socket that hands each new connection to a handler.
#pragma once

#include "ucs/async/poller.h"
#include "ucs/util/error.h"

namespace ucs {

class Acceptor : Pinned {
 public:
  // Gets a non-blocking socket. It must not destroy the Acceptor. If it throws, only that connection fails.
  using Handler = std::function<void(Descriptor)>;

  // Asked when there is no descriptor for a connection. True pauses the Acceptor, and false refuses the connection.
  using Patience = std::function<bool(const Error&)>;

  // `bound` is a non-blocking socket that has its address.
  Acceptor(Poller& poller, Descriptor bound, Handler handler, Patience patience = {});

  int fd() const { return socket_.fd(); }

  // Connections stay in the kernel's queue until resume(), which hands over some of them at once.
  void pause();
  void resume();

 private:
  void accept_some();
  bool cope_with_shortage(int error);

  Handler handler_;
  Patience patience_;
  bool paused_ = false;
  // Given up for a moment when descriptors run out, to refuse the connection that would otherwise stay
  // in the queue and keep the socket ready for ever.
  Descriptor reserve_;
  WatchedDescriptor socket_;
};

}  // namespace ucs
