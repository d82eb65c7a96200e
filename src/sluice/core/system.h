// What libsluice needs from the system: socket addresses, the environment, and timeouts for system calls.
#pragma once

#include <sys/socket.h>
#include <ucp/api/ucp.h>
#include <sluice/status.hpp>

#include <string_view>

namespace sluice::detail {

// "host:port" or "[v6]:port", taken apart. Throws if it is neither.
struct HostAndPort {
  explicit HostAndPort(std::string_view text);
  std::string text() const;
  // Whether the host means the same address wherever it is resolved.
  bool is_literal() const;

  std::string host;
  uint16_t port = 0;
};

struct SocketAddress {
  // Prefers IPv4, so that a client and a server that are given one name agree. Throws.
  static SocketAddress resolve(const HostAndPort& name);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  ucs_sock_addr_t for_ucp() const { return {get(), length}; }
  HostAndPort name() const;

  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
};

std::string trimmed(std::string_view text);
// Trimmed, and empty if the variable is not set.
std::string environment(const char* name);
// Throws an Error that names `what` unless the text is a whole number up to `most`.
uint64_t parse_number(std::string_view text, uint64_t most, std::string_view what);

// The time left, which is long but finite for kNever.
timespec time_until(Deadline deadline);

}  // namespace sluice::detail
