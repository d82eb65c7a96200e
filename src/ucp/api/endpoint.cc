// The C entry points for endpoints.
#include "ucp/api/shell.h"
#include "ucp/cm/client.h"
#include "ucp/cm/conn_request.h"
#include "ucp/core/describe.h"
#include "ucp/core/flush.h"
#include "ucp/core/witness.h"
#include "ucp/wireup/route.h"

using namespace ucp;

namespace {

using Params = ucp_ep_params_t;

// Applies what a user may also change later.
void update(EndpointUser& user, const Params& params) {
  if (has(params, UCP_EP_PARAM_FIELD_ERR_HANDLER)) user.error_handler = params.err_handler;
  if (has(params, UCP_EP_PARAM_FIELD_USER_DATA)) user.error_handler.arg = params.user_data;
  if (const char* name = field_or(params, UCP_EP_PARAM_FIELD_NAME, &Params::name)) user.name = name;
}

bool handles_errors(const Params& params) {
  const auto mode =
      field_or(params, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE, &Params::err_mode, UCP_ERR_HANDLING_MODE_NONE);
  if (static_cast<unsigned>(mode) > UCP_ERR_HANDLING_MODE_FAILOVER) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "error handling mode {} does not exist", static_cast<int>(mode));
  }
  return mode != UCP_ERR_HANDLING_MODE_NONE;
}

Endpoint& create_by_address(Worker& worker, const Params& params, EndpointUser user) {
  auto route = std::make_unique<Route>(worker, Address(params.address));
  const unsigned flags = field_or(params, UCP_EP_PARAM_FIELD_FLAGS, &Params::flags);
  const bool two_ended = route->peer() == worker.id().uid && (flags & UCP_EP_PARAMS_FLAGS_NO_LOOPBACK) != 0;
  Endpoint& endpoint = worker.endpoints().next_to(route->peer(), two_ended);
  endpoint.claim(std::move(user), std::move(route));
  return endpoint;
}

Endpoint& create(Worker& worker, const Params& params, EndpointUser user) {
  if (has(params, UCP_EP_PARAM_FIELD_CONN_REQUEST)) {
    return cm::ConnRequest::reclaim(&required(params.conn_request, "conn_request"))->accept(worker, std::move(user));
  }
  if ((field_or(params, UCP_EP_PARAM_FIELD_FLAGS, &Params::flags) & UCP_EP_PARAMS_FLAGS_CLIENT_SERVER) == 0 &&
      has(params, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS)) {
    return create_by_address(worker, params, std::move(user));
  }
  if (!has(params, UCP_EP_PARAM_FIELD_SOCK_ADDR))
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "the parameters name no peer");
  return cm::connect_to_listener(worker, params, std::move(user));
}

void list_transports(const Endpoint& endpoint, ucp_transports_t& list) {
  const uct::LaneTraits* lane = endpoint.traits();
  if (list.num_entries == 0) return;
  required(list.entries, "the array of transport entries");
  list.num_entries = lane != nullptr ? 1 : 0;
  if (lane == nullptr) return;
  const ucp_transport_entry_t entry{lane->transport, lane->device};
  std::memcpy(list.entries, &entry, std::min(sizeof entry, list.entry_size));
}

}  // namespace

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* params, ucp_ep_h* ep_p) {
  return locked(__func__, worker, [&](Worker& self) {
    required(ep_p, "ep_p");
    EndpointUser user;
    user.handles_errors = handles_errors(required(params, "params"));
    update(user, *params);
    *ep_p = &create(self, *params, std::move(user));
    bear_witness<Use::kEndpoint>();
    return UCS_OK;
  });
}

ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h ep, const ucp_ep_params_t* params) {
  return locked(__func__, ep, [&](Endpoint& endpoint) -> ucs_status_ptr_t {
    constexpr uint64_t kPeer =
        UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_CONN_REQUEST;
    if (has(required(params, "params"), kPeer) || (has(*params, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE) &&
                                                   handles_errors(*params) != endpoint.user().handles_errors)) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "an endpoint's peer and error handling mode cannot change");
    }
    update(endpoint.user(), *params);
    return nullptr;
  });
}

ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t* param) {
  return locked(__func__, ep, [&](Endpoint& endpoint) {
    if (param != nullptr && !has(*param, UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_REQUEST)) {
      if (const ucs_status_t status = flush_if_idle(endpoint); status != UCS_INPROGRESS) return UCS_STATUS_PTR(status);
    }
    return with_request(endpoint.worker(), checked(endpoint.worker(), 0, param), Request::Style::kSend,
                        [&](Request& request) { return flush_endpoint(endpoint, request); });
  });
}

ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t* param) {
  if (ep != nullptr && Endpoint::of(ep).worker().context().inherited()) return nullptr;
  return locked(__func__, ep, [&](Endpoint& endpoint) {
    Worker& worker = endpoint.worker();
    const auto close = [&](Request& request) {
      ucs_status_t status = UCS_OK;
      if ((flags_of(*param) & UCP_EP_CLOSE_FLAG_FORCE) != 0) {
        endpoint.close_by_force();
      } else {
        status = flush_and_close(endpoint, request);
      }
      // Not while the close is pending: a clean-up could complete it before the user has its request.
      if (status != UCS_INPROGRESS) worker.clean_up();
      return status;
    };
    try {
      return with_request(worker, checked(worker, 0, param), Request::Style::kSend, close);
    } catch (const std::bad_alloc&) {
      endpoint.close_by_force();  // Nobody closes an endpoint twice.
      throw;
    }
  });
}

ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t* attr) {
  return locked(__func__, ep, [&](Endpoint& endpoint) {
    const EndpointUser& user = endpoint.user();
    if (has(required(attr, "attr"), UCP_EP_ATTR_FIELD_NAME)) {
      copy_name(attr->name, user.name.empty() ? fmt::format("{}", static_cast<void*>(ep)) : user.name);
    }
    if (has(*attr, UCP_EP_ATTR_FIELD_USER_DATA)) attr->user_data = user.error_handler.arg;
    if (has(*attr, UCP_EP_ATTR_FIELD_TRANSPORTS)) list_transports(endpoint, attr->transports);
    if (!has(*attr, UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR)) return UCS_OK;
    const SocketEnds* ends = endpoint.socket_ends();
    if (ends == nullptr) return UCS_ERR_NOT_CONNECTED;
    if (has(*attr, UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR)) attr->local_sockaddr = ends->local.storage();
    if (has(*attr, UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR)) attr->remote_sockaddr = ends->remote.storage();
    return UCS_OK;
  });
}

ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t* param,
                                  ucp_ep_evaluate_perf_attr_t* attr) {
  return locked(__func__, ep, [&](const Endpoint& endpoint) {
    if (!has(required(attr, "attr"), UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME)) return UCS_OK;
    if (!has(required(param, "param"), UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE)) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "an estimate needs UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE");
    }
    const uct::LaneTraits* lane = endpoint.traits();
    if (lane == nullptr) return UCS_ERR_NOT_CONNECTED;
    attr->estimated_time = lane->latency + static_cast<double>(param->message_size) / lane->bandwidth;
    return UCS_OK;
  });
}

void ucp_ep_print_info(ucp_ep_h ep, FILE* stream) {
  locked(__func__, ep, [&](Endpoint& endpoint) { print(stream, describe(endpoint)); });
}
