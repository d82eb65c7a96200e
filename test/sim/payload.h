// A user's buffer in one of the three kinds of datatype, which notices being touched after its request has completed.
#pragma once

#include <array>

#include "test/sim/network.h"
#include "ucp/api/ucp.h"

namespace sim {

// What each message, put and stream holds depends only on its number and on the place in it.
struct Pattern {
  uint64_t number = 0;
  size_t offset = 0;

  void fill(std::span<std::byte> bytes) const;
  bool matches(ucs::Bytes bytes) const;
};

class Payload : ucs::Pinned {
 public:
  enum class Layout : uint8_t { kContiguous, kIov, kGeneric };

  Payload() = default;
  ~Payload();

  void allocate(size_t size, Layout layout);
  std::span<std::byte> bytes() { return bytes_; }

  // The arguments that name it.
  void* data();
  size_t count() const { return layout_ == Layout::kIov ? entries_.size() : bytes_.size(); }
  ucp_datatype_t datatype() const;

  // The user has it back, and writes over it.
  void reclaim();

 private:
  static ucp_datatype_t generic_type();

  std::vector<std::byte> bytes_;
  Layout layout_ = Layout::kContiguous;
  std::array<ucp_dt_iov_t, 3> entries_{};
  bool started_ = false;  // As a generic datatype, and not yet finished.
  bool reclaimed_ = false;
};

}  // namespace sim
