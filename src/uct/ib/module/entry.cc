// The RDMA transports as a module.
#include <array>

#include "uct/ib/cm/connector.h"
#include "uct/ib/components.h"
#include "uct/module.h"

const uct::Module* sluice_module() {
  static const std::array components{&uct::ib::rc_component(), &uct::ib::ud_component()};
  static const uct::Module module{.components = components, .rdmacm = uct::ib::cm::open_connector};
  return &module;
}
