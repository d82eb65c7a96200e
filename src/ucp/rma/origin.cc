#include "ucp/rma/origin.h"

#include "ucp/rma/direct.h"

namespace ucp {
namespace {

using Path = RmaOrder::Path;

// What one exchange copies between the address spaces, so that a huge access does not shut out other peers.
constexpr size_t kFarSlice = size_t{16} << 20;

size_t longest_put(const uct::Lane& lane) { return lane.traits().max_record - sizeof(uint64_t); }

bool send_unanswered(Endpoint& origin, uct::Lane& lane, uint64_t token, const wire::Atomic& atomic) {
  if (!lane.send(wire::kAtomic, token, ucs::bytes_of(atomic))) return false;
  ++origin.rma().unanswered_sent;
  return true;
}

// Holds the line until everything before it is confirmed.
class Barrier final : public Question {
 public:
  explicit Barrier(Endpoint& endpoint) : Question(endpoint) {}

  ucs_status_t advance(uct::Lane& lane) override {
    if (endpoint().rma().direct_under_way()) return UCS_ERR_BUSY;
    if (!ucs::Link<Task>::is_linked() && endpoint().rma().confirmed_through(sequence())) return UCS_OK;
    return ask_and_hold(lane, wire::kFlush, 0, {});
  }
};

// An access to mapped memory that a fence has held back.
template <typename Access>
class InPlace final : public Operation {
 public:
  InPlace(Endpoint& endpoint, const Target& target, Access access)
      : Operation(endpoint), key_(target.key), address_(target.address), access_(access) {
    endpoint.rma().add_mapped_waiting();
  }
  ~InPlace() override { endpoint().rma().end_mapped_waiting(); }

  ucs_status_t advance(uct::Lane& /*lane*/) override {
    const ucs_status_t status = key_.check(address_, 0, 0);
    if (status == UCS_OK) access_(key_.local(address_));
    if (!observed()) note_refusal(endpoint().rma(), status);
    return status;
  }

 private:
  RemoteKey key_;
  uint64_t address_;
  Access access_;
};

// A large one may be read by the target, and holds the line meanwhile: if the kernel refuses that, the
// bytes must still arrive before any later message.
class Put final : public Writing {
 public:
  Put(Endpoint& endpoint, const Target& to, ucs::Bytes data) : Writing(endpoint, to, data) {}

  ucs_status_t advance(uct::Lane& lane) override {
    if (ucs::Link<Task>::is_linked()) return UCS_ERR_BUSY;
    if (announced_) return send_bytes(lane);
    const bool large = local_.size() >= endpoint().outbox().protocols().far_access_from();
    if (large && timed_bytes_ == 0) {
      by_records_ = endpoint().put_tuner().prefers_records();
      timed_bytes_ = local_.size();
      began_ = ucs::Clock::now();
    }
    if (large && !by_records_) {
      const wire::FarRange far{{address_, slice()}, reinterpret_cast<uintptr_t>(local_.data())};
      return ask_and_hold(lane, wire::kPutFrom, token_, ucs::bytes_of(far));
    }
    if (local_.size() <= longest_put(lane))
      return send_put(endpoint(), lane, token_, address_, local_).size != 0 ? UCS_OK : UCS_ERR_NO_RESOURCE;
    if (!lane.send_ahead(wire::kLongPut, token_, ucs::bytes_of(range()))) return UCS_ERR_NO_RESOURCE;
    announced_ = true;
    ++endpoint().rma().unanswered_sent;
    return send_bytes(lane);
  }

  void on_answer(ucs_status_t status, uint64_t value) override {
    if (status == UCS_OK) skip(slice());
    if (status == UCS_ERR_UNSUPPORTED) {
      endpoint().outbox().protocols().forgo_far_access();
    } else if (status != UCS_OK || local_.empty()) {
      if (status == UCS_OK) report_time();
      return Question::on_answer(status, value);
    }
    endpoint().outbox().pump();
  }

 private:
  ucs_status_t send_bytes(uct::Lane& lane) {
    skip(send_bulk(lane, wire::kStored, local_));
    if (!local_.empty()) return UCS_ERR_NO_RESOURCE;
    report_time();
    return UCS_OK;
  }
  void report_time() {
    if (timed_bytes_ != 0) endpoint().put_tuner().count(by_records_, timed_bytes_, began_);
  }
  size_t slice() const { return std::min(local_.size(), kFarSlice); }

  bool announced_ = false;
  bool by_records_ = false;
  size_t timed_bytes_ = 0;
  ucs::Clock::time_point began_;
};

// On one host, a large one is read from here unless records prove faster, as is any one whose target is not making
// progress.
class Get final : public Reading {
 public:
  Get(Endpoint& endpoint, const Target& from, std::span<std::byte> into)
      : Reading(endpoint, from, into),
        token_address_(from.key.token_address()),
        posted_at_(endpoint.worker().progress_calls()) {}

  ucs_status_t advance(uct::Lane& lane) override {
    const bool large = local_.size() >= endpoint().outbox().protocols().far_access_from();
    const bool away = endpoint().questions().target_is_away();
    if (!large && away && posted_at_ == endpoint().worker().progress_calls()) {
      // Only progress can show that the target is back, and a get that completed at once would ask for none.
      endpoint().outbox().pump_soon();
      return UCS_ERR_BUSY;
    }
    const bool timed = large && !away && !endpoint().worker().may_sleep();
    if (timed) {
      timed_bytes_ = local_.size();
      began_ = ucs::Clock::now();
    }
    if ((large || away) && !(timed && endpoint().questions().get_tuner().prefers_records()) && read_unaided(lane)) {
      report_time(false);
      return UCS_OK;
    }
    endpoint().worker().endpoints().note_asking(endpoint());
    return ask_for_bytes(lane);
  }

  // Tokens are not reused, so finding it in place before and after proves that the region was there
  // throughout. On any doubt the target is left to decide.
  bool read_unaided(uct::Lane& lane) override {
    Endpoint& origin = endpoint();
    // Within a worker, reading memory that has just been unmapped would be a fault.
    if (!lane.traits().reads || origin.key().peer == origin.worker().id().uid ||
        !origin.rma().confirmed_through(sequence() - 1))
      return false;
    const auto current = [&] {
      uint64_t token = 0;
      return lane.read(std::as_writable_bytes(std::span(&token, 1)), token_address_) == UCS_OK && token == token_;
    };
    if (!current() || lane.read(local_, address_) != UCS_OK || !current()) return false;
    origin.rma().confirm(sequence());
    return true;
  }

  void on_data(ucs::Bytes data) override {
    if (!land(data)) return;
    endpoint().rma().confirm(sequence());
    report_time(true);
    finish_as<Get>(UCS_OK);
  }

 private:
  void report_time(bool by_records) {
    if (timed_bytes_ != 0) endpoint().questions().get_tuner().count(by_records, timed_bytes_, began_);
  }

  size_t timed_bytes_ = 0;
  ucs::Clock::time_point began_;
  uint64_t token_address_;
  uint64_t posted_at_;
};

class Atomic final : public Question {
 public:
  Atomic(Endpoint& endpoint, uint64_t token, const wire::Atomic& atomic, void* result)
      : Question(endpoint), token_(token), atomic_(atomic), result_(result) {}

  ucs_status_t advance(uct::Lane& lane) override {
    if (atomic_.fetch != 0) return ask(lane, wire::kAtomic, token_, ucs::bytes_of(atomic_));
    return send_unanswered(endpoint(), lane, token_, atomic_) ? UCS_OK : UCS_ERR_NO_RESOURCE;
  }

  bool all_or_nothing() const override { return atomic_.fetch == 0; }

  void on_answer(ucs_status_t status, uint64_t value) override {
    if (status != UCS_OK) return Question::on_answer(status, value);
    store_word(result_, value, atomic_.size);
    endpoint().rma().confirm(sequence());
    finish_as<Atomic>(UCS_OK);
  }

 private:
  uint64_t token_;
  wire::Atomic atomic_;
  void* result_;
};

class Marker final : public Operation {
 public:
  explicit Marker(Endpoint& endpoint) : Operation(endpoint) {}
  ucs_status_t advance(uct::Lane& /*lane*/) override { return UCS_OK; }
};

// Checks the access, and puts a barrier in line if a fence calls for one.
void prepare(const Target& target, size_t size, uint64_t rights, bool direct) {
  target.key.require(target.address, size, rights);
  Endpoint& endpoint = target.endpoint;
  const Path path = target.key.mapped() || direct ? Path::kBypass : Path::kRecords;
  if (!endpoint.rma().fenced(endpoint.worker().fences(), path)) return;
  auto& barrier = Task::make<Barrier>(endpoint);
  if (!endpoint.rma().claim_barrier() || endpoint.submit(barrier) != UCS_INPROGRESS) barrier.destroy();
}

template <typename Access>
Operation& make_in_place(const Target& target, Access access) {
  return Task::make<InPlace<Access>>(target.endpoint, target, access);
}

}  // namespace

PutPiece send_put(Endpoint& origin, uct::Lane& lane, uint64_t token, uint64_t address, ucs::Bytes data,
                  const uct::MemoryKey* key) {
  data = data.first(std::min(data.size(), longest_put(lane)));
  const size_t size = sizeof address + data.size();
  std::byte* record = lane.reserve(size);
  if (record == nullptr) return {0, false};
  ucs::store(record, address);
  ucs::copy(record + sizeof address, data);
  if (key != nullptr && lane.commit_write(wire::kWrite, token, size, sizeof address, {address, *key})) {
    return {data.size(), false};
  }
  lane.commit(wire::kPut, token, size);
  ++origin.rma().unanswered_sent;
  return {data.size(), true};
}

bool try_put(const Target& to, ucs::Bytes data) {
  if (to.open_in_place(data.size(), Extent::kWrite)) {
    ucs::copy(to.place(), data);
    return true;
  }
  const bool direct = to.is_direct();
  uct::Lane* lane = to.free_lane(data.size(), Extent::kWrite, direct ? Path::kBypass : Path::kRecords);
  if (lane == nullptr || data.size() >= to.endpoint.outbox().protocols().far_access_from() ||
      data.size() > longest_put(*lane)) {
    return false;
  }
  const PutPiece sent =
      send_put(to.endpoint, *lane, to.key.token(), to.address, data, direct ? &to.key.registration() : nullptr);
  if (sent.by_record) to.endpoint.rma().issue();
  return sent.size != 0;
}

bool try_get(const Target& from, std::span<std::byte> into) {
  if (!from.open_in_place(into.size(), Extent::kRead)) return false;
  ucs::copy(into.data(), {from.place(), into.size()});
  return true;
}

Task* try_get_express(const Target& from, std::span<std::byte> into) {
  Endpoint& endpoint = from.endpoint;
  if (from.key.mapped() || into.empty() || endpoint.questions().target_is_away() ||
      into.size() >= endpoint.outbox().protocols().far_access_from() ||
      from.key.extent().check(from.address, into.size(), Extent::kRead) != UCS_OK ||
      endpoint.rma().fenced(endpoint.worker().fences(), Path::kRecords) ||
      !endpoint.worker().pool().has_spare(sizeof(Get))) {
    return nullptr;
  }
  const auto fill = [&](std::byte* payload) { ucs::store(payload, wire::Range{from.address, into.size()}); };
  if (!endpoint.outbox().send_express(wire::kGet, from.key.token(), sizeof(wire::Range), fill)) return nullptr;
  endpoint.rma().issue_get();
  Get& get = Task::make<Get>(endpoint, from, into);
  endpoint.questions().add(get);
  endpoint.worker().endpoints().note_asking(endpoint);
  return &get;
}

bool try_atomic(const Target& to, const wire::Atomic& atomic, void* result) {
  if (to.open_in_place(atomic.size, rights_for(atomic))) {
    perform(atomic, to.place(), result);
    return true;
  }
  uct::Lane* lane = atomic.fetch == 0 ? to.free_lane(atomic.size, rights_for(atomic)) : nullptr;
  if (lane == nullptr || !send_unanswered(to.endpoint, *lane, to.key.token(), atomic)) return false;
  to.endpoint.rma().issue();
  return true;
}

bool can_await_fetched(Endpoint& endpoint) { return endpoint.worker().pool().has_spare(sizeof(Atomic)); }

Task& await_fetched(Endpoint& endpoint, uint64_t token, const wire::Atomic& atomic, void* result) {
  endpoint.rma().issue();
  auto& fetch = Task::make<Atomic>(endpoint, token, atomic, result);
  endpoint.questions().add(fetch);
  return fetch;
}

Operation& make_put(const Target& to, ucs::Bytes data) {
  prepare(to, data.size(), Extent::kWrite, to.is_direct());
  if (to.is_direct()) return make_direct_put(to, data);
  if (to.key.mapped()) return make_in_place(to, [data](std::byte* place) { ucs::copy(place, data); });
  to.endpoint.rma().issue();
  return Task::make<Put>(to.endpoint, to, data);
}

Operation& make_get(const Target& from, std::span<std::byte> into) {
  prepare(from, into.size(), Extent::kRead, from.is_direct());
  if (from.is_direct()) return make_direct_get(from, into);
  if (from.key.mapped()) {
    return make_in_place(from, [into](const std::byte* place) { ucs::copy(into.data(), {place, into.size()}); });
  }
  from.endpoint.rma().issue_get();
  return Task::make<Get>(from.endpoint, from, into);
}

Operation& make_atomic(const Target& to, const wire::Atomic& atomic, void* result) {
  prepare(to, atomic.size, rights_for(atomic), /*direct=*/false);
  if (to.key.mapped()) {
    return make_in_place(to, [atomic, result](std::byte* place) { perform(atomic, place, result); });
  }
  to.endpoint.rma().issue();
  return Task::make<Atomic>(to.endpoint, to.key.token(), atomic, result);
}

Operation& make_marker(Endpoint& endpoint) { return Task::make<Marker>(endpoint); }

}  // namespace ucp
