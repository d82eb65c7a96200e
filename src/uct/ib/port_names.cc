#include "uct/ib/port_names.h"

#include "ucs/log/log.h"
#include "ucs/util/error.h"
#include "uct/ib/port.h"

namespace uct::ib {
namespace {

// A user who named it would want to know.
void explain(const ucs::Error& error, const ucs::Settings& settings) {
  const bool was_chosen = !settings.net_devices.negated || settings.ib_gid_index || settings.ib_pkey;
  ucs::log::at(was_chosen ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_DIAG, "{}", error.what());
}

void add_ports(const std::string& adapter, const ucs::Settings& settings, std::vector<std::string>& ports) {
  const ucs::NameList& list = settings.net_devices;
  const auto device = Device::open(adapter);
  for (unsigned number = 1; number <= device->limits().phys_port_cnt; ++number) {
    std::string name = fmt::format("{}:{}", adapter, number);
    if (list.negated ? !list.allows(name) || !list.allows(adapter) : !list.allows(name) && !list.allows(adapter))
      continue;
    try {
      const Port checked(*device, number, settings);
      ports.push_back(std::move(name));
    } catch (const ucs::Error& error) {
      explain(error, settings);
    }
  }
}

}  // namespace

std::vector<std::string> usable_ports(const ucs::Settings& settings) {
  const ucs::NameList& list = settings.net_devices;
  std::vector<std::string> ports;
  for (const std::string& adapter : Device::names()) {
    const auto names_it = [&](const std::string& name) { return name == adapter || name.starts_with(adapter + ':'); };
    if (!list.negated && std::ranges::none_of(list.names, names_it)) continue;
    try {
      add_ports(adapter, settings, ports);
    } catch (const ucs::Error& error) {
      explain(error, settings);
    }
  }
  return ports;
}

}  // namespace uct::ib
