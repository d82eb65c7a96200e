// The doctor's trial of one transport on one device.
#pragma once

#include "uct/registry.h"

namespace tools {

// Sends messages, puts, gets and atomics both ways between two workers on this host, and checks every byte. Ends the
// process, which must not have used UCP before, with a message unless all is well.
[[noreturn]] void try_transport(const uct::Resource& resource);

}  // namespace tools
