#include "tools/perftest/ucp_link.h"

#include <utility>

namespace tools::perftest {
namespace {

constexpr ucp_tag_t kNotifyTag = 0;
constexpr ucp_request_param_t kPlain{};

uint64_t feature_for(const Params& params) {
  if (params.test->is_atomic()) {
    return params.size() == sizeof(uint32_t) ? UCP_FEATURE_AMO32 : UCP_FEATURE_AMO64;
  }
  switch (params.test->operation) {
    case Operation::kAm:
      return UCP_FEATURE_AM;
    case Operation::kStream:
      return UCP_FEATURE_STREAM;
    default:
      return params.test->is_one_sided() ? UCP_FEATURE_RMA : UCP_FEATURE_TAG;
  }
}

}  // namespace

// Every test uses tags to notify.
uint64_t features_for(const Params& params) {
  return feature_for(params) | UCP_FEATURE_TAG | (params.wakeup || params.sleep ? UCP_FEATURE_WAKEUP : 0);
}

UcpLink::UcpLink(ucp_context_h context, const Params& params)
    : Link(context, params),
      // With several threads, each worker passes from the main thread to its own and back.
      worker_(make_worker(context, params.threads > 1 ? std::max(params.thread_mode, UCS_THREAD_MODE_SERIALIZED)
                                                      : params.thread_mode)) {}

Words UcpLink::describe() {
  Words words{address_of(worker())};
  if (params().test->is_one_sided()) {
    words.push_back(exposed().pack_key());
    words.push_back(std::to_string(reinterpret_cast<uintptr_t>(exposed().start(0))));
  }
  return words;
}

void UcpLink::connect(const Words& peer) {
  endpoint_ = connect_to(worker(), peer.at(0), {params().error_handling ? on_error : nullptr, this});
  if (params().test->is_one_sided()) {
    ucp_rkey_h key = nullptr;
    check(ucp_ep_rkey_unpack(endpoint_, peer.at(1).data(), &key), "unpack the peer's key");
    remote_key_.reset(key);
    remote_address_ = std::stoull(peer.at(2));
  }
}

bool UcpLink::close() {
  remote_key_.reset();
  // An error here only means that the peer closed first.
  if (endpoint_ != nullptr) closing_ = ucp_ep_close_nbx(std::exchange(endpoint_, nullptr), &kPlain);
  if (!UCS_PTR_IS_PTR(closing_)) return true;
  if (ucp_request_check_status(closing_) == UCS_INPROGRESS) return false;
  ucp_request_free(std::exchange(closing_, nullptr));
  return true;
}

Figures UcpLink::run(const Pass& pass) {
  return params().test->is_one_sided() ? run_ucp_accesses(pass) : run_ucp_messages(pass);
}

void UcpLink::watch(uint8_t* byte) {
  if (ucp_worker_progress(worker()) == 0 && params().sleep) ucp_worker_wait_mem(worker(), byte);
}

void UcpLink::flush() { complete(ucp_ep_flush_nbx(endpoint_, &kPlain), "flush"); }

void UcpLink::notify() { complete(ucp_tag_send_nbx(endpoint_, nullptr, 0, kNotifyTag, &kPlain), "notify the peer"); }

void UcpLink::await() {
  complete(ucp_tag_recv_nbx(worker(), nullptr, 0, kNotifyTag, ~ucp_tag_t{0}, &kPlain), "wait for the peer");
}

void UcpLink::on_error(void* self, ucp_ep_h /*endpoint*/, ucs_status_t status) {
  if (static_cast<UcpLink*>(self)->endpoint_ != nullptr) {
    fail_status("reach the peer", status);
  }
}

}  // namespace tools::perftest
