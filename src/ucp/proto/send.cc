#include "ucp/proto/send.h"

#include "ucp/core/worker.h"
#include "ucs/log/log.h"

namespace ucp {
namespace {

ucs_status_t pack_failure() {
  return ucs::fail(UCS_ERR_INVALID_PARAM,
                   "a generic datatype's pack gave no bytes, though its packed_size promised more");
}

// The header's copy follows the object.
class Send final : public Operation {
 public:
  Send(Endpoint& endpoint, const Envelope& envelope, UserData data) : Operation(endpoint), envelope_(envelope) {
    body_.open(data, Buffer::Use::kPack);
    ucs::copy(reinterpret_cast<std::byte*>(this + 1), envelope.header);
    envelope_.header = ucs::bytes_at(this + 1, envelope.header.size());
  }

  ~Send() override {
    if (id_ == 0) return;
    endpoint().worker().offers().by_id.erase(id_);
    if (is_flushed()) --endpoint().offers_to_flush;
    if (holds_line_) endpoint().outbox().end_hold();
    endpoint().on_exchange_over();
  }

  // Null unless it is this endpoint's, and has made an offer.
  static Send* find(Endpoint& endpoint, uint64_t id) {
    const auto& offers = endpoint.worker().offers().by_id;
    const auto found = offers.find(id);
    auto* send = found != offers.end() ? static_cast<Send*>(found->second) : nullptr;
    return send != nullptr && &send->endpoint() == &endpoint ? send : nullptr;
  }

  bool all_or_nothing() const override { return !envelope_.synchronous && choose() == Protocol::kWhole; }

  ucs_status_t advance(uct::Lane& lane) override {
    if (stage_ == Stage::kOvertaken) {
      return lane.send(wire::kAbandon, wire::kPulled, ucs::bytes_of(wire::Status{UCS_ERR_CANCELED}))
                 ? UCS_OK
                 : UCS_ERR_NO_RESOURCE;
    }
    if (stage_ == Stage::kSlicing) return send_slices(lane);
    if (stage_ != Stage::kNew) return send_data(lane);
    Outbox& outbox = endpoint().outbox();
    if (envelope_.kind == wire::kAm && (outbox.pressure() & wire::kHoldAms) != 0) return UCS_ERR_BUSY;
    const Protocol protocol = choose();
    if (protocol == Protocol::kRendezvous && cancelled_) return UCS_ERR_CANCELED;
    if (protocol != Protocol::kRendezvous && !outbox.spend_on_eager(body_.size())) return UCS_ERR_BUSY;
    if (protocol == Protocol::kSlices) return send_slices(lane);
    return protocol == Protocol::kWhole ? send_whole(lane) : send_offer(lane, protocol == Protocol::kPush);
  }

  // Only a tagged rendezvous can wait for ever with the user's buffer, so only that is taken back.
  void cancel() override {
    if (envelope_.kind != wire::kTag || std::exchange(cancelled_, true)) return;
    if (stage_ == Stage::kOffered && body_.left() != 0) endpoint().outbox().reply(wire::kRetract, id_);
  }

  void pull(uint64_t offset) {
    wire::expect(stage_ == Stage::kOffered && offset < body_.left() && offset <= body_.window().size());
    body_.skip(offset);
    stage_ = Stage::kPulled;
    endpoint().outbox().queue_reply(*this);
  }

  void on_done(ucs_status_t status) {
    if (stage_ == Stage::kOffered) return finish(status);
    // The receiver tired of waiting and read the rest. It must still be told where the data stops.
    wire::expect(stage_ == Stage::kPulled && status == UCS_OK);
    stage_ = Stage::kOvertaken;
  }

  void finish(ucs_status_t status) override { Task::finish(stage_ == Stage::kOvertaken ? UCS_OK : status); }

 private:
  enum class Stage : uint8_t { kNew, kSlicing, kPushing, kOffered, kPulled, kOvertaken };

  size_t prefix() const { return envelope_.synchronous ? sizeof id_ : envelope_.header.size(); }

  bool is_flushed() const { return envelope_.kind == wire::kStream || holds_line_; }

  Protocol choose() const {
    Outbox& outbox = endpoint().outbox();
    const bool throttled = envelope_.kind != wire::kAm && (outbox.pressure() & wire::kOfferOnly) != 0;
    const Demand demand =
        envelope_.kind == wire::kStream && body_.is_contiguous() ? Demand::kAnyOrSlices : envelope_.demand;
    const Protocol protocol =
        outbox.protocols().for_message(body_.size(), prefix(), throttled ? Demand::kRendezvous : demand);
    return protocol == Protocol::kPush && envelope_.synchronous ? Protocol::kRendezvous : protocol;
  }

  ucs_status_t send_whole(uct::Lane& lane) {
    const size_t size = prefix() + body_.size();
    uct::RingWriter& ring = endpoint().outbox().express();
    std::byte* const express = size < uct::Ring::kLongRecord ? ring.express_payload(size) : nullptr;
    std::byte* const record = express != nullptr ? express : lane.reserve(size);
    if (record == nullptr) return UCS_ERR_NO_RESOURCE;
    std::byte* body = envelope_.synchronous ? record + sizeof id_ : record;
    while (body_.left() != 0) {
      if (body_.pack({body + body_.done(), body_.left()}) == 0) return pack_failure();
    }
    endpoint().outbox().count_sent(envelope_.header.size() + body_.size());
    if (envelope_.synchronous) {
      open_offer();
      ucs::store(record, id_);
    } else {
      ucs::copy(body + body_.size(), envelope_.header);
    }
    const wire::Kind kind = envelope_.synchronous ? wire::kTagSync : envelope_.kind;
    express != nullptr ? ring.express_commit(record, kind, envelope_.word, size)
                       : lane.commit(kind, envelope_.word, size);
    return envelope_.synchronous ? UCS_INPROGRESS : UCS_OK;
  }

  ucs_status_t send_slices(uct::Lane& lane) {
    stage_ = Stage::kSlicing;
    while (body_.left() != 0) {
      const auto slice = body_.window().first(std::min(body_.left(), lane.traits().max_record));
      if (!lane.send(wire::kStream, body_.done(), slice)) return UCS_ERR_NO_RESOURCE;
      body_.skip(slice.size());
    }
    endpoint().outbox().count_sent(body_.size());
    return UCS_OK;
  }

  ucs_status_t send_offer(uct::Lane& lane, bool push) {
    wire::Offer offer{body_.size(), 0, 0, body_.is_generic() ? wire::Offer::kPieces : uint32_t{0}};
    holds_line_ = push && envelope_.kind == wire::kAm &&
                  body_.size() > std::min(wire::kLongestPushedAm, endpoint().worker().settings().max_unexpected);
    if (holds_line_) offer.flags |= wire::Offer::kEager;
    if (push && !holds_line_) offer.flags |= wire::Offer::kPush;
    const bool body_follows = (offer.flags & wire::Offer::kPush) != 0;
    const wire::Kind kind = wire::offer_for(envelope_.kind);
    if (body_follows && envelope_.header.empty()) {
      if (!lane.send_ahead(kind, envelope_.word, ucs::bytes_of(offer))) return UCS_ERR_NO_RESOURCE;
    } else {
      const size_t size = sizeof offer + envelope_.header.size();
      std::byte* record = lane.reserve(size);
      if (record == nullptr) return UCS_ERR_NO_RESOURCE;
      if (!body_follows) {
        show_body(lane, offer);
        open_offer();
        offer.id = id_;
      }
      ucs::store(record, offer);
      ucs::copy(record + sizeof offer, envelope_.header);
      lane.commit(kind, envelope_.word, size);
    }
    if (body_follows) stage_ = Stage::kPushing;
    endpoint().outbox().count_sent(envelope_.header.size() + body_.size());
    return stage_ == Stage::kPushing ? send_data(lane) : UCS_INPROGRESS;
  }

  // Lets the receiver take the body by itself, if the lane has a way.
  void show_body(uct::Lane& lane, wire::Offer& offer) {
    const ucs::Bytes window = body_.window();
    if (window.empty() || window.size() != body_.size()) return;
    if (lane.traits().direct) {
      uct::MemoryKey key{};
      exposed_ = lane.expose(window, key);
      std::copy_n(key.begin(), offer.key.size(), offer.key.begin());
    }
    if (lane.traits().reads || exposed_) offer.address = reinterpret_cast<uintptr_t>(window.data());
  }

  void open_offer() {
    OpenOffers& offers = endpoint().worker().offers();
    offers.by_id.emplace(offers.last_id + 1, this);
    id_ = ++offers.last_id;
    stage_ = Stage::kOffered;
    if (is_flushed()) ++endpoint().offers_to_flush;
    if (holds_line_) endpoint().outbox().hold();
    endpoint().track_offer(*this);
  }

  ucs_status_t send_data(uct::Lane& lane) {
    const wire::Flow flow = stage_ == Stage::kPushing ? wire::kPushed : wire::kPulled;
    const uct::LaneTraits& traits = lane.traits();
    while (body_.left() != 0) {
      const size_t most = std::min(body_.left(), traits.max_record);
      if (const auto window = body_.window(); window.size() >= most) {
        const auto piece = window.first(std::min(window.size(), traits.max_bulk));
        if (!lane.send(wire::kData, flow, piece)) return UCS_ERR_NO_RESOURCE;
        body_.skip(piece.size());
        continue;
      }
      std::byte* record = lane.reserve(std::max(most, sizeof(wire::Status)));
      if (record == nullptr) return UCS_ERR_NO_RESOURCE;
      const size_t packed = body_.pack({record, most});
      if (packed == 0) {
        ucs::store(record, wire::Status{UCS_ERR_INVALID_PARAM});
        lane.commit(wire::kAbandon, flow, sizeof(wire::Status));
        return pack_failure();
      }
      lane.commit(wire::kData, flow, packed);
    }
    return UCS_OK;
  }

  Envelope envelope_;
  Buffer body_;
  ucs::Lease exposed_;
  uint64_t id_ = 0;
  Stage stage_ = Stage::kNew;
  bool cancelled_ = false;
  bool holds_line_ = false;
};

}  // namespace

Operation& make_send(Endpoint& endpoint, const Envelope& envelope, UserData data) {
  endpoint.outbox().heed_hints();  // Not later, so that all_or_nothing() and the advance() after it agree.
  return Task::make_with_extra<Send>(envelope.header.size(), endpoint, envelope, data);
}

void on_pull(Endpoint& endpoint, uint64_t id, uint64_t offset) {
  Send* send = Send::find(endpoint, id);
  wire::expect(send != nullptr);
  send->pull(offset);
}

void on_done(Endpoint& endpoint, uint64_t id, ucs_status_t status) {
  Send* send = Send::find(endpoint, id);
  // A pulled send may have finished while this was on its way.
  const OpenOffers& offers = endpoint.worker().offers();
  wire::expect(send != nullptr || (id != 0 && id <= offers.last_id && !offers.by_id.contains(id)));
  if (send != nullptr) send->on_done(status);
}

}  // namespace ucp
