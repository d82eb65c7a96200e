// libucp takes addresses and keys without their length, and reads as far as the 16-bit length inside them says.
#pragma once

#include <sluice/bytes.hpp>

#include <vector>

#include "sluice/core/failure.h"

namespace sluice::detail {

// A copy with zeros behind it, so that a short or false one is merely refused. It lasts until this thread's next.
inline const void* padded(Bytes blob, std::string_view noun) {
  constexpr size_t kLongest = UINT16_MAX;
  thread_local std::vector<std::byte> room(2 * kLongest);
  thread_local size_t used = 0;
  if (blob.empty() || blob.size() > kLongest) fail(UCS_ERR_INVALID_ADDR, "{} bytes are no {}", blob.size(), noun);
  std::memset(room.data(), 0, std::exchange(used, blob.size()));
  return std::memcpy(room.data(), blob.data(), blob.size());
}

// Memory::key() starts with this, and goes on with libucp's key.
struct KeyHead {
  uint64_t base, size;
};

}  // namespace sluice::detail
