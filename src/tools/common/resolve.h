#pragma once

#include <fmt/core.h>
#include <netdb.h>

#include "tools/common/handles.h"
#include "ucs/net/address.h"

namespace tools {

// At least one address; an empty host means every local one. Without `ipv6`, a name resolves to IPv4, but an IPv6
// literal still works.
inline std::vector<ucs::SocketAddress> resolve(const std::string& host, uint16_t port, bool ipv6) {
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE;
  hints.ai_family = ipv6 || host.find(':') != std::string::npos ? AF_INET6 : AF_INET;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  const int error = getaddrinfo(host.empty() ? nullptr : host.c_str(), std::to_string(port).c_str(), &hints, &list);
  if (error != 0) fail(fmt::format("cannot resolve {}: {}", host, gai_strerror(error)));
  const std::unique_ptr<addrinfo, Deleter<freeaddrinfo>> owner(list);
  std::vector<ucs::SocketAddress> addresses;
  for (; list != nullptr; list = list->ai_next) addresses.emplace_back(list->ai_addr, list->ai_addrlen);
  return addresses;
}

}  // namespace tools
