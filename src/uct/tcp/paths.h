// Which of this host's addresses a worker offers, and which of a peer's are worth trying.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ucs/config/settings.h"
#include "ucs/net/interfaces.h"
#include "ucs/util/bytes.h"

namespace uct::tcp {

struct Candidates {
  std::vector<ucs::SocketAddress> addresses;  // Best first.
  std::string rejections;                     // Why the others are not among them.

  void reject(const ucs::SocketAddress& address, std::string_view reason);
};

// Does not change once made, so any thread may use it.
class Paths {
 public:
  explicit Paths(const ucs::NameList& allowed);

  // Warns of allowed names that this host does not have.
  std::vector<std::string> devices() const;

  // A worker's TCP address.
  std::vector<std::byte> describe(uint16_t port) const;
  // Makes no system call.
  Candidates candidates(ucs::Bytes description) const;

  // The device that has this address of ours, or null.
  const char* device_of(const ucs::IpAddress& local) const;
  bool allows(const char* device) const { return allowed_.allows(device); }

 private:
  bool is_neighbour(const ucs::IpAddress& remote) const;

  ucs::NameList allowed_;
  std::vector<ucs::InterfaceAddress> all_, offered_;
  uint64_t net_namespace_;
};

}  // namespace uct::tcp
