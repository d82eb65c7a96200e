#include "ucp/core/context.h"

#include "ucp/core/params.h"
#include "ucs/config/value.h"
#include "ucs/util/error.h"

namespace ucp {

Context& Context::create(const ucp_params_t& params, const ucs::Settings& settings, unsigned api_minor) {
  const auto context = std::make_shared<Context>(params, settings, api_minor);
  context->self_ = context;
  return *context;
}

Context::Context(const ucp_params_t& params, ucs::Settings settings, unsigned api_minor)
    : settings_(std::move(settings)),
      features_(field_or(params, UCP_PARAM_FIELD_FEATURES, &ucp_params_t::features)),
      request_area_{field_or(params, UCP_PARAM_FIELD_REQUEST_SIZE, &ucp_params_t::request_size),
                    field_or(params, UCP_PARAM_FIELD_REQUEST_INIT, &ucp_params_t::request_init),
                    field_or(params, UCP_PARAM_FIELD_REQUEST_CLEANUP, &ucp_params_t::request_cleanup)},
      api_minor_(api_minor),
      components_(uct::select_components(settings_)) {
  const char* name = field_or(params, UCP_PARAM_FIELD_NAME, &ucp_params_t::name);
  name_ = name != nullptr ? name : fmt::format("{}", static_cast<void*>(this));
  if (!has(params, UCP_PARAM_FIELD_FEATURES)) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "UCP_PARAM_FIELD_FEATURES is required");
  }
  if ((features_ & (UCP_FEATURE_EXPORTED_MEMH | UCP_FEATURE_DEVICE)) != 0) {
    throw ucs::Error(UCS_ERR_UNSUPPORTED,
                     "UCP_FEATURE_EXPORTED_MEMH and UCP_FEATURE_DEVICE need a DPU or GPU, which Sluice does not drive");
  }
  if (request_area_.size > (size_t{1} << 24)) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "a request_size of {} is over the limit of 16 MiB", request_area_.size);
  }
  if (components_.empty()) {
    const std::string present = uct::describe_host_transports(settings_);
    throw ucs::Error(
        UCS_ERR_NO_DEVICE,
        "UCX_TLS={}, with UCX_NET_DEVICES={} and the other device lists, allows none of this host's transports:{}",
        ucs::value::format_names(settings_.transports), ucs::value::format_names(settings_.net_devices), present);
  }
}

ucs::ServiceThread& Context::service() {
  const std::lock_guard lock(service_mutex_);
  if (!service_) service_.emplace();
  return *service_;
}

Monitor& Context::start_monitor() {
  ucs::ServiceThread& thread = service();
  const auto held = thread.lock();
  return monitor_ ? *monitor_ : monitor_.emplace(thread, advisor_);
}

void Context::require_host_memory(ucs_memory_type_t type) const {
  // "Unknown" follows the last real type, and has moved up from 5 as types were added.
  const int unknown_from = api_minor_ < UCP_API_MINOR ? 5 : UCS_MEMORY_TYPE_UNKNOWN;
  if (type == UCS_MEMORY_TYPE_HOST || static_cast<int>(type) >= unknown_from) return;
  throw ucs::Error(UCS_ERR_UNSUPPORTED, "memory type {} is a device's, and Sluice handles only host memory",
                   static_cast<int>(type));
}

}  // namespace ucp
