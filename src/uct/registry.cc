#include "uct/registry.h"

#include <fmt/core.h>

#include <algorithm>

#include "ucs/util/error.h"
#include "uct/module_loader.h"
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

// No module is loaded for a list that names only built-in transports.
FoundModules modules_for(const ucs::Settings& settings) {
  const auto is_built_in = [](const std::string& name) {
    const ucs::NameList alone{.negated = false, .names = {name}};
    return allowed(self::component(), alone) || allowed(shm::component(), alone) || allowed(tcp::component(), alone);
  };
  if (!settings.transports.negated && std::ranges::all_of(settings.transports.names, is_built_in)) return {};
  return load_modules(settings);
}

std::vector<const Component*> allowed_components(const FoundModules& modules, const ucs::Settings& settings) {
  std::vector<const Component*> components{&self::component(), &shm::component()};
  for (const Module* module : modules.loaded) {
    components.insert(components.end(), module->components.begin(), module->components.end());
  }
  components.push_back(&tcp::component());
  std::erase_if(components, [&](const Component* component) { return !allowed(*component, settings.transports); });
  return components;
}

}  // namespace

std::vector<Selected> select_components(const ucs::Settings& settings) {
  const FoundModules modules = modules_for(settings);
  for (const Module* module : modules.loaded) share_process_state(*module);
  std::vector<Selected> selected;
  std::vector<std::string> devices;
  decltype(Component::devices) listed_by = nullptr;  // RC and UD have the same ports.
  for (const Component* component : allowed_components(modules, settings)) {
    if (std::exchange(listed_by, component->devices) != component->devices) devices = component->devices(settings);
    if (!devices.empty()) selected.push_back({component, devices});
  }
  return selected;
}

std::unique_ptr<Connector> open_rdmacm(Host& host) {
  ucs::Settings settings = host.settings();
  if (!settings.sockaddr_transports.is_all()) settings.transports = {};  // It is wanted for its own sake.
  const FoundModules modules = modules_for(settings);
  for (const Module* module : modules.loaded) {
    if (module->rdmacm == nullptr) continue;
    share_process_state(*module);
    return module->rdmacm(host);
  }
  throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", modules.excuses.empty() ? "no module provides it" : modules.excuses[0]);
}

std::vector<Resource> list_resources(const ucs::Settings& settings) {
  std::vector<Resource> resources;
  for (const Component* component : allowed_components(modules_for(settings), settings)) {
    for (const std::string& device : component->devices(settings)) {
      resources.push_back({std::string(component->name), device});
    }
  }
  return resources;
}

std::string describe_host_transports(const ucs::Settings& settings) {
  ucs::Settings unrestricted;
  unrestricted.module_dir = settings.module_dir;
  std::string text;
  for (const auto& [transport, device] : list_resources(unrestricted)) text += fmt::format(" {}/{}", transport, device);
  const FoundModules modules = modules_for(settings);
  for (const std::string& excuse : modules.excuses) text += "; " + excuse;
  for (const Component* component : allowed_components(modules, settings)) {
    if (component->devices(unrestricted).empty()) text += fmt::format("; {} has no usable device", component->name);
  }
  return text;
}

}  // namespace uct
