// Describing a fabric.
#include <sstream>
#include <stdexcept>

#include "ib/device/fabric.h"

namespace test_verbs {

Plan::Plan(int count, int networks, bool roce) {
  std::map<int, uint16_t> hosts;
  for (int index = 0; index < count; ++index) {
    DevicePlan& device = devices.emplace_back();
    device.name = "test" + std::to_string(index);
    device.network = index / 2 % networks;
    device.roce = roce;
    const uint16_t host = ++hosts[device.network];
    const std::string network = std::to_string(device.network), unique = std::to_string(index + 1);
    if (roce) {
      // As on real hosts, the address to prefer is not first, and its index differs between them.
      const std::string link_local = "fe80::" + unique, ipv4 = "::ffff:10.77." + network + "." + std::to_string(host);
      const int first = 2 + 3 * (index % 2);
      device.gids = {{0, {link_local, 1}}, {1, {link_local}}, {first, {ipv4, 1}}, {first + 1, {ipv4}}};
    } else {
      device.lid = host;
      device.gids[0].address.append("fe80:0:0:").append(network).append("::").append(unique);
    }
  }
}

Plan Plan::parse(const std::string& settings) {
  std::map<std::string, double> values = {{"devices", 2}, {"networks", 1}, {"roce", 0}};
  std::istringstream list(settings);
  for (std::string item; std::getline(list, item, ',');) {
    std::istringstream fields(item);
    std::string name;
    if (!(std::getline(fields >> std::ws, name, '=') >> values[name]) || !(fields >> std::ws).eof()) {
      throw std::invalid_argument("\"" + item + "\" is not NAME=NUMBER");
    }
  }
  const auto take = [&](const char* name) { return static_cast<int>(values.extract(name).mapped()); };
  Plan plan(take("devices"), std::max(take("networks"), 1), take("roce") != 0);
  for (const auto& [name, value] : values) plan.set(name, value);
  return plan;
}

void Plan::set(const std::string& name, double value) {
  const auto assign = [&]<typename Field>(const char* field_name, Field& field) {
    if (name == field_name) field = static_cast<Field>(value);
    return name == field_name;
  };
  bool known = assign("loss", weather.loss) || assign("reorder", weather.reorder) ||
               assign("duplicate", weather.duplicate) || assign("seed", seed) || assign("lag", lag) ||
               assign("locked_limit", locked_limit) || assign("last_wqe_event", last_wqe_event) ||
               assign("trace", trace) || assign("report", report) ||
               (!devices.empty() && assign("last_fails_after", devices.back().fails_after));
  for (DevicePlan& device : devices) {
    known |= assign("mtu", device.mtu) || assign("max_inline", device.max_inline) || assign("port", device.port) ||
             assign("max_message", device.max_message) || assign("max_reads", device.max_reads) ||
             assign("grh_required", device.grh_required);
  }
  if (!known) throw std::invalid_argument("there is no setting \"" + name + "\"");
}

}  // namespace test_verbs
