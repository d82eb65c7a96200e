#include "ucs/async/poller.h"

#include "ucs/util/error.h"

namespace ucs {

Poller::Poller() : epoll_(epoll_create1(EPOLL_CLOEXEC), "cannot create an epoll set") {}

std::span<epoll_event> Poller::wait(std::span<epoll_event> room, int timeout_ms) const {
  const int count = epoll_wait(fd(), room.data(), static_cast<int>(room.size()), timeout_ms);
  return room.first(static_cast<size_t>(std::max(count, 0)));
}

void Poller::dispatch(std::span<const epoll_event> ready) {
  for (const epoll_event& event : ready) {
    const uint64_t fd = event.data.u64;  // By value, since the kernel's structure is packed.
    const auto found = handlers_.find(fd);
    if (found == handlers_.end()) continue;
    const Handler handler = found->second;  // A copy, since the call may remove the original.
    handler();
  }
}

Watch::Watch(Poller& poller, int fd, uint32_t events, Poller::Handler handler) : poller_(poller), fd_(fd) {
  poller_.handlers_[fd_] = std::move(handler);
  if (control(EPOLL_CTL_ADD, events) != 0) {
    poller_.handlers_.erase(fd_);
    throw_errno("cannot watch a descriptor");
  }
}

Watch::~Watch() {
  control(EPOLL_CTL_DEL, 0);
  poller_.handlers_.erase(fd_);
}

void Watch::modify(uint32_t events) const { control(EPOLL_CTL_MOD, events); }

int Watch::control(int operation, uint32_t events) const {
  epoll_event event{.events = events, .data = {.u64 = static_cast<uint64_t>(fd_)}};
  return epoll_ctl(poller_.fd(), operation, fd_, &event);
}

}  // namespace ucs
