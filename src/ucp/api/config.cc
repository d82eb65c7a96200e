// The C entry points for configuration.
#include "ucp/core/config.h"

#include <memory>
#include <new>

#include "ucp/api/ucp.h"
#include "ucs/log/log.h"

ucs_status_t ucp_config_read(const char* env_prefix, const char* filename, ucp_config_t** config_p) {
  if (config_p == nullptr) return ucs::fail(UCS_ERR_INVALID_PARAM, "ucp_config_read: config_p is NULL");
  std::unique_ptr<ucp_config> config(new (std::nothrow) ucp_config);
  if (!config) return ucs::fail(UCS_ERR_NO_MEMORY, "ucp_config_read: out of memory");
  const ucs_status_t status = ucs::Config::read(env_prefix, filename, *config);
  if (status == UCS_OK) *config_p = config.release();
  return status;
}

void ucp_config_release(ucp_config_t* config) { delete config; }

ucs_status_t ucp_config_modify(ucp_config_t* config, const char* name, const char* value) {
  if (config == nullptr || name == nullptr || value == nullptr) {
    return ucs::fail(UCS_ERR_INVALID_PARAM, "ucp_config_modify: config, name and value must not be NULL");
  }
  return config->modify(name, value);
}

void ucp_config_print(const ucp_config_t* config, FILE* stream, const char* title,
                      ucs_config_print_flags_t print_flags) {
  if (config == nullptr || stream == nullptr) {
    ucs::log::error("ucp_config_print: config and stream must not be NULL");
    return;
  }
  config->print(stream, title, print_flags);
}
