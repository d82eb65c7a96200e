// What the C entry points share: checking arguments, taking the worker's lock, and turning exceptions
// into statuses. An entry point with a fast path tries it first, and leaves all checking to the slow one.
#pragma once

#include <cstdio>
#include <type_traits>

#include "ucp/core/params.h"
#include "ucp/core/worker.h"
#include "ucs/log/log.h"
#include "ucs/util/error.h"

namespace ucp {

// Runs `body`, which returns a status, a status pointer or nothing. An exception is logged under `call`.
template <typename Body>
auto guarded(const char* call, Body body) noexcept {
  using Result = decltype(body());
  try {
    return body();
  } catch (...) {
    const ucs_status_t status = ucs::report_exception(call);
    if constexpr (std::is_pointer_v<Result>) {
      return UCS_STATUS_PTR(status);
    } else if constexpr (!std::is_void_v<Result>) {
      return static_cast<Result>(status);
    }
  }
}

[[noreturn, gnu::cold]] void throw_null(const char* name);

template <typename T>
T& required(T* argument, const char* name) {
  if (argument == nullptr) throw_null(name);
  return *argument;
}

inline Context& context_of(ucp_context_h handle) { return Context::of(&required(handle, "the context")); }
inline Worker& worker_of(ucp_worker_h handle) { return Worker::of(&required(handle, "the worker")); }

// As guarded(), with the worker's lock held. `body` gets the object behind the handle.
template <typename Body>
auto locked(const char* call, ucp_worker_h handle, Body body) noexcept {
  return guarded(call, [&] {
    Worker& worker = worker_of(handle);
    const Worker::Guard guard(worker);
    return body(worker);
  });
}

template <typename Body>
auto locked(const char* call, ucp_ep_h handle, Body body) noexcept {
  return guarded(call, [&] {
    Endpoint& endpoint = Endpoint::of(&required(handle, "the endpoint"));
    const Worker::Guard guard(endpoint.worker());
    return body(endpoint);
  });
}

inline bool has(const ucp_request_param_t& param, uint32_t bit) { return (param.op_attr_mask & bit) != 0; }
inline uint32_t flags_of(const ucp_request_param_t& param) {
  return has(param, UCP_OP_ATTR_FIELD_FLAGS) ? param.flags : 0;
}

inline UserData user_data(const void* buffer, size_t count, const ucp_request_param_t& param) {
  return {buffer, count, has(param, UCP_OP_ATTR_FIELD_DATATYPE) ? param.datatype : kBytes};
}

// Whether the call is for bytes, names no memory type and has none of the `excluded` attributes.
[[gnu::always_inline]] inline bool is_bare(const void* buffer, const ucp_request_param_t* param,
                                           uint32_t excluded = UCP_OP_ATTR_FLAG_NO_IMM_CMPL) {
  return param != nullptr && !has(*param, excluded | UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_DATATYPE) &&
         buffer != nullptr;
}
[[gnu::always_inline]] inline bool is_bare(ucp_ep_h ep, uint64_t feature, const void* buffer,
                                           const ucp_request_param_t* param) {
  return ep != nullptr && is_bare(buffer, param) && Endpoint::of(ep).worker().has_feature_without_lock(feature);
}

template <auto kPath, typename... Arguments>
[[gnu::noinline]] auto out_of_line(Arguments... arguments) {
  return kPath(arguments...);
}

// Compiles a fast path twice. Where `bare` holds, the compiler drops the branches that it rules out, and with them
// the stack frame.
template <auto kPath, typename... Arguments>
[[gnu::always_inline]] inline auto specialised(bool bare, Arguments... arguments) {
  if (bare) [[likely]]
    return kPath(arguments...);
  return out_of_line<kPath>(arguments...);
}

// Whether the call is for contiguous host memory and has none of the `excluded` attributes. Sets `size` if so.
[[gnu::always_inline]] inline bool is_plain(const void* buffer, size_t count, const ucp_request_param_t* param,
                                            size_t& size, uint32_t excluded = UCP_OP_ATTR_FLAG_NO_IMM_CMPL) {
  if (is_bare(buffer, param, excluded)) [[likely]] {
    size = count;
    return true;
  }
  if (param == nullptr) [[unlikely]]
    return false;
  if (has(*param, excluded | UCP_OP_ATTR_FIELD_MEMORY_TYPE)) [[unlikely]] {
    if (has(*param, excluded) || param->memory_type != UCS_MEMORY_TYPE_HOST) return false;
  }
  return user_data(buffer, count, *param).contiguous(size);
}

// Sends a short, plain message without a call, if nothing is in its way.
[[gnu::always_inline]] inline bool try_express(ucp_ep_h handle, uint64_t feature, wire::Kind kind, uint64_t word,
                                               const void* buffer, size_t count, const ucp_request_param_t* param) {
  size_t size = 0;
  if (handle == nullptr || !is_plain(buffer, count, param, size)) [[unlikely]]
    return false;
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.worker().quickly(
      feature, [&]() __attribute__((always_inline)) {
        return endpoint.outbox().send_message_express(kind, word, ucs::bytes_at(buffer, size));
      });
}

// The express way for a bare call on a worker with a lock. Since it never calls the lane, it needs no stack frame.
[[gnu::always_inline]] inline bool try_express_locked(ucp_ep_h handle, uint64_t feature, wire::Kind kind, uint64_t word,
                                                      ucs::Bytes payload) {
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.worker().quickly_locked(
      feature, [&]() __attribute__((always_inline)) { return endpoint.outbox().add_to_ring(kind, word, payload); });
}

// Gives `send` the outbox and the size, if the message is plain and may go out now as one record.
template <typename Send>
[[gnu::always_inline]] inline bool try_send(ucp_ep_h handle, uint64_t feature, size_t prefix, const void* buffer,
                                            size_t count, const ucp_request_param_t* param, Send send) noexcept {
  size_t size = 0;
  if (handle == nullptr || !is_plain(buffer, count, param, size) || size + prefix < prefix) [[unlikely]]
    return false;
  Endpoint& endpoint = Endpoint::of(handle);
  return endpoint.worker().quickly(
      feature, [&]() __attribute__((always_inline)) {
        if (!endpoint.outbox().admit_message(size + prefix) || !send(endpoint.outbox(), size)) return false;
        endpoint.outbox().count_sent(size + prefix);
        return true;
      });
}

[[gnu::always_inline]] inline bool try_send(ucp_ep_h handle, uint64_t feature, wire::Kind kind, uint64_t word,
                                            const void* buffer, size_t count, const ucp_request_param_t* param) {
  return try_send(
      handle, feature, 0, buffer, count, param, [&](Outbox & outbox, size_t size) __attribute__((always_inline)) {
        return outbox.send(kind, word, ucs::bytes_at(buffer, size));
      });
}

void require_feature(const Worker& worker, uint64_t feature);
void check_unusual(const Worker& worker, uint64_t feature, const ucp_request_param_t* param);

// Checks the parameters of an operation that needs `feature`, or none if that is zero.
inline const ucp_request_param_t& checked(const Worker& worker, uint64_t feature, const ucp_request_param_t* param) {
  constexpr uint32_t kUnusual = UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
  if (param == nullptr || !worker.has_feature(feature) || has(*param, kUnusual) ||
      (has(*param, UCP_OP_ATTR_FIELD_REQUEST) && param->request == nullptr)) [[unlikely]] {
    check_unusual(worker, feature, param);
  }
  return *param;
}

// Gives `start` a new request, and returns what the posting call should. `start` returns UCS_INPROGRESS
// if it has arranged for the request to complete, and otherwise the final status.
template <typename Start>
ucs_status_ptr_t with_request(Worker& worker, const ucp_request_param_t& param, Request::Style style, Start start) {
  Request& request = worker.requests().acquire(param, style);
  ucs_status_t status = UCS_OK;
  try {
    status = start(request);
  } catch (...) {
    request.dismiss(UCS_ERR_INVALID_PARAM);
    throw;
  }
  return request.outcome(status, param);
}

// Submits an operation that will report to `request`, if that is given. Returns as a Start does.
ucs_status_t launch(Endpoint& endpoint, Operation& operation, Request* request, bool may_wait = true);

// The whole of a posting call for an operation that `make` returns.
template <typename Make>
ucs_status_ptr_t post(Endpoint& endpoint, const ucp_request_param_t& param, Make make) {
  return with_request(endpoint.worker(), param, Request::Style::kSend, [&](Request& request) {
    return launch(endpoint, make(), &request, !has(param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL));
  });
}

// The slow path of every kind of message.
ucs_status_ptr_t post_message(const char* call, ucp_ep_h handle, uint64_t feature, const Envelope& envelope,
                              const void* buffer, size_t count, const ucp_request_param_t* param) noexcept;

// A copy for the user, which they free with one of the release calls. It is zero-filled up to `room`.
void* hand_over(ucs::Bytes bytes, size_t room = 0);

void copy_name(char (&to)[UCP_ENTITY_NAME_MAX], std::string_view name);

inline void print(FILE* stream, const std::string& text) { std::fputs(text.c_str(), &required(stream, "the stream")); }

}  // namespace ucp
