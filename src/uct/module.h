// What a transport module and the library that loads it know of each other. docs/transports.md tells how to write one.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>

#include "ucs/log/sink.h"
#include "ucs/sys/descriptor.h"
#include "uct/connector.h"
#include "uct/registry.h"
#include "uct/transport.h"

namespace uct {

// C++ objects pass between the two, so they must agree on every header that this one includes. Raise the number with
// any change to those. The sizes also catch another standard library, and most changes that were not counted.
inline constexpr uint64_t kModuleVersion = [] {
  uint64_t version = 3;
  for (const size_t size : {sizeof(ucs::Settings), sizeof(ucs::Reactor), sizeof(ucs::ServiceThread), sizeof(Component),
                            sizeof(Transport), sizeof(Lane), sizeof(LaneTraits)}) {
    version = version * 257 + size;
  }
  return version;
}();

// What a process has only one of, though a module has its own copy of the code.
struct ProcessState {
  ucs::log::Relay log;
  ucs::DescriptorRegistry& descriptors;
};

inline void adopt_process_state(const ProcessState& state) {
  ucs::log::relay_to(state.log);
  ucs::adopt_descriptor_registry(state.descriptors);
}

struct Module {
  uint64_t version = kModuleVersion;             // First in every version. Nothing else is read unless it matches.
  std::span<const Component* const> components;  // Best first.
  OpenConnector rdmacm = nullptr;
  // Called before any transport is opened. libuct, which only lists devices and may be unloaded, never calls it.
  void (*join)(const ProcessState& state) = adopt_process_state;
};

}  // namespace uct

// A module's only export. It must not throw, and its result lasts for ever: a module is never unloaded.
extern "C" [[gnu::visibility("default")]] const uct::Module* sluice_module();
