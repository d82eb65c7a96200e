// A way to reach a listener by socket address without TCP. It shows each connection as a local stream socket, so that
// the same code can hold the first exchange over either. Such a socket carries only a few short messages.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "ucs/async/poller.h"
#include "ucs/net/address.h"

namespace uct {

class Host;

// What a TCP socket would tell by itself. Set before the socket ends.
struct LineState {
  std::atomic<bool> connected = false;
  std::atomic<int> error = 0;  // An errno value, or zero if the peer closed.
};

struct Line {
  ucs::Descriptor socket;  // Non-blocking. Closing it ends the connection, after what was written.
  ucs::SocketAddress local, remote;
  std::shared_ptr<const LineState> state;  // Null if the socket is TCP's own.
};

// Belongs to one worker, and works in its service thread. It outlives its Ports, and ends the Lines that are left.
class Connector : ucs::Pinned {
 public:
  class Port : ucs::Pinned {
   public:
    virtual ~Port() = default;
    virtual ucs::SocketAddress address() const = 0;
  };

  virtual ~Connector() = default;

  // `handler` runs from `poller`, and must not destroy the Port. Throws, with UCS_ERR_BUSY if the address is taken.
  virtual std::unique_ptr<Port> listen(const ucs::SocketAddress& local, ucs::Poller& poller,
                                       std::function<void(Line)> handler) = 0;

  // From `local` unless that is empty. Never waits, and the socket may be written to at once. Throws, with
  // UCS_ERR_UNREACHABLE unless the fault is the caller's.
  virtual Line connect(const ucs::SocketAddress& remote, const ucs::SocketAddress& local) = 0;
};

// Throws UCS_ERR_UNREACHABLE if this host cannot have one.
using OpenConnector = std::unique_ptr<Connector> (*)(Host&);

}  // namespace uct
