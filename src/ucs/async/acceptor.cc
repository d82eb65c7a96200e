#include "ucs/async/acceptor.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>
#include <climits>

#include "ucs/log/log.h"
#include "ucs/util/error.h"

namespace ucs {
namespace {

constexpr int kAcceptsAtOnce = 16;

Descriptor any_descriptor() { return Descriptor(eventfd(0, EFD_CLOEXEC)); }

Descriptor accept_from(int listener) {
  return Descriptor(accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

Descriptor listening(Descriptor bound) {
  // The kernel lowers the backlog to net.core.somaxconn.
  if (listen(bound.get(), INT_MAX) != 0) throw_errno("cannot listen");
  return bound;
}

}  // namespace

Acceptor::Acceptor(Poller& poller, Descriptor bound, Handler handler)
    : handler_(std::move(handler)),
      reserve_(any_descriptor()),
      socket_(poller, listening(std::move(bound)), EPOLLIN, [this] { accept_some(); }) {}

void Acceptor::accept_some() {
  for (int i = 0; i < kAcceptsAtOnce; ++i) {
    Descriptor connection = accept_from(fd());
    const int error = errno;
    if (connection) {
      try {
        handler_(std::move(connection));
      } catch (...) {
        report_exception("refused a connection");
      }
    } else if (error == EMFILE || error == ENFILE) {
      reserve_ = {};
      const bool refused = static_cast<bool>(accept_from(fd()));
      reserve_ = any_descriptor();
      if (!refused) return;
      log::error("refused a connection: {}", errno_text(error));
    } else {
      return;
    }
  }
}

}  // namespace ucs
