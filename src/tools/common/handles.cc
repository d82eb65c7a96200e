#include "tools/common/handles.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <array>
#include <cstdlib>
#include <set>
#include <span>

namespace tools {

Context make_context(uint64_t features, const std::vector<Setting>& changes) {
  ucp_config_t* read = nullptr;
  check(ucp_config_read(nullptr, nullptr, &read), "read the settings");
  const std::unique_ptr<ucp_config_t, Deleter<ucp_config_release>> config(read);
  for (const auto& [name, value] : changes) {
    check(ucp_config_modify(config.get(), name.c_str(), value.c_str()), "change a setting");
  }
  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  params.features = features;
  params.mt_workers_shared = 1;
  ucp_context_h context = nullptr;
  check(ucp_init(&params, config.get(), &context), "initialise UCP");
  return Context(context);
}

Worker make_worker(ucp_context_h context, ucs_thread_mode_t mode) {
  ucp_worker_params_t params{};
  params.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  params.thread_mode = mode;
  ucp_worker_h worker = nullptr;
  check(ucp_worker_create(context, &params, &worker), "create a worker");
  return Worker(worker);
}

std::string address_of(ucp_worker_h worker, uint32_t flags) {
  ucp_worker_attr_t attr{};
  attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
  attr.address_flags = flags;
  check(ucp_worker_query(worker, &attr), "get the worker's address");
  std::string address(reinterpret_cast<const char*>(attr.address), attr.address_length);
  ucp_worker_release_address(worker, attr.address);
  return address;
}

ucp_ep_h connect_to(ucp_worker_h worker, const std::string& address, ucp_err_handler_t on_error) {
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
  params.address = reinterpret_cast<const ucp_address_t*>(address.data());
  if (on_error.cb != nullptr) {
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler = on_error;
  }
  ucp_ep_h endpoint = nullptr;
  check(ucp_ep_create(worker, &params, &endpoint), "create an endpoint");
  return endpoint;
}

std::string transports_of(ucp_ep_h endpoint) {
  std::array<ucp_transport_entry_t, 16> entries{};
  ucp_ep_attr_t attr{};
  attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
  attr.transports = {entries.data(), entries.size(), sizeof(ucp_transport_entry_t)};
  check(ucp_ep_query(endpoint, &attr), "query the endpoint's transports");
  std::set<std::string> names;
  for (const ucp_transport_entry_t& entry : std::span(entries).first(attr.transports.num_entries)) {
    names.insert(fmt::format("{}/{}", entry.transport_name, entry.device_name));
  }
  return fmt::format("{}", fmt::join(names, " "));
}

ucp_mem_h allocate(ucp_context_h context, size_t size, unsigned flags) {
  ucp_mem_map_params_t params{};
  params.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS;
  params.length = size;
  params.flags = UCP_MEM_MAP_ALLOCATE | flags;
  ucp_mem_h memory = nullptr;
  check(ucp_mem_map(context, &params, &memory), "allocate a buffer");
  return memory;
}

std::byte* start_of(ucp_mem_h memory) {
  ucp_mem_attr_t attr{};
  attr.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
  check(ucp_mem_query(memory, &attr), "query a buffer");
  return static_cast<std::byte*>(attr.address);
}

std::string key_of(ucp_context_h context, ucp_mem_h memory) {
  void* bytes = nullptr;
  size_t size = 0;
  check(ucp_rkey_pack(context, memory, &bytes, &size), "pack a remote key");
  std::string key(static_cast<const char*>(bytes), size);
  ucp_rkey_buffer_release(bytes);
  return key;
}

void complete(ucp_worker_h worker, ucs_status_ptr_t request, const char* action, ucp_worker_h other) {
  ucs_status_t status = UCS_PTR_STATUS(request);
  if (status == UCS_INPROGRESS) {
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
      ucp_worker_progress(worker);
      if (other != nullptr) ucp_worker_progress(other);
    }
    ucp_request_free(request);
  }
  check(status, action);
}

std::string library_path() {
  void* library = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
  link_map* map = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) fail("libucp.so.0 is not loaded");
  const std::unique_ptr<char, Deleter<free>> path(realpath(map->l_name, nullptr));
  if (!path) fail_errno(fmt::format("find {}", map->l_name));
  return path.get();
}

}  // namespace tools
