// Tells UCX's many other options, which job scripts are full of, from misspellings of ours.
#include <algorithm>
#include <array>

#include "ucs/config/options.h"
#include "ucs/config/text.h"

namespace ucs {
namespace {

// How the names begin that UCX 1.13 to 1.22 accept. Families that we share are spelt out further than the others.
constexpr auto kForeignPrefixes = std::to_array<std::string_view>({
    // clang-format off
    // Transports, devices and memory types.
    "CM_", "CMA_", "CUDA_", "DC_", "EFA_", "GAUDI_", "GDR_", "GGA_", "IB_", "KNEM_", "MLX5_", "MM_", "POSIX_", "RC_",
    "RDMA", "ROCM_", "SCOPY_", "SELF_", "SM_", "SOCK", "SRD_", "SYSV_", "TCP_", "UD_", "UGNI_", "XPMEM_", "ZE_",
    // Options of transports that may be given for all of them at once.
    "AF_PRIO", "ALLOC", "FAILURE", "FIFO_", "REUSEADDR", "RX_", "SEG_SIZE", "TX_",
    // Protocols.
    "ACC_DEVICES", "ADAPTIVE_PROGRESS", "ADDRESS_", "ATOMIC_MODE", "BCOPY_", "CONNECT_ALL_TO_ALL", "DYNAMIC_TL_",
    "EXTRA_OP_", "FENCE_MODE", "FLUSH_WORKER_EPS", "GVA_", "KEEPALIVE_", "LISTENER_BACKLOG", "MAX_COMPONENT_", "MAX_EAGER_",
    "MAX_HCA_", "MAX_PRIORITY_", "MAX_RMA_", "MAX_RNDV_", "MAX_WORKER_", "MIN_RMA_", "MIN_RNDV_", "MULTI_", "NODE_LOCAL_ID",
    "NUM_EPS", "NUM_PPN", "PREFER_OFFLOAD", "PRINT_TRANSPORT_", "PROTOS", "PROTO_EMULATION_", "PROTO_ENABLE",
    "PROTO_INDIRECT_", "PROTO_INFO_DIR", "PROTO_OVERHEAD", "PROTO_REQUEST_", "RECOVERY_", "REG_NONBLOCK_", "RESOLVE_REMOTE_",
    "RKEY_", "RMA_", "RNDV_ALIGN_", "RNDV_FRAG_", "RNDV_MEMTYPE_", "RNDV_PERF_", "RNDV_PIPELINE_", "RNDV_PUT_",
    "RNDV_SCHEME", "RNDV_SEND_", "RNDV_THRESH_FALLBACK", "SA_DATA_", "SELECT_DISTANCE_", "SINGLE_NET_DEVICE", "TM_",
    "UNIFIED_MODE", "USE_MT_MUTEX", "WARN_INVALID_CONFIG", "WIREUP_", "ZCOPY_",
    // Services.
    "ASYNC_", "BUILTIN_MEMCPY_", "DEBUG_SIGNO", "DISTANCE_", "ERROR_", "GDB_COMMAND", "HANDLE_ERRORS", "LOG_BUFFER",
    "LOG_DATA_SIZE", "LOG_FILE_", "LOG_LEVEL_TRIGGER", "LOG_PRINT_ENABLE", "MEM", "MODULE", "MPOOL_", "NT_", "PLUGIN_PATH",
    "PROFILE_", "RCACHE_", "STATS_", "TOPO_", "VFS_",
    // No options, but what installations and environment modules call their paths.
    "CONFIG_DIR", "DIR", "HOME", "INC", "INSTALL", "LIB", "PATH", "PREFIX", "ROOT", "VERSION",
    // clang-format on
});

size_t least_distance(std::string_view name) {
  size_t least = SIZE_MAX;
  for (const Option& option : options()) least = std::min(least, text::edit_distance(name, option.name));
  return least;
}

// UCX has the same options for several transports, so only a name in the same family counts as a misspelling.
bool misspells(std::string_view name, const Option& option) {
  const std::string_view family = option.name.substr(0, option.name.find('_') + 1);
  return name.starts_with(family) && text::edit_distance(name, option.name) <= (name.size() < 10 ? 1 : 2);
}

}  // namespace

bool is_foreign_option(std::string_view name) {
  // TCP_PORT_RANG is a mistake in spite of its prefix.
  return std::any_of(kForeignPrefixes.begin(), kForeignPrefixes.end(),
                     [&](std::string_view prefix) { return name.starts_with(prefix); }) &&
         std::ranges::none_of(options(), [&](const Option& option) { return misspells(name, option); });
}

std::string nearest_options(std::string_view name) {
  const size_t least = least_distance(name);
  const bool similar = least <= (name.size() + 1) / 2;
  std::vector<std::string_view> nearest;
  for (const Option& option : options()) {
    const bool abbreviates = name.size() > 2 && option.name.find(name) != std::string_view::npos;
    if (abbreviates || (similar && text::edit_distance(name, option.name) == least)) nearest.push_back(option.name);
  }
  return nearest.empty() ? "" : "UCX_" + text::join(nearest, " or UCX_");
}

}  // namespace ucs
