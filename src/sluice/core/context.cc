// Contexts, and the memory that they map.
#include <sluice/worker.hpp>

#include "sluice/core/blob.h"
#include "sluice/core/failure.h"
#include "sluice/core/owned.h"

namespace sluice {

using namespace detail;

Result<Context> Context::create(const ContextOptions& options) {
  return attempt([&] {
    ucp_config_t* read = nullptr;
    require(ucp_config_read(nullptr, nullptr, &read), "read the settings");
    const Owned<ucp_config_t, ucp_config_release> config(read);
    for (const auto& [name, value] : options.settings) {
      require(ucp_config_modify(read, name.c_str(), value.c_str()), fmt::format("set {} to '{}'", name, value));
    }
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_REQUEST_INIT |
                        UCP_PARAM_FIELD_MT_WORKERS_SHARED;
    params.features = UCP_FEATURE_TAG | UCP_FEATURE_STREAM | UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 |
                      UCP_FEATURE_AMO64 | (options.sleep ? UCP_FEATURE_WAKEUP : 0);
    params.request_size = sizeof(void*);
    params.request_init = [](void* request) { *static_cast<Waiter**>(request) = nullptr; };
    params.mt_workers_shared = 1;
    ucp_context_h handle = nullptr;
    require(ucp_init(&params, read, &handle), "create a context");
    Context context;
    context.handle_.reset(handle, ucp_cleanup);
    context.may_sleep_ = options.sleep;
    return context;
  });
}

Result<Worker> Context::create_worker() const {
  return attempt([&] { return Worker(*new WorkerCore(handle_, may_sleep_)); });
}

Result<Memory> Context::allocate(size_t size, Access access) const {
  return make_memory(nullptr, size, access, UCP_MEM_MAP_ALLOCATE);
}

Result<Memory> Context::map(MutableBytes bytes, Access access) const {
  return make_memory(bytes.data(), bytes.size(), access, 0);
}

Result<Memory> Context::map_read_only(Bytes bytes) const {
  return make_memory(bytes.data(), bytes.size(), Access::kRead, 0);
}

Result<Memory> Context::make_memory(const void* address, size_t size, Access access, unsigned flags) const {
  return attempt([&] {
    ucp_mem_map_params_t params{};
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                        UCP_MEM_MAP_PARAM_FIELD_FLAGS | UCP_MEM_MAP_PARAM_FIELD_PROT;
    params.address = const_cast<void*>(address);
    params.length = size;
    params.flags = flags;
    params.prot = UCP_MEM_MAP_PROT_LOCAL_READ;
    if (access != Access::kWrite) params.prot |= UCP_MEM_MAP_PROT_REMOTE_READ;
    if (access != Access::kRead) params.prot |= UCP_MEM_MAP_PROT_LOCAL_WRITE | UCP_MEM_MAP_PROT_REMOTE_WRITE;
    ucp_mem_h handle = nullptr;
    require(ucp_mem_map(handle_.get(), &params, &handle), "map memory");
    Memory memory;
    memory.handle_ = {handle, Memory::Unmap{handle_}};
    ucp_mem_attr_t attributes{};
    attributes.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS;
    require(ucp_mem_query(handle, &attributes), "query memory");
    memory.bytes_ = {attributes.address, size};
    return memory;
  });
}

void Memory::Unmap::operator()(ucp_mem_h handle) const { ucp_mem_unmap(context.get(), handle); }

std::string Memory::key() const {
  const ucp_memh_pack_params_t pack{};
  const ucp_memh_buffer_release_params_t release{};
  void* packed = nullptr;
  size_t size = 0;
  if (!handle_ || ucp_memh_pack(handle_.get(), &pack, &packed, &size) != UCS_OK) return {};
  std::string key(bytes_of(KeyHead{reinterpret_cast<uintptr_t>(bytes_.data()), bytes_.size()}).text());
  key += Bytes(packed, size).text();
  ucp_memh_buffer_release(packed, &release);
  return key;
}

}  // namespace sluice
