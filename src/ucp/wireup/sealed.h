// The frame around a worker address or a packed key. Users pass these around with no length, so the
// frame lets a reader find the end, and refuse damage, without reading past what was sent.
#pragma once

#include <array>
#include <vector>

#include "ucs/util/bytes.h"

namespace ucp {

struct BlobKind {
  std::array<char, 3> magic;
  uint8_t version;
  const char* noun;
};

// The body is shorter than 64 KiB.
std::vector<std::byte> seal(const BlobKind& kind, ucs::Bytes body);

// Returns the body, or throws an Error that says whether the blob is foreign, of another version or damaged.
ucs::Bytes unseal(const BlobKind& kind, const void* blob);

// Returns the start of these bytes, or throws if unseal() would read past their end.
const void* whole_blob(const BlobKind& kind, ucs::Bytes bytes);

}  // namespace ucp
