// IPv4 and IPv6 addresses, alone and with a port.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <string>

namespace ucs {

// An IPv4 address is held in its mapped form, ::ffff:a.b.c.d, so that both families compare and travel alike.
struct IpAddress {
  std::array<uint8_t, 16> bytes{};

  bool is_v4() const;
  bool is_loopback() const;
  // Whether the two agree in their first `bits` of 128.
  bool shares_prefix(const IpAddress& other, unsigned bits) const;

  bool operator==(const IpAddress&) const = default;
};

// Every byte past the family's own structure is zero, since clients compare the whole storage.
class SocketAddress {
 public:
  SocketAddress() = default;
  SocketAddress(const IpAddress& ip, uint16_t port);
  // Throws unless it is a whole IPv4 or IPv6 address.
  SocketAddress(const sockaddr* address, size_t size);

  // Empty if the socket has none.
  static SocketAddress local_of(int socket);
  static SocketAddress peer_of(int socket);

  explicit operator bool() const { return family() != AF_UNSPEC; }
  int family() const { return storage_.ss_family; }
  IpAddress ip() const;
  uint16_t port() const;
  // Such as 10.0.0.1:80 or [fd00::1]:80.
  std::string text() const;

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6); }
  const sockaddr_storage& storage() const { return storage_; }

 private:
  static SocketAddress ask(int (*call)(int, sockaddr*, socklen_t*), int socket);

  sockaddr_storage storage_{};
};

}  // namespace ucs
