#include "uct/ib/port.h"

#include <endian.h>

#include <bit>

#include "ucs/net/interfaces.h"
#include "ucs/util/error.h"

namespace uct::ib {
namespace {

constexpr uint16_t kFullMember = 0x8000;

// InfiniBand needs only its first. A RoCE table has holes, and an entry for each address and version.
std::vector<Gid> read_gids(const Device& device, uint8_t port, const ibv_port_attr& facts,
                           std::optional<unsigned> chosen) {
  const bool ethernet = facts.link_layer == IBV_LINK_LAYER_ETHERNET;
  const auto interfaces = ethernet ? ucs::interface_addresses() : std::vector<ucs::InterfaceAddress>();
  const unsigned first = chosen.value_or(0);
  const unsigned end = std::min<unsigned>(chosen || !ethernet ? first + 1 : UINT16_MAX, facts.gid_tbl_len);
  std::vector<Gid> gids;
  for (unsigned index = first; index < end; ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(device.context(), port, index, &entry, 0) != 0) continue;
    Gid gid{ucs::load<ucs::IpAddress>(entry.gid.raw), static_cast<uint16_t>(index),
            static_cast<uint8_t>(entry.gid_type), 64};
    if (gid.address == ucs::IpAddress{}) continue;
    const auto interface = std::ranges::find(interfaces, gid.address, &ucs::InterfaceAddress::ip);
    gid.prefix = interface != interfaces.end() ? interface->prefix : gid.address.is_v4() ? 120 : 64;
    gids.push_back(gid);
  }
  std::ranges::stable_sort(gids, {}, rank_of);
  gids.resize(std::min(gids.size(), kMostGids));
  return gids;
}

// The index and key of the chosen partition, or else of the first; with full membership if that is to be had.
std::optional<std::pair<uint16_t, uint16_t>> find_partition(const Device& device, uint8_t port, uint16_t table_size,
                                                            std::optional<unsigned> chosen) {
  std::optional<std::pair<uint16_t, uint16_t>> found;
  for (uint16_t index = 0; index < table_size; ++index) {
    __be16 stored = 0;
    if (ibv_query_pkey(device.context(), port, index, &stored) != 0) continue;
    const uint16_t key = be16toh(stored);
    if ((key & ~kFullMember) == 0 || (chosen && ((*chosen ^ key) & ~kFullMember) != 0)) continue;
    if ((key & kFullMember) != 0) return std::pair(index, key);
    if (!found) found.emplace(index, key);
  }
  return found;
}

// Both fields have one bit set.
uint32_t gigabits_of(const ibv_port_attr& facts) {
  constexpr std::array<uint32_t, 9> kLanes{1, 4, 8, 12, 2};
  constexpr std::array<uint32_t, 9> kLaneSpeeds{2, 5, 10, 10, 14, 25, 50, 100};
  return kLanes.at(std::countr_zero(facts.active_width)) * kLaneSpeeds.at(std::countr_zero(facts.active_speed));
}

}  // namespace

Port::Port(const Device& device, uint8_t port_number, const ucs::Settings& settings) : number(port_number) {
  const auto refuse = [&](std::string_view why) {
    throw ucs::Error(UCS_ERR_NO_DEVICE, "{}:{} {}", device.name(), number, why);
  };
  ibv_port_attr facts{};
  if (ibv_query_port(device.context(), number, &facts) != 0) refuse("cannot be queried");
  if (device.context()->device->transport_type != IBV_TRANSPORT_IB) refuse("is neither InfiniBand nor RoCE");
  if (facts.state != IBV_PORT_ACTIVE) refuse("is not active");
  const bool ethernet = facts.link_layer == IBV_LINK_LAYER_ETHERNET;
  gids = read_gids(device, number, facts, settings.ib_gid_index);
  if (gids.empty()) refuse(settings.ib_gid_index ? "has no GID at UCX_IB_GID_INDEX" : "has no GID");
  const auto partition = ethernet ? std::optional(std::pair<uint16_t, uint16_t>(0, UINT16_MAX))
                                  : find_partition(device, number, facts.pkey_tbl_len, settings.ib_pkey);
  if (!partition) refuse(settings.ib_pkey ? "is not in the partition of UCX_IB_PKEY" : "is in no partition");
  partition_index = partition->first;
  max_message = facts.max_msg_sz;
  address = {.datagram_pair = 0,
             .lid = facts.lid,
             .partition = partition->second,
             .mtu = static_cast<uint8_t>(facts.active_mtu),
             .is_ethernet = ethernet,
             .needs_grh = (facts.flags & IBV_QPF_GRH_REQUIRED) != 0,
             .gid_count = static_cast<uint8_t>(gids.size()),
             .gigabits = gigabits_of(facts)};
}

bool is_well_formed(const PortAddress& port) { return port.mtu >= IBV_MTU_256 && port.mtu <= IBV_MTU_4096; }

unsigned rank_of(const Gid& gid) {
  const bool link_local = gid.address.bytes[0] == 0xfe && (gid.address.bytes[1] & 0xc0) == 0x80;
  return (gid.type == IBV_GID_TYPE_ROCE_V1 ? 3 : 0) + (gid.address.is_v4() ? 0 : link_local ? 2 : 1);
}

std::vector<std::byte> pack_ports(const std::vector<PortIdentity>& ports) {
  std::vector<std::byte> packed;
  ucs::append(packed, ucs::bytes_of(kWireVersion));
  for (const PortIdentity& port : ports) {
    ucs::append(packed, ucs::bytes_of(port.address));
    ucs::append(packed, std::as_bytes(std::span(port.gids)));
  }
  return packed;
}

std::vector<PortIdentity> unpack_ports(ucs::Bytes address) {
  std::vector<PortIdentity> ports;
  if (uint32_t version = 0; !ucs::take(address, version) || version != kWireVersion) return {};
  while (!address.empty()) {
    PortIdentity& port = ports.emplace_back();
    if (ports.size() > kMostRails || !ucs::take(address, port.address) || !is_well_formed(port.address) ||
        port.address.gid_count == 0 || port.address.gid_count > kMostGids) {
      return {};
    }
    port.gids.resize(port.address.gid_count);
    for (Gid& gid : port.gids) {
      if (!ucs::take(address, gid) || gid.prefix > 128) return {};
    }
  }
  return ports;
}

}  // namespace uct::ib
