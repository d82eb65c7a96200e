// The C entry points for active messages.
#include "ucp/api/shell.h"

using namespace ucp;

namespace {

void require_valid(unsigned id) {
  if (id > UINT16_MAX) throw ucs::Error(UCS_ERR_INVALID_PARAM, "id {} is over the limit of 65535", id);
}

// A wire::AmWord, packed by arithmetic, which keeps it in a register.
constexpr uint64_t word_for(unsigned id, size_t header_length, uint32_t flags) {
  return id | uint64_t{(flags & UCP_AM_SEND_FLAG_REPLY) != 0} << 16 | header_length << 32;
}
static_assert(word_for(3, 5, UCP_AM_SEND_FLAG_REPLY) == std::bit_cast<uint64_t>(wire::AmWord{3, 1, 5}));

[[gnu::always_inline]] inline bool send_with_header(Outbox& outbox, uint64_t word, ucs::Bytes header, ucs::Bytes body) {
  const size_t size = body.size() + header.size();
  const auto fill = [&](std::byte * to) __attribute__((always_inline)) {
    ucs::copy(to, body);
    ucs::copy(to + body.size(), header);
  };
  if (size < uct::Ring::kLongRecord && outbox.send_express(wire::kAm, word, size, fill)) return true;
  std::byte* record = outbox.lane().reserve(size);
  if (record == nullptr) return false;
  fill(record);
  outbox.lane().commit(wire::kAm, word, size);
  return true;
}

[[gnu::noinline]] ucs_status_ptr_t send_slowly(ucp_ep_h ep, unsigned id, const void* header, size_t header_length,
                                               const void* buffer, size_t count, const ucp_request_param_t* param) {
  constexpr const char* kCall = "ucp_am_send_nbx";
  const uint32_t flags = param != nullptr ? flags_of(*param) : 0;
  const bool eager = (flags & UCP_AM_SEND_FLAG_EAGER) != 0;
  const bool rendezvous = (flags & UCP_AM_SEND_FLAG_RNDV) != 0;
  return guarded(kCall, [&] {
    require_valid(id);
    if (header == nullptr && header_length != 0) throw_null("the header");
    if (eager && rendezvous) throw ucs::Error(UCS_ERR_INVALID_PARAM, "the EAGER and RNDV flags contradict each other");
    if (header_length > wire::kMaxAmHeader) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "a header of {} bytes is over max_am_header, which is {}", header_length,
                       wire::kMaxAmHeader);
    }
    const Demand demand = eager ? Demand::kEager : rendezvous ? Demand::kRendezvous : Demand::kAny;
    const Envelope envelope{wire::kAm, word_for(id, header_length, flags), ucs::bytes_at(header, header_length),
                            demand};
    return post_message(kCall, ep, UCP_FEATURE_AM, envelope, buffer, count, param);
  });
}

[[gnu::noinline]] ucs_status_ptr_t send_whole(ucp_ep_h ep, unsigned id, const void* header, size_t header_length,
                                              const void* buffer, size_t count, const ucp_request_param_t* param) {
  if (param != nullptr && id <= UINT16_MAX && (flags_of(*param) & UCP_AM_SEND_FLAG_RNDV) == 0) [[likely]] {
    const uint64_t word = word_for(id, header_length, flags_of(*param));
    if (header_length == 0) {
      if (try_send(ep, UCP_FEATURE_AM, wire::kAm, word, buffer, count, param)) [[likely]]
        return nullptr;
    } else if (header != nullptr && header_length <= wire::kMaxAmHeader) {
      const auto send = [&](Outbox& outbox, size_t size) {
        return send_with_header(outbox, word, ucs::bytes_at(header, header_length), ucs::bytes_at(buffer, size));
      };
      if (try_send(ep, UCP_FEATURE_AM, header_length, buffer, count, param, send)) return nullptr;
    }
  }
  return send_slowly(ep, id, header, header_length, buffer, count, param);
}

ucs_status_t set_handler(Worker& worker, unsigned id, const ActiveMessages::Handler& handler) {
  require_feature(worker, UCP_FEATURE_AM);
  require_valid(id);
  worker.active_messages().set_handler(id, handler);
  return UCS_OK;
}

[[gnu::noinline]] ucs_status_ptr_t send_am(ucp_ep_h ep, unsigned id, const void* header, size_t header_length,
                                           const void* buffer, size_t count, const ucp_request_param_t* param) {
  const bool alone =
      header_length == 0 && id <= UINT16_MAX && param != nullptr && (flags_of(*param) & UCP_AM_SEND_FLAG_RNDV) == 0;
  if (alone && try_express(ep, UCP_FEATURE_AM, wire::kAm, word_for(id, 0, flags_of(*param)), buffer, count, param))
      [[likely]]
    return nullptr;
  return send_whole(ep, id, header, header_length, buffer, count, param);
}

}  // namespace

ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker, const ucp_am_handler_param_t* param) {
  using Params = ucp_am_handler_param_t;
  return locked(__func__, worker, [&](Worker& self) {
    if (!has(required(param, "param"), UCP_AM_HANDLER_PARAM_FIELD_ID) || !has(*param, UCP_AM_HANDLER_PARAM_FIELD_CB)) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "the id and callback fields are required");
    }
    const uint32_t flags = field_or(*param, UCP_AM_HANDLER_PARAM_FIELD_FLAGS, &Params::flags);
    return set_handler(self, param->id,
                       {.callback = param->cb,
                        .arg = field_or(*param, UCP_AM_HANDLER_PARAM_FIELD_ARG, &Params::arg),
                        .keeps_data = (flags & UCP_AM_FLAG_PERSISTENT_DATA) != 0});
  });
}

ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id, ucp_am_callback_t cb, void* arg,
                                       uint32_t flags) {
  return locked(__func__, worker, [&](Worker& self) {
    return set_handler(self, id,
                       {.old_callback = cb, .arg = arg, .keeps_data = (flags & UCP_AM_FLAG_PERSISTENT_DATA) != 0});
  });
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void* header, size_t header_length, const void* buffer,
                                 size_t count, const ucp_request_param_t* param) {
  // With neither header nor flags there are few enough values to keep in registers.
  if (header_length != 0 || id > UINT16_MAX || !is_bare(ep, UCP_FEATURE_AM, buffer, param) ||
      has(*param, UCP_OP_ATTR_FIELD_FLAGS)) [[unlikely]]
    return send_am(ep, id, header, header_length, buffer, count, param);
  if (try_express(ep, UCP_FEATURE_AM, wire::kAm, id, buffer, count, param)) [[likely]]
    return nullptr;
  return send_whole(ep, id, nullptr, 0, buffer, count, param);
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void* data_desc, void* buffer, size_t count,
                                      const ucp_request_param_t* param) {
  return locked(__func__, worker, [&](Worker& self) {
    if (data_desc == nullptr) throw_null("the data descriptor");
    Message& message = Message::of_data(data_desc);
    if (message.spent) throw ucs::Error(UCS_ERR_INVALID_PARAM, "that data has been received or released already");
    return with_request(self, checked(self, UCP_FEATURE_AM, param), Request::Style::kLength, [&](Request& request) {
      if (has(*param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) && message.state != Message::State::kHere)
        return UCS_ERR_NO_RESOURCE;
      request.buffer.open(user_data(buffer, count, *param), Buffer::Use::kUnpack);
      const ucs_status_t status = ActiveMessages::receive(message, request);
      if (status != UCS_INPROGRESS && has(*param, UCP_OP_ATTR_FIELD_RECV_INFO) && param->recv_info.length != nullptr) {
        *param->recv_info.length = request.info.length;
      }
      return status;
    });
  });
}

void ucp_am_data_release(ucp_worker_h worker, void* data) {
  locked(__func__, worker, [&](Worker& /*self*/) {
    if (data == nullptr) throw_null("the data");
    ActiveMessages::release(Message::of_data(data));
  });
}
