// Put, get and atomics at the side that starts them.
//
// Each try_ function does the whole operation now if nothing is in its way, and otherwise does nothing.
// The make_ function is then the way: it throws if the access is not allowed, and its operation goes
// to Endpoint::submit next.
#pragma once

#include "ucp/core/worker.h"
#include "ucp/rma/atomic.h"
#include "ucp/rma/key.h"

namespace ucp {

// Where an access goes.
struct Target {
  Endpoint& endpoint;
  const RemoteKey& key;
  uint64_t address;

  // Whether it may be made now, in mapped memory.
  bool open_in_place(size_t size, uint64_t rights) const {
    if (!key.mapped() || key.check(address, size, rights) != UCS_OK || endpoint.status() != UCS_OK) return false;
    RmaOrder& order = endpoint.rma();
    return order.mapped_waiting == 0 &&
           (order.all_confirmed() || !order.fenced(endpoint.worker().fences(), RmaOrder::Path::kMapped));
  }
};

bool try_put_record(const Target& to, ucs::Bytes data);
bool try_atomic_record(const Target& to, const wire::Atomic& atomic);

inline bool try_put(const Target& to, ucs::Bytes data) {
  if (!to.open_in_place(data.size(), Extent::kWrite)) return try_put_record(to, data);
  ucs::copy(to.key.local(to.address), data);
  return true;
}

inline bool try_get(const Target& from, std::span<std::byte> into) {
  if (!from.open_in_place(into.size(), Extent::kRead)) return false;
  ucs::copy(into.data(), {from.key.local(from.address), into.size()});
  return true;
}

// The atomic is well formed.
inline bool try_atomic(const Target& to, const wire::Atomic& atomic, void* result) {
  if (!to.open_in_place(atomic.size, rights_for(atomic))) return try_atomic_record(to, atomic);
  const uint64_t before = perform(atomic, to.key.local(to.address));
  if (atomic.fetch != 0) store_word(result, before, atomic.size);
  return true;
}

Operation& make_put(const Target& to, ucs::Bytes data);
Operation& make_get(const Target& from, std::span<std::byte> into);
Operation& make_atomic(const Target& to, const wire::Atomic& atomic, void* result);

// Finishes when the operations before it no longer need their buffers.
Operation& make_marker(Endpoint& endpoint);

}  // namespace ucp
