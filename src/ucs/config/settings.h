// Every setting, typed and with its default. The table in options.cc gives each its name, syntax and description.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ucs/config/types.h"

namespace ucs {

inline constexpr size_t kSizeInf = SIZE_MAX;
inline constexpr size_t kSizeAuto = SIZE_MAX - 1;

/// A century: longer than any run, yet safe to add to a clock reading.
inline constexpr std::chrono::nanoseconds kTimeInf = std::chrono::years(100);

/// Either the listed names or, if negated, all others. So "all" is a negated empty list, and "none" a plain empty one.
struct NameList {
  bool negated = true;
  std::vector<std::string> names;

  bool allows(std::string_view name) const;
  bool is_all() const { return negated && names.empty(); }
  bool operator==(const NameList&) const = default;
};

/// Both ends are included. Zero leaves the choice to the kernel.
struct PortRange {
  uint16_t low = 0;
  uint16_t high = 0;

  bool operator==(const PortRange&) const = default;
};

struct Settings {
  ucs_log_level_t log_level = UCS_LOG_LEVEL_WARN;
  std::string log_file;
  bool warn_unused_env_vars = true;
  NameList transports;  ///< UCX's names and aliases, in lower case and without decoration.
  NameList net_devices;
  NameList shm_devices;
  NameList self_devices;
  size_t rndv_thresh_intra = kSizeAuto;
  size_t rndv_thresh_inter = kSizeAuto;
  size_t max_unexpected = size_t{512} << 20;  ///< May be kSizeInf, but never kSizeAuto.
  size_t max_eager_am = kSizeAuto;
  std::chrono::nanoseconds peer_timeout = std::chrono::seconds(10);
  PortRange tcp_port_range;
  bool proto_info = false;
  std::string hints = "auto";  ///< "auto", "none" or a path.
  std::string module_dir;
  NameList sockaddr_transports;  ///< "rdmacm" and "tcp", in the order in which to try them.

  // RDMA. What is empty is chosen by the library.
  std::optional<unsigned> ib_gid_index, ib_sl, ib_traffic_class, ib_pkey;
  std::optional<unsigned> max_rails, rc_max_peers;
  std::optional<std::chrono::nanoseconds> rc_timeout;
  bool cache_registrations = true;

  bool operator==(const Settings&) const = default;
};

namespace log {

/// Applies the log's level and file to the whole process.
void configure(const Settings& settings) noexcept;

}  // namespace log
}  // namespace ucs
