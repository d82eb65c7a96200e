// The C entry points for streams.
#include "ucp/api/shell.h"

using namespace ucp;

namespace {

[[gnu::noinline]] ucs_status_ptr_t send_slowly(ucp_ep_h ep, const void* buffer, size_t count,
                                               const ucp_request_param_t* param) {
  if (try_send(ep, UCP_FEATURE_STREAM, wire::kStream, 0, buffer, count, param)) [[likely]]
    return nullptr;
  return post_message("ucp_stream_send_nbx", ep, UCP_FEATURE_STREAM, {.kind = wire::kStream, .word = 0}, buffer, count,
                      param);
}

[[gnu::always_inline]] inline ucs_status_ptr_t send_stream(ucp_ep_h ep, const void* buffer, size_t count,
                                                           const ucp_request_param_t* param) {
  if (try_express(ep, UCP_FEATURE_STREAM, wire::kStream, 0, buffer, count, param)) [[likely]]
    return nullptr;
  return send_slowly(ep, buffer, count, param);
}

}  // namespace

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, const ucp_request_param_t* param) {
  return specialised<send_stream>(is_bare(ep, UCP_FEATURE_STREAM, buffer, param), ep, buffer, count, param);
}

ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void* buffer, size_t count, size_t* length,
                                     const ucp_request_param_t* param) {
  return locked(__func__, ep, [&](Endpoint& endpoint) {
    Worker& worker = endpoint.worker();
    return with_request(worker, checked(worker, UCP_FEATURE_STREAM, param), Request::Style::kLength,
                        [&](Request& request) {
                          request.buffer.open(user_data(buffer, count, *param), Buffer::Use::kUnpack);
                          endpoint.connect();  // So that the peer's death ends the wait.
                          const ucs_status_t status =
                              endpoint.stream().receive(request, (flags_of(*param) & UCP_STREAM_RECV_FLAG_WAITALL) != 0,
                                                        !has(*param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL));
                          if (status != UCS_INPROGRESS && length != nullptr) *length = request.info.length;
                          return status;
                        });
  });
}

ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t* length) {
  return locked(__func__, ep, [&](Endpoint& endpoint) {
    require_feature(endpoint.worker(), UCP_FEATURE_STREAM);
    endpoint.connect();
    return endpoint.stream().take_data(required(length, "length"));
  });
}

void ucp_stream_data_release(ucp_ep_h /*ep*/, void* data) {
  guarded(__func__, [&] {
    if (data == nullptr) throw_null("the data");
    Message& message = Message::of_data(data);
    const Worker::Guard guard(message.worker());  // The endpoint may be closed by now.
    MessageList::take(message);
  });
}

ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t* poll_eps, size_t max_eps,
                               unsigned /*flags*/) {
  return locked(__func__, worker, [&](Worker& self) {
    require_feature(self, UCP_FEATURE_STREAM);
    if (max_eps != 0) required(poll_eps, "poll_eps");
    size_t count = 0;
    for (auto& ready = self.ready_streams(); count < max_eps && !ready.empty(); ready.pop_front()) {
      Endpoint& endpoint = ready.front().endpoint();
      poll_eps[count++] = {.ep = &endpoint, .user_data = endpoint.user().error_handler.arg, .flags = 0, .reserved = {}};
    }
    return static_cast<ssize_t>(count);
  });
}
