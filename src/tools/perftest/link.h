// What one thread measures with: a worker, its endpoint to the peer's matching thread, and two buffers.
#pragma once

#include <memory>
#include <string>

#include "tools/common/handles.h"
#include "tools/perftest/buffer.h"
#include "tools/perftest/options.h"

namespace tools::perftest {

uint64_t features_for(const Params& params);

// The client starts each operation and the server answers. A process that talks to itself does both.
struct Role {
  bool client;
  bool server;
};

class Link {
 public:
  Link(ucp_context_h context, const Params& params);

  // What the peer's link needs in order to connect to this one.
  Words describe();
  void connect(const Words& peer);

  // Starts to close the endpoint, and returns the request, if there is one, that says when that is done.
  void* close();

  ucp_worker_h worker() const { return worker_.get(); }
  ucp_ep_h endpoint() const { return endpoint_; }
  Buffer& outgoing() { return outgoing_; }
  Buffer& incoming() { return incoming_; }

  // The buffer that the peer's one-sided operations reach here, and the way to reach the peer's.
  Buffer& exposed() { return params_.test->operation == Operation::kGet ? outgoing_ : incoming_; }
  uint64_t remote_address() const { return remote_address_; }
  ucp_rkey_h remote_key() const { return remote_key_.get(); }

  std::string transports() const { return transports_of(endpoint_); }

  void wait_until(auto done) {
    for (bool idle = false; !done(); idle = ucp_worker_progress(worker()) == 0) {
      if (idle && params_.sleep) {
        check(ucp_worker_wait(worker()), "wait for events");
      }
    }
  }

  // Takes the result of a non-blocking call through to success.
  void complete(ucs_status_ptr_t request, const char* action) {
    if (request == nullptr) {
      return;
    }
    ucs_status_t status = UCS_PTR_STATUS(request);
    if (status == UCS_INPROGRESS) {
      wait_until([&] { return (status = ucp_request_check_status(request)) != UCS_INPROGRESS; });
      ucp_request_free(request);
    }
    check(status, action);
  }

  void flush();

  // An empty message through UCP itself, which unlike the control socket is quick enough to be timed.
  void notify();
  void await();

  // Returns once both sides have called it.
  void meet();

 private:
  static void on_error(void* self, ucp_ep_h endpoint, ucs_status_t status);

  const Params& params_;
  // Destroyed last, since a worker may use them until it is gone.
  Buffer outgoing_;
  Buffer incoming_;
  Worker worker_;
  std::unique_ptr<ucp_rkey, Deleter<ucp_rkey_destroy>> remote_key_;
  ucp_ep_h endpoint_ = nullptr;
  uint64_t remote_address_ = 0;
};

}  // namespace tools::perftest
