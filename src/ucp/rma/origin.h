// Put, get and atomics at the side that starts them.
//
// Each try_ function does or sends the operation now if nothing is in its way, and otherwise does nothing.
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

  // Whether it may be made now, in mapped memory. The first looks only for the usual reason, and makes no call.
  [[gnu::always_inline]] bool plainly_open(size_t size, uint64_t rights) const {
    return key.allows_in_place(address, size, rights) && endpoint.rma().is_idle();
  }
  bool open_in_place(size_t size, uint64_t rights) const {
    if (!key.mapped() || key.check(address, size, rights) != UCS_OK || endpoint.status() != UCS_OK) return false;
    RmaOrder& order = endpoint.rma();
    return !order.any_mapped_waiting() && !order.fenced(endpoint.worker().fences(), RmaOrder::Path::kBypass);
  }

  std::byte* place() const { return key.local(address); }

  // The lane, if a record for it may go out now.
  [[gnu::always_inline]] uct::Lane* free_lane(size_t size, uint64_t rights,
                                              RmaOrder::Path path = RmaOrder::Path::kRecords) const {
    const bool clear = !key.mapped() && key.extent().check(address, size, rights) == UCS_OK &&
                       !endpoint.rma().fenced(endpoint.worker().fences(), path);
    return clear ? endpoint.outbox().free_lane() : nullptr;
  }

  // Whether the lane should reach it without the target's processor.
  bool is_direct() const {
    const uct::LaneTraits* lane = key.registered() ? endpoint.traits() : nullptr;
    return lane != nullptr && lane->direct;
  }
};

// What is left to do of a put, which reads `Local`, or of a get, which fills it.
template <typename Local>
class Transfer : public Question {
 protected:
  Transfer(Endpoint& endpoint, const Target& target, Local local)
      : Question(endpoint), token_(target.key.token()), address_(target.address), local_(local) {}

  wire::Range range() const { return {address_, local_.size()}; }
  void skip(size_t size) {
    address_ += size;
    local_ = local_.subspan(size);
  }

  uint64_t token_;
  uint64_t address_;
  Local local_;
};

using Writing = Transfer<ucs::Bytes>;

// A get, as far as the target sends its bytes.
class Reading : public Transfer<std::span<std::byte>> {
 public:
  void on_answer(ucs_status_t status, uint64_t value) final {
    wire::expect(status != UCS_OK);
    Question::on_answer(status, value);
  }
  std::span<std::byte> landing() final { return local_; }
  void on_data(ucs::Bytes data) override {
    if (land(data)) Question::on_answer(UCS_OK, 0);
  }

 protected:
  using Transfer::Transfer;

  ucs_status_t ask_for_bytes(uct::Lane& lane) { return ask(lane, wire::kGet, token_, ucs::bytes_of(range())); }
  // True if they were the last.
  [[gnu::always_inline]] bool land(ucs::Bytes data) {
    wire::expect(data.size() <= local_.size());
    if (data.data() != local_.data()) ucs::copy(local_.data(), data);
    skip(data.size());
    return local_.empty();
  }
};

// For a short put to memory that is not mapped. Makes no call.
[[gnu::always_inline]] inline bool try_put_express(const Target& to, ucs::Bytes data) {
  const auto fill = [&](std::byte * payload) __attribute__((always_inline)) {
    ucs::store(payload, to.address);
    ucs::copy_short(payload + sizeof to.address, data);
  };
  RmaOrder& order = to.endpoint.rma();
  if (to.key.mapped() || data.size() > ucs::kShortCopy - sizeof to.address ||
      to.key.extent().check(to.address, data.size(), Extent::kWrite) != UCS_OK ||
      order.fenced(to.endpoint.worker().fences(), RmaOrder::Path::kRecords) ||
      !to.endpoint.outbox().send_express(wire::kPut, to.key.token(), sizeof to.address + data.size(), fill)) {
    return false;
  }
  order.issue();
  ++order.unanswered_sent;
  return true;
}

// Sends what one record holds of a put, and returns how much that was. With a key, the lane writes it directly if it
// can.
struct PutPiece {
  size_t size;
  bool by_record;
};
PutPiece send_put(Endpoint& origin, uct::Lane& lane, uint64_t token, uint64_t address, ucs::Bytes data,
                  const uct::MemoryKey* key = nullptr);

bool try_put(const Target& to, ucs::Bytes data);
bool try_get(const Target& from, std::span<std::byte> into);
// The atomic is well formed.
bool try_atomic(const Target& to, const wire::Atomic& atomic, void* result);

// Sends a get of memory that is not mapped, if that can be done the express way. The result is under way.
Task* try_get_express(const Target& from, std::span<std::byte> into);

bool can_await_fetched(Endpoint& endpoint);
Task& await_fetched(Endpoint& endpoint, uint64_t token, const wire::Atomic& atomic, void* result);
// Sends an atomic that fetches, if the lane takes it at once. The record leaves first, so that the bookkeeping overlaps
// the round trip.
[[gnu::always_inline]] inline Task* try_fetch_now(const Target& from, const wire::Atomic& atomic, void* result) {
  uct::Lane* lane = from.free_lane(atomic.size, rights_for(atomic));
  const bool sent = lane != nullptr && can_await_fetched(from.endpoint) &&
                    lane->send(wire::kAtomic, from.key.token(), ucs::bytes_of(atomic));
  return sent ? &await_fetched(from.endpoint, from.key.token(), atomic, result) : nullptr;
}

Operation& make_put(const Target& to, ucs::Bytes data);
Operation& make_get(const Target& from, std::span<std::byte> into);
Operation& make_atomic(const Target& to, const wire::Atomic& atomic, void* result);

// Finishes when the operations before it no longer need their buffers.
Operation& make_marker(Endpoint& endpoint);

}  // namespace ucp
