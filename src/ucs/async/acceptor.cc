#include "ucs/async/acceptor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>
#include <climits>

#include "ucs/log/log.h"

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

Acceptor::Acceptor(Poller& poller, Descriptor bound, Handler handler, Patience patience)
    : handler_(std::move(handler)),
      patience_(std::move(patience)),
      reserve_(any_descriptor()),
      socket_(poller, listening(std::move(bound)), EPOLLIN, [this] { accept_some(); }) {}

void Acceptor::pause() {
  if (!std::exchange(paused_, true)) socket_.watch().modify(0);
}

void Acceptor::resume() {
  if (!std::exchange(paused_, false)) return;
  socket_.watch().modify(EPOLLIN);
  accept_some();
}

void Acceptor::accept_some() {
  for (int i = 0; i < kAcceptsAtOnce && !paused_; ++i) {
    Descriptor connection = accept_from(fd());
    const int error = errno;
    if (connection) {
      try {
        handler_(std::move(connection));
      } catch (...) {
        report_exception("refused a connection");
      }
    } else if ((error != EMFILE && error != ENFILE) || !cope_with_shortage(error)) {
      return;
    }
  }
}

// Tells whether it refused a connection.
bool Acceptor::cope_with_shortage(int error) {
  // The kernel looks for a descriptor before it looks for a connection.
  if (pollfd queue{fd(), POLLIN, 0}; poll(&queue, 1, 0) == 0) return false;
  if (patience_ && patience_(Error(UCS_ERR_EXCEEDS_LIMIT, "{}", errno_text(error)))) {
    pause();
    return false;
  }
  reserve_ = {};
  const bool refused = static_cast<bool>(accept_from(fd()));
  reserve_ = any_descriptor();
  if (refused) log::error("refused a connection: {}", errno_text(error));
  return refused;
}

}  // namespace ucs
