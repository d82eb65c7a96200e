// The RDMA transports as a module.
#include "uct/module.h"

const uct::Module* sluice_module() {
  static const uct::Module module{.components = {}};
  return &module;
}
