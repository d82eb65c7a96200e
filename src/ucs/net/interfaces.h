// The addresses of this network namespace.
#pragma once

#include <string>
#include <vector>

#include "ucs/net/address.h"

namespace ucs {

struct InterfaceAddress {
  const char* device;  // Lasts as long as the process, since clients keep such pointers.
  IpAddress ip;
  unsigned prefix;  // Of 128 bits.
};

// Those of the interfaces that are up, IPv4 first. Link-local IPv6 addresses are left out: they mean
// nothing to a peer without the name of its own interface.
std::vector<InterfaceAddress> interface_addresses();

}  // namespace ucs
