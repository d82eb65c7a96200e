// Makes, connects and closes the UCP objects of a test.
#include "tools/perftest/link.h"

#include <fmt/format.h>

#include <set>
#include <utility>

namespace perftest {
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

ucp_worker_h make_worker(ucp_context_h context, const Params& params) {
  ucp_worker_params_t worker_params{};
  worker_params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  // With several threads, each worker passes from the main thread to its own and back.
  worker_params.thread_mode =
      params.threads > 1 ? std::max(params.thread_mode, UCS_THREAD_MODE_SERIALIZED) : params.thread_mode;
  ucp_worker_h worker = nullptr;
  check(ucp_worker_create(context, &worker_params, &worker), "create a worker");
  return worker;
}

}  // namespace

Context make_context(const Params& params) {
  ucp_params_t context_params{};
  context_params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  // Every test uses tags to notify.
  context_params.features = feature_for(params) | UCP_FEATURE_TAG;
  if (params.wakeup || params.sleep) {
    context_params.features |= UCP_FEATURE_WAKEUP;
  }
  context_params.mt_workers_shared = params.threads > 1 ? 1 : 0;
  ucp_context_h context = nullptr;
  check(ucp_init(&context_params, nullptr, &context), "initialise UCP");
  return Context(context);
}

// The far side of a put or a get is always contiguous.
Link::Link(ucp_context_h context, const Params& params)
    : params_(params),
      outgoing_(context, params, params.send_iov && params.test->operation != Operation::kGet),
      incoming_(context, params, params.receive_iov && params.test->operation != Operation::kPut),
      worker_(make_worker(context, params)) {}

Words Link::describe() {
  ucp_address_t* address = nullptr;
  size_t length = 0;
  check(ucp_worker_get_address(worker(), &address, &length), "get the worker's address");
  Words words{std::string(reinterpret_cast<const char*>(address), length)};
  ucp_worker_release_address(worker(), address);
  if (params_.test->is_one_sided()) {
    words.push_back(exposed().pack_key());
    words.push_back(std::to_string(reinterpret_cast<uintptr_t>(exposed().start(0))));
  }
  return words;
}

void Link::connect(const Words& peer) {
  ucp_ep_params_t ep_params{};
  ep_params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
  ep_params.address = reinterpret_cast<const ucp_address_t*>(peer.at(0).data());
  if (params_.error_handling) {
    ep_params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    ep_params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    ep_params.err_handler = {on_error, this};
  }
  check(ucp_ep_create(worker(), &ep_params, &endpoint_), "create an endpoint");
  if (params_.test->is_one_sided()) {
    ucp_rkey_h key = nullptr;
    check(ucp_ep_rkey_unpack(endpoint_, peer.at(1).data(), &key), "unpack the peer's key");
    remote_key_.reset(key);
    remote_address_ = std::stoull(peer.at(2));
  }
}

void* Link::close() {
  remote_key_.reset();
  // An error here only means that the peer closed first.
  ucs_status_ptr_t request = ucp_ep_close_nbx(std::exchange(endpoint_, nullptr), &kPlain);
  return UCS_PTR_IS_PTR(request) ? request : nullptr;
}

std::string Link::transports() const {
  std::array<ucp_transport_entry_t, 16> entries{};
  ucp_ep_attr_t attr{};
  attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
  attr.transports = {entries.data(), entries.size(), sizeof(ucp_transport_entry_t)};
  check(ucp_ep_query(endpoint_, &attr), "query the endpoint's transports");
  std::set<std::string> names;
  for (const ucp_transport_entry_t& entry : std::span(entries).first(attr.transports.num_entries)) {
    names.insert(fmt::format("{}/{}", entry.transport_name, entry.device_name));
  }
  return fmt::format("{}", fmt::join(names, " "));
}

void Link::flush() { complete(ucp_ep_flush_nbx(endpoint_, &kPlain), "flush"); }

void Link::notify() { complete(ucp_tag_send_nbx(endpoint_, nullptr, 0, kNotifyTag, &kPlain), "notify the peer"); }

void Link::await() {
  complete(ucp_tag_recv_nbx(worker(), nullptr, 0, kNotifyTag, ~ucp_tag_t{0}, &kPlain), "wait for the peer");
}

void Link::meet() {
  notify();
  await();
}

void Link::on_error(void* self, ucp_ep_h /*endpoint*/, ucs_status_t status) {
  if (static_cast<Link*>(self)->endpoint_ != nullptr) {
    fail_status("reach the peer", status);
  }
}

}  // namespace perftest
