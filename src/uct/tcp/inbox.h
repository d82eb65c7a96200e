// Cuts a socket's bytes into records. Reads go to a buffer that all lanes share, so a lane keeps memory
// of its own only while a record is partly here. Long bulk records are read straight to where they belong.
#pragma once

#include <vector>

#include "uct/tcp/wire.h"

namespace uct::tcp {

class Inbox {
 public:
  static constexpr size_t kStagingSize = size_t{128} << 10;

  enum class Result { kNothing, kSome, kMaybeMore, kEnded, kCorrupt };

  // Makes one read and delivers what it completes. After kEnded, errno tells why, or is zero.
  // `owner` is looked at before each record, and delivery stops if a callback makes it null.
  Result receive(int socket, std::byte* staging, LaneOwner* const& owner);

 private:
  bool is_streaming() const { return missing_ != 0 && current_.size > kMaxRecord; }
  std::span<std::byte> destination(LaneOwner& owner);
  void on_landed(ucs::Bytes landed, LaneOwner& owner);
  bool parse(ucs::Bytes bytes, LaneOwner* const& owner);

  Header current_{};        // Of the record that is partly here, or itself partly here.
  size_t header_held_ = 0;  // In the second case.
  size_t missing_ = 0;      // In the first.
  std::vector<std::byte> partial_;
};

}  // namespace uct::tcp
