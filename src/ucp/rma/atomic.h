// Atomic operations, done by the processor wherever they are done, so that all paths to a word agree.
#pragma once

#include <atomic>

#include "ucp/proto/wire.h"
#include "ucp/rma/region.h"

namespace ucp {

inline bool well_formed(const wire::Atomic& atomic) {
  return atomic.opcode < UCP_ATOMIC_OP_LAST && (atomic.size == 4 || atomic.size == 8) &&
         (atomic.address & (atomic.size - 1U)) == 0;
}

inline uint64_t rights_for(const wire::Atomic& atomic) {
  return Extent::kWrite | (atomic.fetch != 0 ? Extent::kRead : 0);
}

template <typename Word>
[[gnu::always_inline]] inline Word perform_on(Word& target, const wire::Atomic& atomic) {
  const std::atomic_ref word(target);
  auto operand = static_cast<Word>(atomic.operand);
  if (atomic.opcode == UCP_ATOMIC_OP_ADD) [[likely]]
    return word.fetch_add(operand);
  switch (atomic.opcode) {
    case UCP_ATOMIC_OP_SWAP:
      return word.exchange(operand);
    case UCP_ATOMIC_OP_AND:
      return word.fetch_and(operand);
    case UCP_ATOMIC_OP_OR:
      return word.fetch_or(operand);
    case UCP_ATOMIC_OP_XOR:
      return word.fetch_xor(operand);
    default:
      word.compare_exchange_strong(operand, static_cast<Word>(atomic.replacement));
      return operand;
  }
}

// Returns the value that was there.
[[gnu::always_inline]] inline uint64_t perform(const wire::Atomic& atomic, void* target) {
  return atomic.size == 8 ? perform_on(*static_cast<uint64_t*>(target), atomic)
                          : perform_on(*static_cast<uint32_t*>(target), atomic);
}

inline uint64_t load_word(const void* from, size_t size) {
  return size == 8 ? ucs::load<uint64_t>(from) : ucs::load<uint32_t>(from);
}

inline void store_word(void* to, uint64_t value, size_t size) {
  size == 8 ? ucs::store(to, value) : ucs::store(to, static_cast<uint32_t>(value));
}

[[gnu::always_inline]] inline void perform(const wire::Atomic& atomic, void* target, void* result) {
  const uint64_t before = perform(atomic, target);
  if (atomic.fetch != 0) store_word(result, before, atomic.size);
}

}  // namespace ucp
