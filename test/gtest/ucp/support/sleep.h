// Event-driven progress, in which a lost wake-up is a missed deadline.
#pragma once

#include <poll.h>

#include <stdexcept>

#include "worker.h"

namespace api_test {

inline int event_fd(ucp_worker_h worker) {
  int fd = -1;
  require(ucp_worker_get_efd(worker, &fd), "ucp_worker_get_efd");
  return fd;
}

// Progresses one worker until it agrees to sleep.
inline void arm(ucp_worker_h worker) {
  const Driving only{worker};
  progress_until([&] {
    const ucs_status_t status = ucp_worker_progress(worker) == 0 ? ucp_worker_arm(worker) : UCS_ERR_BUSY;
    if (status != UCS_ERR_BUSY) require(status, "ucp_worker_arm");
    return status == UCS_OK;
  });
}

// After the first round, a worker is progressed only when its descriptor says so.
inline void sleep_until(const std::vector<ucp_worker_h>& workers, const Condition& done) {
  std::vector<pollfd> fds;
  fds.reserve(workers.size());
  for (ucp_worker_h worker : workers) fds.push_back({event_fd(worker), POLLIN, POLLIN});
  const Driving nobody{};
  progress_until([&] {
    for (size_t i = 0; i < workers.size(); ++i) {
      if (fds[i].revents != 0) arm(workers[i]);
    }
    if (done()) return true;
    if (checked(poll(fds.data(), fds.size(), deadline_ms()), "poll") == 0) throw std::runtime_error("lost wake-up");
    return false;
  });
}

}  // namespace api_test
