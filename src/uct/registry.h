// The transports that are built in or come from modules, and which of them the settings allow.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ucs/config/settings.h"
#include "uct/lane.h"

namespace uct {

class Connector;
class Host;
class Transport;

// One kind of transport.
struct Component {
  std::string_view name;
  std::vector<std::string_view> aliases;  // Other names for it in UCX_TLS.
  std::vector<std::string_view> parts;    // Names in UCX_TLS that select it but do not exclude it.
  // The devices present that the settings allow. With none, the transport is not opened.
  std::vector<std::string> (*devices)(const ucs::Settings&);
  std::unique_ptr<Transport> (*open)(Host&, const std::vector<std::string>& devices);
  // Opens a region to the direct lanes of every worker on these devices, while the lease lasts. Null if it cannot.
  ucs::Lease (*expose)(const std::vector<std::string>& devices, ucs::Bytes memory, bool readable, bool writable,
                       MemoryKey& key) = nullptr;
};

// For a component with a single device.
inline std::vector<std::string> device_if_allowed(const char* device, const ucs::NameList& allowed) {
  if (allowed.allows(device)) return {device};
  return {};
}

struct Selected {
  const Component* component;
  std::vector<std::string> devices;
};

// Best first.
std::vector<Selected> select_components(const ucs::Settings& settings);

// Throws UCS_ERR_UNREACHABLE, with the reason, if there is none to be had.
std::unique_ptr<Connector> open_rdmacm(Host& host);

struct Resource {
  std::string transport, device;
};

std::vector<Resource> list_resources(const ucs::Settings& settings);

// For when the settings leave none: what there is, each after a space, and why what they ask for is not there.
std::string describe_host_transports(const ucs::Settings& settings);

}  // namespace uct
