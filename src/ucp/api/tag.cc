// The C entry points for tagged messages.
#include "ucp/api/shell.h"

using namespace ucp;

namespace {

// `match` is given the request with its buffer open.
template <typename Match>
ucs_status_ptr_t receive(Worker& worker, void* buffer, size_t count, const ucp_request_param_t* param, Match match) {
  return with_request(worker, checked(worker, UCP_FEATURE_TAG, param), Request::Style::kTagReceive,
                      [&](Request& request) {
                        request.buffer.open(user_data(buffer, count, *param), Buffer::Use::kUnpack);
                        const ucs_status_t status = match(request);
                        if (status != UCS_INPROGRESS && has(*param, UCP_OP_ATTR_FIELD_RECV_INFO) &&
                            param->recv_info.tag_info != nullptr) {
                          *param->recv_info.tag_info = request.info;
                        }
                        return status;
                      });
}

// Whether UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL rules the receive out.
bool would_wait(const Message* message) { return message == nullptr || message->state != Message::State::kHere; }

// MPICH 5.0 waits for ever if an MPI_ANY_SOURCE receive runs its callback inside the posting call. Such a
// receive is known by its mask, which has the 16 bits of the context and none of the source below them.
bool must_complete_late(ucp_tag_t mask, const ucp_request_param_t& param) {
  return mask >> 32 == 0xffff'0000 && has(param, UCP_OP_ATTR_FLAG_NO_IMM_CMPL) &&
         has(param, UCP_OP_ATTR_FIELD_CALLBACK);
}

// Owns itself.
class LateCompletion final : public ucs::Callback {
 public:
  LateCompletion(Request& request, ucs_status_t status) : request_(request), status_(status) {}

  void run() override {
    const std::unique_ptr<LateCompletion> self(this);
    request_.complete(status_);
  }

 private:
  Request& request_;
  ucs_status_t status_;
};

[[gnu::noinline]] ucs_status_ptr_t receive_slowly(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag,
                                                  ucp_tag_t tag_mask, const ucp_request_param_t* param) {
  return locked("ucp_tag_recv_nbx", worker, [&](Worker& self) {
    return receive(self, buffer, count, param, [&](Request& request) {
      if (has(*param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) && would_wait(self.tags().probe(tag, tag_mask, false)))
          [[unlikely]] {
        return UCS_ERR_NO_RESOURCE;
      }
      const ucs_status_t status = self.tags().receive(request, tag, tag_mask);
      if (status == UCS_INPROGRESS || !must_complete_late(tag_mask, *param)) return status;
      auto* late = new (std::nothrow) LateCompletion(request, status);
      if (late == nullptr) return status;  // The message has been taken.
      self.defer(*late);
      return UCS_INPROGRESS;
    });
  });
}

[[gnu::noinline]] ucs_status_ptr_t send_slowly(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                               const ucp_request_param_t* param) {
  if (try_send(ep, UCP_FEATURE_TAG, wire::kTag, tag, buffer, count, param)) [[likely]]
    return nullptr;
  return post_message("ucp_tag_send_nbx", ep, UCP_FEATURE_TAG, {.kind = wire::kTag, .word = tag}, buffer, count, param);
}

[[gnu::always_inline]] inline ucs_status_ptr_t send_tag(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                                        const ucp_request_param_t* param) {
  if (try_express(ep, UCP_FEATURE_TAG, wire::kTag, tag, buffer, count, param)) [[likely]]
    return nullptr;
  return send_slowly(ep, buffer, count, tag, param);
}

[[gnu::noinline]] ucs_status_ptr_t send_any_tag(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                                const ucp_request_param_t* param) {
  if (ep != nullptr && is_bare(buffer, param) &&
      try_express_locked(ep, UCP_FEATURE_TAG, wire::kTag, tag, ucs::bytes_at(buffer, count)))
    return nullptr;
  return out_of_line<send_tag>(ep, buffer, count, tag, param);
}

// Returns its handle, or null if that would take a call.
[[gnu::always_inline]] inline void* try_post(Worker& worker, void* buffer, size_t size, ucp_tag_t tag,
                                             ucp_tag_t tag_mask, const ucp_request_param_t& param) {
  if (worker.tags().has_unexpected() || !worker.requests().can_acquire(param)) [[unlikely]]
    return nullptr;
  Request& request = worker.requests().acquire_available(param, Request::Style::kTagReceive);
  request.buffer.open_bytes(buffer, size);
  worker.tags().post(request, tag, tag_mask);
  return request.handle();
}

[[gnu::always_inline]] inline ucs_status_ptr_t receive_tag(ucp_worker_h worker, void* buffer, size_t count,
                                                           ucp_tag_t tag, ucp_tag_t tag_mask,
                                                           const ucp_request_param_t* param) {
  size_t size = 0;
  if (worker != nullptr && is_plain(buffer, count, param, size, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) [[likely]] {
    Worker& self = Worker::of(worker);
    const auto post = [&]() __attribute__((always_inline)) {
      return try_post(self, buffer, size, tag, tag_mask, *param);
    };
    if (void* handle = self.quickly(UCP_FEATURE_TAG, post)) [[likely]]
      return handle;
  }
  return receive_slowly(worker, buffer, count, tag, tag_mask, param);
}

[[gnu::always_inline]] inline bool is_bare_receive(ucp_worker_h worker, void* buffer, const ucp_request_param_t* param,
                                                   uint32_t excluded = 0) {
  return worker != nullptr && is_bare(buffer, param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL | excluded) &&
         Worker::of(worker).has_feature_without_lock(UCP_FEATURE_TAG);
}

[[gnu::noinline]] ucs_status_ptr_t receive_any_tag(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag,
                                                   ucp_tag_t tag_mask, const ucp_request_param_t* param) {
  return specialised<receive_tag>(is_bare_receive(worker, buffer, param), worker, buffer, count, tag, tag_mask, param);
}

}  // namespace

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t* param) {
  if (is_bare(ep, UCP_FEATURE_TAG, buffer, param)) [[likely]]
    return send_tag(ep, buffer, count, tag, param);
  return send_any_tag(ep, buffer, count, tag, param);
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t* param) {
  return post_message(__func__, ep, UCP_FEATURE_TAG, {.kind = wire::kTag, .word = tag, .synchronous = true}, buffer,
                      count, param);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag, ucp_tag_t tag_mask,
                                  const ucp_request_param_t* param) {
  if (is_bare_receive(worker, buffer, param, UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_CALLBACK)) [[likely]] {
    static constexpr ucp_request_param_t kNoAttributes{};
    if (void* handle = try_post(Worker::of(worker), buffer, count, tag, tag_mask, kNoAttributes)) [[likely]]
      return handle;
    return receive_slowly(worker, buffer, count, tag, tag_mask, param);
  }
  return receive_any_tag(worker, buffer, count, tag, tag_mask, param);
}

ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask, int remove,
                                   ucp_tag_recv_info_t* info) {
  Message* message = nullptr;
  locked(__func__, worker, [&](Worker& self) {
    require_feature(self, UCP_FEATURE_TAG);
    message = self.tags().probe(tag, tag_mask, remove != 0);
    if (message != nullptr && info != nullptr) *info = {message->word, message->length()};
  });
  return message;
}

ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_message_h message,
                                      const ucp_request_param_t* param) {
  return locked(__func__, worker, [&](Worker& self) {
    auto& probed = static_cast<Message&>(required(message, "the message"));
    if (!probed.lent) throw ucs::Error(UCS_ERR_INVALID_PARAM, "the message was probed without being removed");
    return receive(self, buffer, count, param, [&](Request& request) {
      if (has(*param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) && would_wait(&probed)) return UCS_ERR_NO_RESOURCE;
      return self.tags().receive_probed(request, probed);
    });
  });
}
