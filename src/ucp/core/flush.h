// Flushing an endpoint or a whole worker, and the flush that closes an endpoint.
#pragma once

#include "ucp/core/task.h"

namespace ucp {

class Worker;

// Each returns UCS_INPROGRESS if it will complete the request, and otherwise the final status.

// Waits until everything posted so far has left for good, and one-sided operations have taken effect.
// A tagged or active rendezvous is not waited for: MPI flushes windows while such sends wait.
ucs_status_t flush_endpoint(Endpoint& endpoint, Request& request);

// As much of that as needs no request: UCS_INPROGRESS, with nothing started, if there is anything to wait for.
ucs_status_t flush_if_idle(Endpoint& endpoint);

// flush_endpoint() for every endpoint, and then until no lane is being discarded.
ucs_status_t flush_worker(Worker& worker, Request& request);

// Also waits for every rendezvous, and then releases the endpoint whatever the status.
ucs_status_t flush_and_close(Endpoint& endpoint, Request& request);

}  // namespace ucp
