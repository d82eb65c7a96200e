#include "sluice/core/system.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cstring>

#include "sluice/core/failure.h"

namespace sluice::detail {

HostAndPort::HostAndPort(std::string_view text) {
  const std::string whole = trimmed(text);
  const size_t colon = whole.rfind(':');
  host = whole.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (colon == std::string::npos || whole.find('\0') != std::string::npos ||
      (!bracketed && host.find_first_of(":/[") != std::string::npos)) {
    fail(UCS_ERR_INVALID_ADDR, "'{}' is not an address such as host:7000 or [::1]:7000", whole);
  }
  host = bracketed ? host.substr(1, host.size() - 2) : trimmed(host);
  port = parse_number(whole.substr(colon + 1), UINT16_MAX, fmt::format("the port of '{}'", whole));
}

std::string HostAndPort::text() const {
  return host.find(':') != std::string::npos ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

bool HostAndPort::is_literal() const {
  in_addr parsed{};
  return strcasecmp(host.c_str(), "localhost") == 0 || host.find(':') != std::string::npos ||
         inet_pton(AF_INET, host.c_str(), &parsed) == 1;
}

SocketAddress SocketAddress::resolve(const HostAndPort& name) {
  addrinfo hints{};
  hints.ai_flags = AI_PASSIVE | AI_NUMERICSERV;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const char* host = name.host.empty() ? nullptr : name.host.c_str();
  if (const int error = getaddrinfo(host, std::to_string(name.port).c_str(), &hints, &first); error != 0) {
    fail(UCS_ERR_UNREACHABLE, "cannot resolve '{}': {}", name.host, gai_strerror(error));
  }
  const addrinfo* chosen = first;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = first;
  SocketAddress address;
  address.length = chosen->ai_addrlen;
  std::memcpy(&address.storage, chosen->ai_addr, address.length);
  freeaddrinfo(first);
  return address;
}

HostAndPort SocketAddress::name() const {
  char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
  getnameinfo(get(), length, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return HostAndPort(fmt::format("[{}]:{}", host, port));
}

std::string trimmed(std::string_view text) { return boost::trim_copy(std::string(text), std::locale::classic()); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? trimmed(value) : "";
}

uint64_t parse_number(std::string_view text, uint64_t most, std::string_view what) {
  const std::string digits = trimmed(text);
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size() || number > most) {
    fail(UCS_ERR_INVALID_PARAM, "{} must be a whole number up to {}, not '{:.40}'", what, most, digits);
  }
  return number;
}

timespec time_until(Deadline deadline) {
  const auto left = std::clamp<Duration>(deadline - Clock::now(), Duration::zero(), std::chrono::hours(24)).count();
  return {.tv_sec = left / std::nano::den, .tv_nsec = left % std::nano::den};
}

}  // namespace sluice::detail
