// Put, get and atomics: a fence orders them, a flush makes them visible, and none is lost or done twice.
#include "test/sim/side.h"

namespace sim {
namespace {

using enum ucp::Request::Style;

// Put and get take no generic datatype.
constexpr size_t kRmaLayouts = 2;

Pattern pattern_of(const Op& put) { return {put.number * 8 + 7}; }
size_t size_of(const Op& op) { return const_cast<Op&>(op).payload.bytes().size(); }
uint64_t address_of(ucs::Bytes place) { return reinterpret_cast<uintptr_t>(place.data()); }

}  // namespace

std::span<std::byte> Side::slot(size_t index) const {
  return area_.subspan(sizeof(uint64_t) + index * largest_, largest_);
}

uint64_t Side::counter() const { return ucs::load<uint64_t>(area_.data()); }

bool Side::has_key() {
  return key_ != nullptr || process_.call([&] {
    return ucp_ep_rkey_unpack(endpoint_, peer_->process_.packed_key.data(), &key_);
  }) == UCS_OK;
}

void Side::put() {
  if (!has_key()) return;
  const size_t index = below(kSlots);
  Op& op = prepare("a put", std::max<size_t>(any_size(), 1), kRmaLayouts);
  pattern_of(op).fill(op.payload.bytes());
  if (std::exchange(last_put_[index], &op) != nullptr) ucp_worker_fence(&process_.worker());
  process_.post(op, kSend, [&](auto& param) {
    return ucp_put_nbx(endpoint_, op.payload.data(), op.payload.count(), address_of(slot(index)), key_, &param);
  });
}

void Side::get() {
  if (!has_key()) return;
  const size_t index = below(kSlots + 1);
  const Op* put = index < kSlots ? last_put_[index] : nullptr;
  Op& op = prepare("a get", put != nullptr ? size_of(*put) : any_size(), kRmaLayouts);
  op.then = [this, put](Op& done) {
    expect_success(done);
    flush_failed_ = flush_failed_ || !done.succeeded();  // One of several pieces ends with a flush.
    if (!done.succeeded() || (put != nullptr && UCS_STATUS_IS_ERR(put->status))) return;
    require((put != nullptr ? pattern_of(*put) : pattern(0, 0)).matches(done.payload.bytes()), "a get has wrong bytes");
  };
  // The request of one in pieces may complete a little after its data has come.
  if (op.payload.data() == op.payload.bytes().data()) gets_.push_back(&op);
  if (put != nullptr) ucp_worker_fence(&process_.worker());
  process_.post(op, kSend, [&](auto& param) {
    return ucp_get_nbx(endpoint_, op.payload.data(), op.payload.count(),
                       address_of(slot(put != nullptr ? index : kSlots)), key_, &param);
  });
}

void Side::add() {
  if (!has_key()) return;
  const bool fetch = one_in(2);
  Op& op = prepare(fetch ? "a fetch" : "an addition", sizeof(uint64_t), 1);
  op.then = [this, fetch, earlier = additions_++](Op& done) {
    expect_success(done);
    if (done.posting && !done.succeeded()) --additions_;
    require(!fetch || !done.succeeded() || ucs::load<uint64_t>(done.payload.data()) == earlier,
            "an addition was lost, repeated or out of order");
  };
  process_.post(op, kSend, [&](auto& param) {
    const uint64_t one = 1;
    param.datatype = ucp_dt_make_contig(sizeof one);
    param.reply_buffer = op.payload.data();
    if (fetch) param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    return ucp_atomic_op_nbx(endpoint_, UCP_ATOMIC_OP_ADD, &one, 1, address_of(area_), key_, &param);
  });
}

void Side::check_accesses(const Promise& promise) const {
  for (size_t index = 0; index < kSlots; ++index) {
    const Op* put = promise.puts[index];
    if (put == nullptr || put != last_put_[index] || !put->succeeded()) continue;
    require(pattern_of(*put).matches(slot(index).first(size_of(*put))), "put {} is flushed, and not there",
            put->number);
  }
  // A get's callback may itself be what flushes, and the requests of a failed endpoint end in their own time.
  for (const Op* get : promise.gets) require(get->is_over() || get->posting || !promise.sound, "a flush passed a get");
  require(counter() >= promise.additions, "an addition is flushed, and not there");
}

}  // namespace sim
