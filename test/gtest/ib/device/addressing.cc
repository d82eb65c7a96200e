// Which device an address leads to.
#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "ib/device/objects.h"

namespace test_verbs {
namespace {

bool is_ipv4(const ibv_gid& gid) { return IN6_IS_ADDR_V4MAPPED(reinterpret_cast<const in6_addr*>(gid.raw)); }

// There are no routers. An IPv4 subnet has 24 bits, and any other 64.
bool share_subnet(const ibv_gid& one, const ibv_gid& other) {
  return std::memcmp(one.raw, other.raw, is_ipv4(one) || is_ipv4(other) ? 15 : 8) == 0;
}

bool has_gid(const Device& device, const ibv_gid& gid, uint32_t type) {
  return std::ranges::any_of(device.gids, [&](const auto& item) {
    return item.second.gid_type == type && std::memcmp(item.second.gid.raw, gid.raw, sizeof gid) == 0;
  });
}

}  // namespace

int check_path(Device& device, const ibv_ah_attr& path) {
  const DevicePlan& plan = device.plan;
  if (path.port_num != plan.port) return breach("a path names the wrong port");
  if (path.sl > 15) return breach("a path's service level is over 15");
  if (!path.is_global && (plan.roce || plan.grh_required)) return breach("a path lacks the GRH that its port needs");
  if (path.is_global && !device.gids.contains(path.grh.sgid_index)) return breach("a path's source GID is absent");
  if (!plan.roce && path.dlid == 0) return breach("a path has no LID");
  // The kernel looks for the neighbour's Ethernet address.
  return plan.roce && route(device, path).to == nullptr ? errno = ETIMEDOUT : 0;
}

Route route(Device& from, const ibv_ah_attr& path) {
  for (Device& to : fabric().devices) {
    if (to.plan.network != from.plan.network || to.plan.roce != from.plan.roce) continue;
    if (!from.plan.roce && to.plan.lid != path.dlid) continue;
    if (path.is_global) {
      const ibv_gid_entry& source = from.gids.at(path.grh.sgid_index);
      if (!has_gid(to, path.grh.dgid, source.gid_type) || !share_subnet(source.gid, path.grh.dgid)) continue;
    } else if (to.plan.grh_required) {
      return {nullptr, "the destination needs a GRH"};
    }
    return from.up && to.up ? Route{&to} : Route{nullptr, "a link is down"};
  }
  return {nullptr, "no device has that address"};
}

bool partitions_agree(uint16_t one, uint16_t other) {
  constexpr uint16_t kFullMember = 0x8000, kNumber = 0x7fff;
  return (one & kNumber) != 0 && (one & kNumber) == (other & kNumber) && ((one | other) & kFullMember) != 0;
}

ibv_grh routing_header(const Datagram& datagram) {
  ibv_grh header;
  std::memset(&header, 0xa5, sizeof header);
  if (!datagram.path.is_global) return header;
  const ibv_gid_entry& source = datagram.from->gids.at(datagram.path.grh.sgid_index);
  if (source.gid_type == IBV_GID_TYPE_ROCE_V2 && is_ipv4(source.gid)) {
    // The last 20 bytes are an IPv4 header, which ends in the two addresses.
    header.sgid.raw[12] = 0x45;
    std::memcpy(header.dgid.raw + 8, source.gid.raw + 12, 4);
    std::memcpy(header.dgid.raw + 12, datagram.path.grh.dgid.raw + 12, 4);
  } else {
    header.version_tclass_flow = htonl(6U << 28 | datagram.path.grh.traffic_class << 20);
    header.sgid = source.gid;
    header.dgid = datagram.path.grh.dgid;
  }
  return header;
}

}  // namespace test_verbs
