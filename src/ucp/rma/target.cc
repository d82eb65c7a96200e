#include "ucp/rma/target.h"

#include "ucp/core/worker.h"
#include "ucp/rma/atomic.h"

namespace ucp {
namespace {

std::span<std::byte> memory_of(wire::Range range) {
  return {reinterpret_cast<std::byte*>(range.address), range.length};
}

// Calls `access` with the memory if the origin may have it, and returns its status or the refusal.
template <typename Access>
ucs_status_t within(Endpoint& origin, uint64_t token, wire::Range range, uint64_t rights, Access access) {
  const RegionGate::Entry entry(origin.worker().regions(), token);
  const ucs_status_t status = entry.check(token, range.address, range.length, rights);
  if (status != UCS_OK) [[unlikely]]
    return status;
  return access(memory_of(range));
}

// Sends what the lane will take of a get's bytes, or the refusal. The region may go between two calls.
bool send_gotten(Endpoint& origin, uct::Lane& lane, uint64_t token, wire::Range& range) {
  const wire::Status status = within(origin, token, range, Extent::kRead, [&](ucs::Bytes memory) {
    const size_t sent = send_bulk(lane, wire::kGotten, memory);
    range = {range.address + sent, range.length - sent};
    return UCS_OK;
  });
  return status == UCS_OK ? range.length == 0 : lane.send(wire::kAnswer, 0, ucs::bytes_of(status));
}

class GetReply final : public Operation {
 public:
  GetReply(Endpoint& origin, uint64_t token, wire::Range range) : Operation(origin), token_(token), range_(range) {}

  ucs_status_t advance(uct::Lane& lane) override {
    return send_gotten(endpoint(), lane, token_, range_) ? UCS_OK : UCS_ERR_NO_RESOURCE;
  }

 private:
  uint64_t token_;
  wire::Range range_;
};

}  // namespace

ucs_status_t store_put(Endpoint& origin, uint64_t token, ucs::Bytes payload) {
  const auto address = wire::take<uint64_t>(payload);
  return within(origin, token, {address, payload.size()}, Extent::kWrite, [&](auto memory) {
    ucs::copy(memory.data(), payload);
    return UCS_OK;
  });
}

void begin_long_put(Endpoint& origin, uint64_t token, wire::Range range) {
  auto& put = origin.rma().arriving;
  wire::expect(put.rest.length == 0 && range.length != 0);
  put = {token, range};
}

// Each piece is checked together with all that is to follow, so a put that is out of bounds stores nothing.
void continue_long_put(Endpoint& origin, ucs::Bytes data) {
  auto& put = origin.rma().arriving;
  wire::expect(!data.empty() && data.size() <= put.rest.length);
  const wire::Range range = put.rest;
  put.rest = {range.address + data.size(), range.length - data.size()};
  if (put.rest.length == 0) ++origin.rma().unanswered_taken;
  if (put.refused) return;
  const ucs_status_t status = within(origin, put.token, range, Extent::kWrite, [&](auto memory) {
    if (data.data() != memory.data()) ucs::copy(memory.data(), data);
    return UCS_OK;
  });
  put.refused = status != UCS_OK;
  if (put.refused) origin.outbox().reply(wire::kFault, 0, status);
}

std::span<std::byte> open_long_put(Endpoint& origin) {
  const auto& [token, rest, refused] = origin.rma().arriving;
  if (refused || rest.length == 0) return {};
  RegionGate& gate = origin.worker().regions();
  if (gate.enter(token).check(token, rest.address, rest.length, Extent::kWrite) == UCS_OK) return memory_of(rest);
  gate.leave();
  return {};
}

void serve_express(Endpoint& origin, uct::RingReader& ring) {
  std::optional<RegionGate::Entry> entry;
  const auto allowed = [&](uint64_t token, wire::Range range, uint64_t rights) __attribute__((always_inline)) {
    if (!entry) entry.emplace(origin.worker().regions(), token);
    return entry->check(token, range.address, range.length, rights) == UCS_OK;
  };
  ring.take_short(
      wire::kPut, [&](uint64_t token, ucs::Bytes payload) __attribute__((always_inline)) {
        uint64_t address = 0;
        if (!ucs::take(payload, address) || !allowed(token, {address, payload.size()}, Extent::kWrite)) return false;
        ucs::copy_short(reinterpret_cast<void*>(address), payload);
        ++origin.rma().unanswered_taken;
        return true;
      });
  ring.take_short(
      wire::kGet, [&](uint64_t token, ucs::Bytes payload) __attribute__((always_inline)) {
        wire::Range range{};
        if (!ucs::take(payload, range) || range.length == 0 || !allowed(token, range, Extent::kRead)) return false;
        const ucs::Bytes bytes = memory_of(range);
        uct::Lane* lane = origin.outbox().lane_for_reply();
        return origin.outbox().reply_express(wire::kData, wire::kGotten, bytes) ||
               (lane != nullptr && bytes.size() < uct::Ring::kLongRecord &&
                lane->send(wire::kData, wire::kGotten, bytes));
      });
}

void serve_put_from(Endpoint& origin, uint64_t token, const wire::FarRange& far) {
  const ucs_status_t status = within(origin, token, far.range, Extent::kWrite,
                                     [&](auto memory) { return origin.lane()->read(memory, far.source); });
  origin.outbox().reply(wire::kAnswer, 0, status);
}

void serve_get(Endpoint& origin, uint64_t token, wire::Range range) {
  wire::expect(range.length != 0);
  uct::Lane* lane = origin.outbox().lane_for_reply();
  if (lane != nullptr && send_gotten(origin, *lane, token, range)) return;
  origin.outbox().queue_reply(Task::make<GetReply>(origin, token, range));
}

void serve_atomic(Endpoint& origin, uint64_t token, const wire::Atomic& atomic) {
  wire::expect(well_formed(atomic));
  uint64_t before = 0;
  const ucs_status_t status =
      within(origin, token, {atomic.address, atomic.size}, rights_for(atomic), [&](auto memory) {
        before = perform(atomic, memory.data());
        return UCS_OK;
      });
  if (atomic.fetch != 0) return origin.outbox().reply(wire::kAnswer, before, status);
  ++origin.rma().unanswered_taken;
  if (status != UCS_OK) origin.outbox().reply(wire::kFault, 0, status);
}

}  // namespace ucp
