#include "ucp/core/wakeup.h"

#include <poll.h>

#include <cerrno>

#include "ucp/core/params.h"
#include "ucs/util/error.h"

namespace ucp {

// The set is only ever slept on, so its watches need no handlers.
Wakeup::Wakeup(ucs::Reactor& reactor, const ucp_worker_params_t& params)
    : signal_watch_(set_, signal_.fd(), EPOLLIN, {}),
      reactor_watch_(set_, reactor.poller().fd(), EPOLLIN, {}),
      users_set_(field_or(params, UCP_WORKER_PARAM_FIELD_EVENT_FD, &ucp_worker_params_t::event_fd, -1)) {
  if (!has(params, UCP_WORKER_PARAM_FIELD_EVENT_FD)) return;
  const bool edge =
      (field_or(params, UCP_WORKER_PARAM_FIELD_EVENTS, &ucp_worker_params_t::events) & UCP_WAKEUP_EDGE) != 0;
  epoll_event event{
      .events = EPOLLIN | (edge ? uint32_t{EPOLLET} : 0),
      .data = {.ptr = field_or(params, UCP_WORKER_PARAM_FIELD_USER_DATA, &ucp_worker_params_t::user_data)}};
  if (epoll_ctl(users_set_, EPOLL_CTL_ADD, fd(), &event) != 0) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "event_fd {} is not a usable epoll set: {}", users_set_,
                     ucs::errno_text(errno));
  }
}

Wakeup::~Wakeup() {
  if (in_users_set()) epoll_ctl(users_set_, EPOLL_CTL_DEL, fd(), nullptr);
}

void Wakeup::sleep() const {
  pollfd wanted{.fd = fd(), .events = POLLIN, .revents = 0};
  while (poll(&wanted, 1, -1) < 0 && errno == EINTR) {
  }
}

}  // namespace ucp
