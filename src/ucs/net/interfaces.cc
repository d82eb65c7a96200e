#include "ucs/net/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "ucs/log/log.h"
#include "ucs/util/bytes.h"
#include "ucs/util/error.h"
#include "ucs/util/lasting_text.h"

namespace ucs {
namespace {

IpAddress ip_of(const sockaddr* address) {
  return SocketAddress(address, address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)).ip();
}

unsigned prefix_of(const sockaddr* netmask) {
  if (netmask == nullptr) return 128;
  const IpAddress mask = ip_of(netmask);
  unsigned bits = netmask->sa_family == AF_INET ? 80 : 0;  // The zeros of the mapped form.
  for (const uint8_t byte : mask.bytes) bits += std::popcount(byte);
  return bits;
}

bool is_usable(const ifaddrs& entry) {
  if (entry.ifa_addr == nullptr || (entry.ifa_flags & IFF_UP) == 0) return false;
  if (entry.ifa_addr->sa_family != AF_INET6) return entry.ifa_addr->sa_family == AF_INET;
  return !ip_of(entry.ifa_addr).shares_prefix({{0xfe, 0x80}}, 10);
}

}  // namespace

std::vector<InterfaceAddress> interface_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) {
    log::warn("cannot list the network interfaces: {}", errno_text(errno));
    return {};
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<InterfaceAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (!is_usable(*entry)) continue;
    addresses.push_back({lasting_text(entry->ifa_name), ip_of(entry->ifa_addr), prefix_of(entry->ifa_netmask)});
  }
  std::stable_partition(addresses.begin(), addresses.end(),
                        [](const InterfaceAddress& address) { return address.ip.is_v4(); });
  return addresses;
}

}  // namespace ucs
