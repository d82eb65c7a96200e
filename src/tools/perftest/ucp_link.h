// A link through UCP: a worker and one endpoint.
#pragma once

#include "tools/common/handles.h"
#include "tools/perftest/link.h"

namespace tools::perftest {

uint64_t features_for(const Params& params);

class UcpLink final : public Link {
 public:
  UcpLink(ucp_context_h context, const Params& params);

  Words describe() override;
  void connect(const Words& peer) override;
  bool close() override;
  Figures run(const Pass& pass) override;
  std::string transports() const override { return transports_of(endpoint_); }
  void progress() override { ucp_worker_progress(worker()); }
  void watch(uint8_t* byte) override;
  void flush() override;
  void notify() override;
  void await() override;

  ucp_worker_h worker() const { return worker_.get(); }
  ucp_ep_h endpoint() const { return endpoint_; }
  uint64_t remote_address() const { return remote_address_; }
  ucp_rkey_h remote_key() const { return remote_key_.get(); }

  void wait_until(auto done) {
    for (bool idle = false; !done(); idle = ucp_worker_progress(worker()) == 0) {
      if (idle && params().sleep) {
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

 private:
  static void on_error(void* self, ucp_ep_h endpoint, ucs_status_t status);

  Worker worker_;
  std::unique_ptr<ucp_rkey, Deleter<ucp_rkey_destroy>> remote_key_;
  ucp_ep_h endpoint_ = nullptr;
  uint64_t remote_address_ = 0;
  void* closing_ = nullptr;
};

Figures run_ucp_messages(const Pass& pass);
Figures run_ucp_accesses(const Pass& pass);

}  // namespace tools::perftest
