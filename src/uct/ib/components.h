// The RC and UD transports.
#pragma once

#include "uct/registry.h"

namespace uct::ib {

const Component& rc_component();
const Component& ud_component();

}  // namespace uct::ib
