// Cuts a socket's bytes into records. Reads go to a buffer that all lanes share, so a lane keeps memory
// of its own only while a record is partly here. Long bulk records are read straight to where they belong.
#pragma once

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
  RecordReader reader_{kMaxRecord, kMaxBulk};
};

}  // namespace uct::tcp
