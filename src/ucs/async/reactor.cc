#include "ucs/async/reactor.h"

#include <array>

namespace ucs {
namespace {

constexpr uint32_t kOnce = EPOLLIN | EPOLLONESHOT;

}  // namespace

Reactor::Reactor(ServiceThread& service) : service_(service) {
  const auto held = service_.lock();
  lookout_.emplace(service_.poller(), poller_.fd(), kOnce, [this] {
    lookout_spent_ = true;
    due_ = true;
  });
}

Reactor::~Reactor() {
  const auto held = service_.lock();
  lookout_.reset();
}

unsigned Reactor::dispatch() {
  std::array<epoll_event, 32> room;
  const auto events = poller_.wait(room, 0);
  poller_.dispatch(events);
  if (polls_left_ > 0) {
    --polls_left_;
  } else if (events.empty()) {
    // In this order: a lookout that fires after the exchange raises the flag again.
    due_ = false;
    if (lookout_spent_.exchange(false)) lookout_->modify(kOnce);
  } else {
    due_.store(true, std::memory_order_relaxed);
  }
  return static_cast<unsigned>(events.size());
}

bool Reactor::ready() const {
  std::array<epoll_event, 1> room{};
  return !poller_.wait(room, 0).empty();
}

}  // namespace ucs
