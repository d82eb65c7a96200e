// Routes each record that an endpoint receives to the protocol that it belongs to.
#include "ucp/core/endpoint.h"
#include "ucp/core/worker.h"
#include "ucp/proto/send.h"
#include "ucp/rma/target.h"
#include "ucp/stream/stream.h"

namespace ucp {

void Endpoint::on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) {
  bool taken = false;
  if (kind == wire::kTag && payload.size() <= ucs::kShortCopy) [[likely]]
    worker_.tags().on_short([&](auto take) __attribute__((always_inline)) { taken = take(word, payload); });
  taken ? received_.add(payload.size()) : handle(kind, word, payload);
}

void Endpoint::on_express(uct::RingReader& ring) {
  worker_.tags().on_short([&](auto take) __attribute__((always_inline)) {
    Tally taken;
    ring.take_short(
        wire::kTag, [&](ucp_tag_t tag, ucs::Bytes body) __attribute__((always_inline)) {
          if (!take(tag, body)) return false;
          taken.add(body.size());
          return true;
        });
    received_.add(taken.count, taken.bytes);
  });
  if (ring.peek().kind() != 0) take_others_express(ring);
}

[[gnu::always_inline]] inline void Endpoint::pass_on(uct::Kind kind, uint64_t word, ucs::Bytes payload) {
  if (kind == wire::kAm) {
    received_.add(payload.size());
    worker_.active_messages().on_whole(*this, word, payload);
  } else if (kind == wire::kTag) {
    received_.add(payload.size());
    worker_.tags().on_whole(*this, word, payload);
  } else if (kind == wire::kData && word == wire::kGotten) {
    questions_.on_data(payload);
  } else {
    dispatch(kind, word, payload);
  }
}

// Zero stands for any kind.
template <uct::Kind kKind>
[[gnu::noinline]] void Endpoint::pass_on_run(uct::RingReader& ring) {
  ring.take_any<kKind>([&](uct::Kind kind, uint64_t word, ucs::Bytes payload) __attribute__((always_inline)) {
    if (!lane_) return false;  // A callback has closed it.
    pass_on(kind, word, payload);
    return true;
  });
}

[[gnu::noinline]] void Endpoint::take_others_express(uct::RingReader& ring) noexcept {
  try {
    const uct::Kind first = ring.peek().kind();
    if (first == wire::kAm) pass_on_run<wire::kAm>(ring);
    if (first == wire::kTag) pass_on_run<wire::kTag>(ring);
    if (first == wire::kPut || first == wire::kGet) serve_express(*this, ring);
    if (ring.peek().kind() != 0) pass_on_run<0>(ring);
  } catch (...) {
    fail_on_exception();
  }
}

[[gnu::noinline]] void Endpoint::handle(uct::Kind kind, uint64_t word, ucs::Bytes payload) noexcept {
  try {
    pass_on(kind, word, payload);
  } catch (...) {
    fail_on_exception();
  }
}

[[gnu::cold]] void Endpoint::fail_on_exception() noexcept {
  // A lane that drains may still be delivering, and nothing may follow a record that was lost.
  if (discards_ != 0 && status_ != UCS_OK) worker_.discards().cancel_all(this);
  try {
    throw;
  } catch (const ucs::Error& error) {
    fail(error.status(), error.what());
  } catch (...) {
    fail(ucs::report_exception("working for an endpoint"), "its work could not be done");
  }
}

[[gnu::noinline]] void Endpoint::dispatch(uct::Kind kind, uint64_t word, ucs::Bytes payload) {
  switch (kind) {
    case wire::kStream:
      received_.add(word == 0 ? 1 : 0, payload.size());
      return feed_stream().on_whole(*this, payload);
    case wire::kTagSync:
      return on_sync_message(*this, word, payload);
    case wire::kTagOffer:
    case wire::kAmOffer:
    case wire::kStreamOffer:
      return on_offer(*this, wire::message_for(static_cast<wire::Kind>(kind)), word, payload);
    case wire::kData:
      return word == wire::kStored ? continue_long_put(*this, payload) : fetches_.on_data(word, payload);
    case wire::kAbandon:
      return fetches_.on_abandoned(word, wire::take_status(payload));
    case wire::kPull:
      return on_pull(*this, word, wire::take<uint64_t>(payload));
    case wire::kDone:
      return on_done(*this, word, wire::take_status(payload));
    case wire::kRetract:
      return worker_.tags().on_retracted(*this, word);
    case wire::kThrottle:
      return outbox_.set_pressure(static_cast<uint8_t>(word));
    case wire::kClosed:
      return on_peer_closed(word, wire::take<int64_t>(payload) != 0);
    case wire::kPut:
      ++rma_.unanswered_taken;
      if (const ucs_status_t status = store_put(*this, word, payload); status != UCS_OK)
        outbox_.reply(wire::kFault, 0, status);
      return;
    case wire::kLongPut:
      return begin_long_put(*this, word, wire::take<wire::Range>(payload));
    case wire::kPutFrom:
      return serve_put_from(*this, word, wire::take<wire::FarRange>(payload));
    case wire::kGet:
      return serve_get(*this, word, wire::take<wire::Range>(payload));
    case wire::kAtomic:
      return serve_atomic(*this, word, wire::take<wire::Atomic>(payload));
    case wire::kFlush:
      return outbox_.reply(wire::kAnswer, 0, UCS_OK);
    case wire::kAnswer:
      return questions_.on_answer(wire::take_status(payload), word);
    case wire::kFault:
      return note_refusal(rma_, wire::take_status(payload));
    case wire::kAddress:
      return on_address(payload);
    default:
      wire::reject();
  }
}

std::span<std::byte> Endpoint::landing(uint64_t word) {
  if (word == wire::kStored) return open_long_put(*this);
  return word == wire::kGotten ? questions_.landing() : fetches_.landing(word);
}

void Endpoint::end_landing() { worker_.regions().leave(); }

void deliver(Endpoint& from, MessagePtr message) {
  switch (message->kind) {
    case wire::kTag:
      return from.worker().tags().on_message(std::move(message));
    case wire::kAm:
      return from.worker().active_messages().on_message(from, std::move(message));
    default:
      return from.feed_stream().on_message(std::move(message));
  }
}

}  // namespace ucp
