// The C entry points for the library and its contexts.
#include "ucp/api/shell.h"
#include "ucp/core/config.h"
#include "ucp/core/describe.h"
#include "ucp/core/witness.h"

using namespace ucp;

void ucp_get_version(unsigned* major_version, unsigned* minor_version, unsigned* release_number) {
  if (major_version != nullptr) *major_version = UCP_API_MAJOR;
  if (minor_version != nullptr) *minor_version = UCP_API_MINOR;
  if (release_number != nullptr) *release_number = 0;
}

const char* ucp_get_version_string() {
  static_assert(UCP_API_MAJOR == 1 && UCP_API_MINOR == 22);
  return "1.22.0";
}

ucs_status_t ucp_lib_query(ucp_lib_attr_t* attr) {
  return guarded(__func__, [&] {
    if (has(required(attr, "attr"), UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL))
      attr->max_thread_level = UCS_THREAD_MODE_MULTI;
    return UCS_OK;
  });
}

ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version, const ucp_params_t* params,
                              const ucp_config_t* config, ucp_context_h* context_p) {
  return guarded("ucp_init", [&] {
    required(context_p, "context_p");
    ucp_config from_environment;
    const ucs_status_t status = config != nullptr ? UCS_OK : ucs::Config::read(nullptr, nullptr, from_environment);
    if (status != UCS_OK) return status;
    if (api_major_version != UCP_API_MAJOR || api_minor_version > UCP_API_MINOR) {
      ucs::log::warn("the program was built for UCP {}.{}, and this library provides {}", api_major_version,
                     api_minor_version, ucp_get_version_string());
    }
    const ucp_config& chosen = config != nullptr ? *config : from_environment;
    *context_p = &Context::create(required(params, "params"), chosen.settings(), api_minor_version);
    bear_witness<Use::kContext>();
    return UCS_OK;
  });
}

void ucp_cleanup(ucp_context_h context_p) {
  guarded(__func__, [&] {
    if (!context_of(context_p).inherited()) context_of(context_p).release();
  });
}

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t* attr) {
  return guarded(__func__, [&] {
    const Context& context = context_of(context_p);
    if (has(required(attr, "attr"), UCP_ATTR_FIELD_REQUEST_SIZE)) attr->request_size = sizeof(Request);
    if (has(*attr, UCP_ATTR_FIELD_THREAD_MODE)) attr->thread_mode = UCS_THREAD_MODE_MULTI;
    if (has(*attr, UCP_ATTR_FIELD_MEMORY_TYPES)) attr->memory_types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    if (has(*attr, UCP_ATTR_FIELD_NAME)) copy_name(attr->name, context.name());
    if (has(*attr, UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE)) attr->device_counter_size = sizeof(uint64_t);
    return UCS_OK;
  });
}

void ucp_context_print_info(ucp_context_h context, FILE* stream) {
  guarded(__func__, [&] { print(stream, describe(context_of(context))); });
}
