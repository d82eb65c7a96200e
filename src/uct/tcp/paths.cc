#include "uct/tcp/paths.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "ucs/log/log.h"
#include "ucs/sys/host.h"

namespace uct::tcp {
namespace {

constexpr size_t kMostAddresses = 60;

// Followed by the addresses.
struct [[gnu::packed]] Description {
  uint64_t boot_id;
  uint64_t net_namespace;
  uint16_t port;
};

static_assert(sizeof(Description) + kMostAddresses * sizeof(ucs::IpAddress) <= 1024);

std::vector<std::string> names_of(const std::vector<ucs::InterfaceAddress>& addresses) {
  std::vector<std::string> names;
  for (const ucs::InterfaceAddress& address : addresses) {
    if (std::ranges::count(names, address.device) == 0) names.emplace_back(address.device);
  }
  return names;
}

}  // namespace

void Candidates::reject(const ucs::SocketAddress& address, std::string_view reason) {
  rejections += fmt::format("{}{} ({})", rejections.empty() ? "" : ", ", address.text(), reason);
}

Paths::Paths(const ucs::NameList& allowed)
    : allowed_(allowed), all_(ucs::interface_addresses()), net_namespace_(ucs::namespace_id("net")) {
  for (const ucs::InterfaceAddress& address : all_) {
    if (allows(address.device) && offered_.size() < kMostAddresses) offered_.push_back(address);
  }
}

std::vector<std::string> Paths::devices() const {
  const std::vector<std::string> present = names_of(all_);
  for (const std::string& name : allowed_.names) {
    // A name such as mlx5_0:1 is an RDMA port's.
    if (allowed_.negated || name.find(':') != std::string::npos || std::ranges::count(present, name) != 0) continue;
    if (access(("/sys/class/infiniband/" + name).c_str(), F_OK) == 0) continue;  // An adapter's, for all its ports.
    ucs::log::warn("UCX_NET_DEVICES names '{}', but the interfaces that are up and have an address are: {}", name,
                   fmt::join(present, ", "));
  }
  return names_of(offered_);
}

std::vector<std::byte> Paths::describe(uint16_t port) const {
  std::vector<std::byte> description;
  ucs::append(description, ucs::bytes_of(Description{ucs::boot_id(), net_namespace_, port}));
  for (const ucs::InterfaceAddress& address : offered_) ucs::append(description, ucs::bytes_of(address.ip));
  return description;
}

Candidates Paths::candidates(ucs::Bytes description) const {
  Description peer{};
  if (!ucs::take(description, peer) || description.empty() || description.size() % sizeof(ucs::IpAddress) != 0) {
    return {{}, "the peer's address is malformed"};
  }
  // What /proc does not tell, the handshake will.
  const auto differ = [](uint64_t one, uint64_t other) { return one != 0 && other != 0 && one != other; };
  const bool elsewhere = differ(peer.boot_id, ucs::boot_id()) || differ(peer.net_namespace, net_namespace_);
  const bool here = !elsewhere && peer.boot_id != 0 && ucs::boot_id() != 0 && peer.net_namespace != 0;

  Candidates result;
  for (ucs::IpAddress ip; ucs::take(description, ip);) {
    const ucs::SocketAddress address(ip, peer.port);
    const char* device = device_of(ip);
    if (elsewhere && (device != nullptr || ip.is_loopback())) {
      result.reject(address, "this host has that address too");
    } else if (device != nullptr && !allows(device)) {
      result.reject(address, fmt::format("UCX_NET_DEVICES excludes {}", device));
    } else if (here && ip.is_loopback()) {
      return {{address}, {}};  // Every other address leads to the same socket.
    } else {
      result.addresses.push_back(address);
    }
  }
  std::stable_partition(result.addresses.begin(), result.addresses.end(),
                        [this](const auto& address) { return is_neighbour(address.ip()); });
  return result;
}

const char* Paths::device_of(const ucs::IpAddress& local) const {
  const auto found = std::ranges::find_if(all_, [&](const ucs::InterfaceAddress& address) {
    return address.ip == local || (address.ip.is_loopback() && local.is_loopback());
  });
  return found != all_.end() ? found->device : nullptr;
}

bool Paths::is_neighbour(const ucs::IpAddress& remote) const {
  return std::ranges::any_of(
      offered_, [&](const ucs::InterfaceAddress& address) { return address.ip.shares_prefix(remote, address.prefix); });
}

}  // namespace uct::tcp
