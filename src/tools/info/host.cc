// What there is before any UCP object is made.
#include <fmt/format.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <fstream>

#include "tools/common/station.h"
#include "tools/info/info.h"
#include "ucs/config/options.h"
#include "ucs/config/text.h"
#include "ucs/config/value.h"
#include "ucs/sys/mapping.h"
#include "ucs/util/error.h"

namespace tools::info {
namespace {

// The rest of the first line that starts with `key`, without any colon before it.
std::string field_in(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key))
      return std::string(ucs::text::trim(std::string_view(line).substr(key.empty() ? 0 : line.find(':') + 1)));
  }
  return "unknown";
}

void print_row(std::string_view label, const auto& value) { fmt::print("# {:>20}: {}\n", label, value); }

void print_device(const ucs::Settings& settings, const uct::Component& component, const std::string& device) {
  const char* type = component.name == "self" ? "loopback" : device == "memory" ? "intra-node" : "network";
  fmt::print("#\n#      Transport: {}\n#         Device: {}\n#           Type: {}\n#\n", component.name, device, type);
  try {
    const Station station(settings, {&component, {device}});
    const uct::LaneTraits& traits = station.transport().traits();
    fmt::print("#      capabilities:\n");
    print_row("bandwidth", fmt::format("0.00/ppn + {:.2f} MB/sec (estimate)", traits.bandwidth / (1 << 20)));
    print_row("latency", fmt::format("{:.0f} nsec (estimate)", traits.latency * 1e9));
    if (traits.direct) print_row("put_zcopy", "unlimited");
    if (traits.direct || traits.reads) print_row("get_zcopy", "unlimited");
    for (const char* call : {"am_short", "am_bcopy"})
      print_row(call, "<= " + ucs::value::format_size(traits.max_record));
    print_row("connection", "to iface");
    print_row("iface address", fmt::format("{} bytes", station.transport().address().size()));
    print_row("error handling", traits.salvageable ? "peer failure, failover" : "peer failure");
  } catch (const ucs::Error& error) {
    fmt::print("#   < failed to open interface: {} >\n", error.what());
  }
}

}  // namespace

void print_version() {
  fmt::print("# Library version: {}\n# Library path: {}\n# API headers version: {}.{}.0\n# Sluice version: {}\n",
             ucp_get_version_string(), library_path(), UCP_API_MAJOR, UCP_API_MINOR, PACKAGE_VERSION);
  fmt::print("# Configured with: {}\n", SLUICE_CONFIGURED_WITH);
}

void print_system() {
  utsname system{};
  uname(&system);
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof(allowed), &allowed);
  const std::string vendor = field_in("/proc/cpuinfo", "vendor_id");
  fmt::print("# CPU vendor: {}\n", vendor == "AuthenticAMD" ? "AMD" : vendor == "GenuineIntel" ? "Intel" : vendor);
  fmt::print("# CPU model: {}\n", field_in("/proc/cpuinfo", "model name"));
  fmt::print("# Product name: {}\n", field_in("/sys/devices/virtual/dmi/id/product_name", ""));
  fmt::print("# Processors: {}, of which {} allowed\n", sysconf(_SC_NPROCESSORS_ONLN), CPU_COUNT(&allowed));
  fmt::print("# Memory: {}\n# Page size: {}\n", field_in("/proc/meminfo", "MemTotal"),
             ucs::value::format_size(ucs::page_size()));
  fmt::print("# Kernel: {} {} {}\n", system.sysname, system.release, system.machine);
}

void print_build() {
  fmt::print("#define {:<25} 1\n", "ENABLE_MT");
  fmt::print("#define {:<25} \"{}\"\n", "PACKAGE_STRING", "Sluice " PACKAGE_VERSION);
  fmt::print("#define {:<25} \"{}\"\n", "UCX_CONFIGURE_FLAGS", SLUICE_CONFIGURED_WITH);
}

// Like UCX's, it lists also what UCX_TLS and the lists of devices leave out.
void print_devices(const std::string& transport) {
  ucs::Settings settings = read_config().settings();
  settings.transports = settings.net_devices = settings.shm_devices = settings.self_devices = {};
  const ucs::Settings everything = settings;
  if (!transport.empty()) settings.transports = {.negated = false, .names = {transport}};
  const std::vector<uct::Selected> found = uct::select_components(settings);
  if (found.empty())
    fail(fmt::format("there is no transport {}; this host has:{}", transport,
                     uct::describe_host_transports(everything)));
  for (const auto& [component, devices] : found) {
    fmt::print("#\n# Memory domain: {0}\n#     Component: {0}\n", component->name);
    std::vector<std::string_view> names = component->aliases;
    names.insert(names.end(), component->parts.begin(), component->parts.end());
    if (!names.empty()) print_row("also selected by", ucs::text::join(names, ", "));
    print_row("memory types", "host");
    for (const std::string& device : devices) print_device(settings, *component, device);
  }
  fmt::print("#\n");
}

void print_settings(bool documented, bool comment_defaults, const std::string& filter) {
  const int flags = UCS_CONFIG_PRINT_CONFIG | (documented ? UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_DOC : 0) |
                    (comment_defaults ? UCS_CONFIG_PRINT_COMMENT_DEFAULT : 0);
  read_config().print(stdout, "Sluice's settings, in the form of ucx.conf",
                      static_cast<ucs_config_print_flags_t>(flags), ucs::text::to_upper(filter));
}

}  // namespace tools::info
