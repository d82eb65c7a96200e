// What the data path counts. Only the worker writes these, and the Monitor peeks at them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ucp {

struct Tally {
  [[gnu::always_inline]] void add(size_t size) { add(1, size); }
  [[gnu::always_inline]] void add(size_t how_many, size_t size) {
    count += how_many;
    asm("");  // Or the two additions become one of vectors, which takes five instructions.
    bytes += size;
  }

  uint64_t count = 0;
  uint64_t bytes = 0;
};

}  // namespace ucp
