#include "ucs/async/lobby.h"

#include "ucs/util/error.h"

namespace ucs {

void Lobby::admit(Descriptor socket, Greeter greeter) {
  const auto guest = guests_.emplace(guests_.end());
  guest->socket = std::move(socket);
  guest->greeter = std::move(greeter);
  guest->deadline = Clock::now() + patience_;
  if (greet(guest) || timer_) return;
  timer_.emplace(poller_, [this] { evict_late(); });
  timer_->start(patience_);
}

bool Lobby::greet(Guests::iterator guest) {
  guest->watch.reset();  // The greeter may put the socket under a Watch of its own.
  try {
    if (!guest->greeter(guest->socket)) {
      guest->watch.emplace(poller_, guest->socket.get(), EPOLLIN, [this, guest] { greet(guest); });
      return false;
    }
  } catch (...) {
    report_exception("refused a connection");
  }
  guests_.erase(guest);
  if (guests_.empty()) timer_.reset();
  return true;
}

void Lobby::evict_late() {
  const auto now = Clock::now();
  while (!guests_.empty() && guests_.front().deadline <= now) {
    // A last look, in case it was this side that was away.
    if (!greet(guests_.begin())) guests_.pop_front();
  }
  if (guests_.empty()) {
    timer_.reset();
  } else {
    timer_->start(guests_.front().deadline - now);
  }
}

}  // namespace ucs
