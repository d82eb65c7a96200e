#include "ucs/async/lobby.h"

#include <sys/resource.h>

#include "ucs/util/error.h"

namespace ucs {
namespace {

// However many strangers call, most descriptors stay free for real peers.
size_t most_guests() {
  rlimit limit{.rlim_cur = RLIM_INFINITY, .rlim_max = 0};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<rlim_t>(limit.rlim_cur / 4, 16384);
}

}  // namespace

void Lobby::admit(Descriptor socket, Greeter greeter) {
  const auto guest = guests_.emplace(guests_.end());
  guest->socket = std::move(socket);
  guest->greeter = std::move(greeter);
  guest->deadline = Clock::now() + patience_;
  if (greet(guest)) return;
  if (guests_.size() > 1 && guests_.size() > most_guests()) evict_oldest();
  if (timer_) return;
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

void Lobby::evict_oldest() {
  // A last look, in case it was this side that was away.
  if (!greet(guests_.begin())) guests_.pop_front();
}

void Lobby::evict_late() {
  const auto now = Clock::now();
  while (!guests_.empty() && guests_.front().deadline <= now) evict_oldest();
  if (guests_.empty()) {
    timer_.reset();
  } else {
    timer_->start(guests_.front().deadline - now);
  }
}

}  // namespace ucs
