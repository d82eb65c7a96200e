#include "ucs/net/address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "ucs/util/bytes.h"
#include "ucs/util/error.h"

namespace ucs {
namespace {

constexpr size_t kV4Offset = 12;
constexpr IpAddress kMapped{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};

}  // namespace

bool IpAddress::is_v4() const { return shares_prefix(kMapped, 8 * kV4Offset); }

bool IpAddress::is_loopback() const {
  return is_v4() ? bytes[kV4Offset] == IN_LOOPBACKNET : *this == load<IpAddress>(&in6addr_loopback);
}

bool IpAddress::shares_prefix(const IpAddress& other, unsigned bits) const {
  const size_t whole = bits / 8;
  return std::equal(bytes.begin(), bytes.begin() + whole, other.bytes.begin()) &&
         (bits % 8 == 0 || (bytes[whole] ^ other.bytes[whole]) >> (8 - bits % 8) == 0);
}

SocketAddress::SocketAddress(const IpAddress& ip, uint16_t port) {
  if (ip.is_v4()) {
    store(&storage_, sockaddr_in{AF_INET, htons(port), load<in_addr>(&ip.bytes[kV4Offset]), {}});
  } else {
    store(&storage_, sockaddr_in6{AF_INET6, htons(port), 0, load<in6_addr>(&ip), 0});
  }
}

SocketAddress::SocketAddress(const sockaddr* address, size_t size) {
  if (address == nullptr || size < sizeof(sa_family_t)) {
    throw Error(UCS_ERR_INVALID_PARAM, "the socket address is missing");
  }
  storage_.ss_family = address->sa_family;
  if (family() != AF_INET && family() != AF_INET6) {
    throw Error(UCS_ERR_INVALID_PARAM, "address family {} is neither AF_INET nor AF_INET6", family());
  }
  if (size < this->size()) {
    throw Error(UCS_ERR_INVALID_PARAM, "the socket address has {} bytes, and its family needs {}", size, this->size());
  }
  std::memcpy(&storage_, address, family() == AF_INET ? offsetof(sockaddr_in, sin_zero) : sizeof(sockaddr_in6));
}

SocketAddress SocketAddress::ask(int (*call)(int, sockaddr*, socklen_t*), int socket) {
  SocketAddress address;
  socklen_t size = sizeof address.storage_;
  call(socket, reinterpret_cast<sockaddr*>(&address.storage_), &size);
  return address;
}

SocketAddress SocketAddress::local_of(int socket) { return ask(getsockname, socket); }
SocketAddress SocketAddress::peer_of(int socket) { return ask(getpeername, socket); }

IpAddress SocketAddress::ip() const {
  if (family() != AF_INET) return {std::to_array(load<sockaddr_in6>(&storage_).sin6_addr.s6_addr)};
  IpAddress ip = kMapped;
  store(&ip.bytes[kV4Offset], load<sockaddr_in>(&storage_).sin_addr);
  return ip;
}

static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
uint16_t SocketAddress::port() const { return ntohs(load<sockaddr_in>(&storage_).sin_port); }

std::string SocketAddress::text() const {
  const IpAddress address = ip();
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (address.is_v4()) {
    return fmt::format("{}:{}", inet_ntop(AF_INET, &address.bytes[kV4Offset], text.data(), text.size()), port());
  }
  return fmt::format("[{}]:{}", inet_ntop(AF_INET6, &address, text.data(), text.size()), port());
}

}  // namespace ucs
