// The project's flat hash map, for integer keys that may differ only in their high bits.
#pragma once

#include <tsl/robin_map.h>

#include <cstdint>

namespace ucs {

struct SpreadBits {
  size_t operator()(uint64_t key) const {
    const auto product = static_cast<unsigned __int128>(key) * 0x9e3779b97f4a7c15U;
    return static_cast<size_t>(product >> 64) ^ static_cast<size_t>(product);
  }
};

template <typename Value>
using HashMap = tsl::robin_map<uint64_t, Value, SpreadBits>;

}  // namespace ucs
