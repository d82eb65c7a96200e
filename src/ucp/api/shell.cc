#include "ucp/api/shell.h"

#include <cstdlib>

namespace ucp {

void throw_null(const char* name) { throw ucs::Error(UCS_ERR_INVALID_PARAM, "{} is NULL", name); }

void require_feature(const Worker& worker, uint64_t feature) {
  if (feature == 0 || worker.has_feature(feature)) return;
  static constexpr std::array kNames{"TAG", "RMA", "AMO32", "AMO64", "WAKEUP", "STREAM", "AM"};
  throw ucs::Error(UCS_ERR_INVALID_PARAM, "this needs UCP_FEATURE_{}, which was not given to ucp_init",
                   kNames.at(std::countr_zero(feature)));
}

[[gnu::noinline]] void check_unusual(const Worker& worker, uint64_t feature, const ucp_request_param_t* param) {
  required(param, "the parameter struct");
  require_feature(worker, feature);
  if (has(*param, UCP_OP_ATTR_FIELD_REQUEST) && param->request == nullptr) throw_null("the request in the parameters");
  if (has(*param, UCP_OP_ATTR_FIELD_MEMORY_TYPE)) worker.context().require_host_memory(param->memory_type);
  if (has(*param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) && has(*param, UCP_OP_ATTR_FLAG_NO_IMM_CMPL)) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "FORCE_IMM_CMPL and NO_IMM_CMPL contradict each other");
  }
}

ucs_status_t launch(Endpoint& endpoint, Operation& operation, Request* request, bool may_wait) {
  ucs_status_t status = UCS_OK;
  try {
    if (request != nullptr) {
      operation.report_to(*request);
      request->posting = Request::Posting::kSending;
      request->send = &operation;
    }
    endpoint.outbox().wake();
    const bool ready = may_wait || endpoint.connect() != UCS_OK ||
                       (endpoint.outbox().free_lane() != nullptr && operation.all_or_nothing());
    status = ready ? endpoint.submit(operation) : UCS_ERR_NO_RESOURCE;
  } catch (...) {
    operation.destroy();
    throw;
  }
  if (status == UCS_INPROGRESS && may_wait) return status;
  operation.destroy();
  return status == UCS_INPROGRESS ? UCS_ERR_NO_RESOURCE : status;
}

[[gnu::noinline]] ucs_status_ptr_t post_message(const char* call, ucp_ep_h handle, uint64_t feature,
                                                const Envelope& envelope, const void* buffer, size_t count,
                                                const ucp_request_param_t* param) noexcept {
  return locked(call, handle, [&](Endpoint& endpoint) {
    return post(endpoint, checked(endpoint.worker(), feature, param),
                [&]() -> Operation& { return make_send(endpoint, envelope, user_data(buffer, count, *param)); });
  });
}

void* hand_over(ucs::Bytes bytes, size_t room) {
  void* copy = std::calloc(std::max(bytes.size(), room), 1);
  if (copy == nullptr) throw std::bad_alloc();
  ucs::copy(copy, bytes);
  return copy;
}

void copy_name(char (&to)[UCP_ENTITY_NAME_MAX], std::string_view name) { to[name.copy(to, sizeof to - 1)] = '\0'; }

}  // namespace ucp
