#include "uct/registry.h"

#include <algorithm>

#include "uct/self/self.h"
#include "uct/shm/transport.h"
#include "uct/tcp/transport.h"

namespace uct {
namespace {

// Any of its names selects a transport. Excluding one of UCX's several shared-memory mechanisms, such
// as ^knem, is no wish to lose shared memory, so only a name for the whole of it excludes it.
bool allowed(const Component& component, const ucs::NameList& list) {
  const auto allows = [&](std::string_view name) { return list.allows(name); };
  if (!list.negated)
    return allows(component.name) || std::ranges::any_of(component.aliases, allows) ||
           std::ranges::any_of(component.parts, allows);
  return allows(component.name) && std::ranges::all_of(component.aliases, allows);
}

}  // namespace

std::vector<Selected> select_components(const ucs::Settings& settings) {
  std::vector<Selected> selected;
  for (const Component* component : {&self::component(), &shm::component(), &tcp::component()}) {
    if (!allowed(*component, settings.transports)) continue;
    std::vector<std::string> devices = component->devices(settings);
    if (!devices.empty()) selected.push_back({component, std::move(devices)});
  }
  return selected;
}

std::vector<Resource> list_resources(const ucs::Settings& settings) {
  std::vector<Resource> resources;
  for (const auto& [component, devices] : select_components(settings)) {
    for (const std::string& device : devices) resources.push_back({std::string(component->name), device});
  }
  return resources;
}

}  // namespace uct
