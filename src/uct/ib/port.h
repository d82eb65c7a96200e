// An adapter's port as peers know it, and how a worker's ports are written in its address.
#pragma once

#include <optional>
#include <vector>

#include "ucs/config/settings.h"
#include "uct/ib/verbs/device.h"
#include "uct/ib/wire.h"

namespace uct::ib {

struct PortIdentity {
  PortAddress address{};
  std::vector<Gid> gids;  // Best first, and never empty.
};

struct Port : PortIdentity {
  // Throws UCS_ERR_NO_DEVICE, with the reason, if it cannot be used.
  Port(const Device& device, uint8_t number, const ucs::Settings& settings);

  uint8_t number;
  uint16_t partition_index = 0;
  uint32_t max_message;
};

inline size_t bytes_in(uint8_t mtu) { return size_t{128} << mtu; }
bool is_well_formed(const PortAddress& port);

// Lower is better: RoCE v2 over IPv4, over global IPv6 and over link-local IPv6, then RoCE v1.
unsigned rank_of(const Gid& gid);

std::vector<std::byte> pack_ports(const std::vector<PortIdentity>& ports);
// Empty if the address is malformed or of another version.
std::vector<PortIdentity> unpack_ports(ucs::Bytes address);

}  // namespace uct::ib
