// A worker's address: who it is, and what each of its transports needs to connect to it.
#pragma once

#include <string_view>
#include <vector>

#include "uct/transport.h"

namespace ucp {

class Worker;

// No address is longer. MPICH copies this much from one, whatever its length.
inline constexpr size_t kMaxAddress = 4096;

// `network_only` leaves out the transports that work only within a host.
std::vector<std::byte> pack_address(Worker& worker, bool network_only);

class Address {
 public:
  // Copies it. Throws if it is damaged or foreign.
  explicit Address(const void* packed);
  // For one from the network, which is read no further than it goes.
  explicit Address(ucs::Bytes packed);

  uct::WorkerId worker() const { return ucs::load<uct::WorkerId>(body_.data()); }
  // The name and address of each transport.
  std::vector<std::pair<std::string_view, ucs::Bytes>> entries() const;
  // False if the worker does not offer that transport.
  bool find(std::string_view transport, ucs::Bytes& address) const;

 private:
  std::vector<std::byte> body_;
};

}  // namespace ucp
