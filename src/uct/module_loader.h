// Finds and loads transport modules, each file once in a process. Thread-safe.
#pragma once

#include <string>
#include <vector>

#include "uct/module.h"

namespace uct {

struct FoundModules {
  std::vector<const Module*> loaded;  // In the order of their files' names.
  std::vector<std::string> excuses;   // Why others were not.
};

// The files libsluice_*.so in UCX_MODULE_DIR and in the directory sluice beside this library.
FoundModules load_modules(const ucs::Settings& settings);

// Gives a module this library's log and descriptors, so the library must never be unloaded.
void share_process_state(const Module& module);

}  // namespace uct
