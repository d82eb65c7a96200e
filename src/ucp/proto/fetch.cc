#include "ucp/proto/fetch.h"

#include "ucp/core/worker.h"

namespace ucp {
namespace {

// What one progress call reads of one message, so that a huge one does not shut out other peers.
constexpr size_t kSlice = size_t{16} << 20;

class Assembly final : public Fetch {
 public:
  Assembly(Endpoint& endpoint, MessagePtr filling) : Fetch(endpoint, *filling), message_(std::move(filling)) {}

  void finish(ucs_status_t status) override {
    Endpoint& from = endpoint();
    MessagePtr whole = std::move(message_);
    destroy();
    if (status != UCS_OK) return;  // Like a record that never came.
    whole->state = Message::State::kHere;
    deliver(from, std::move(whole));
  }

 private:
  MessagePtr message_;
};

}  // namespace

Fetch::Fetch(Endpoint& endpoint, Message& filling) : Fetch(endpoint, filling.offer, own_target_) {
  own_target_.open({filling.body().data(), filling.length()}, Buffer::Use::kUnpack);
  filling.offer.id = 0;
}

Fetch::~Fetch() {
  if (staging_) --endpoint().fetches().staged;
  if (staged_) endpoint().fetches().restart_one_unstaged();
  endpoint().on_exchange_over();
}

void Fetch::start() {
  if ((offer_.flags & wire::Offer::kPush) != 0) return endpoint().fetches().add_awaiting(wire::kPushed, *this);
  endpoint().fetches().add_reading(*this);
  endpoint().worker().defer(*this);
}

// Without a lane, it is about to be aborted.
void Fetch::run() {
  if (uct::Lane* lane = endpoint().lane()) endpoint().fail_if_throws([&] { bring(*lane); });
}

void Fetch::bring(uct::Lane& lane) {
  Outbox& outbox = endpoint().outbox();
  ucs_status_t status = stage();
  if (status == UCS_ERR_BUSY) {
    ucs::Link<Task>::unlink();
    return endpoint().fetches().add_unstaged(*this);
  }
  if (received_ == 0 && has_choice(lane)) {
    outbox.heed_hints();
    std::optional<bool> pulls = outbox.protocols().pulls(left(), lane.traits());
    // With traffic both ways, each side would be timing the other's choice, and neither is free to help with a read.
    if (!pulls && endpoint().has_offers() && endpoint().fetches().tuner().trusts_records()) pulls = true;
    timed_ = !pulls;
    by_records_ = pulls.value_or(endpoint().fetches().tuner().prefers_records());
    if (timed_) began_ = ucs::Clock::now();
    if (by_records_) endpoint().worker().endpoints().note_asking(endpoint());
  }
  if (status == UCS_OK) status = by_records_ ? UCS_ERR_UNSUPPORTED : read(lane);
  if (getting_ != 0) return;
  if (status == UCS_INPROGRESS) return endpoint().worker().defer(*this);
  if (status == UCS_ERR_UNSUPPORTED) {
    ucs::Link<Task>::unlink();
    endpoint().fetches().add_awaiting(wire::kPulled, *this);
    return outbox.reply(wire::kPull, offer_.id, static_cast<int64_t>(received_));
  }
  outbox.reply(wire::kDone, offer_.id, status);
  status == UCS_OK ? conclude() : finish(status);
}

// UCS_ERR_BUSY: the budget has no room for the copy.
ucs_status_t Fetch::stage() {
  staged_ = target_.is_generic() && (offer_.flags & wire::Offer::kPieces) == 0;
  if (!staged_ || staging_) return UCS_OK;
  MessageStore& store = endpoint().worker().messages();
  if (endpoint().fetches().staged != 0 && !store.has_room(offer_.length)) return UCS_ERR_BUSY;
  try {
    staging_ = store.make(endpoint(), wire::kTag, 0, offer_, {}, Message::State::kFilling);
  } catch (const std::bad_alloc&) {
    return ucs::report_exception("staging a message for a generic datatype");
  }
  ++endpoint().fetches().staged;
  return UCS_OK;
}

// Between reading and pulling. A worker that may sleep always reads, as does one that sent to itself.
bool Fetch::has_choice(const uct::Lane& lane) {
  const Worker& worker = endpoint().worker();
  return lane.traits().reads && offer_.address != 0 && left() > ucs::hints::kFloor && landing().size() == left() &&
         !worker.may_sleep() && endpoint().key().peer != worker.id().uid;
}

// The sender has its buffer back once it has sent the last record. If none is waiting after the read,
// that had not happened.
bool Fetch::read_unaided(uct::Lane& lane) {
  if (!by_records_ || lane.read(landing(), offer_.address + received_) != UCS_OK || !lane.drained()) return false;
  advance(left());
  timed_ = false;
  endpoint().outbox().reply(wire::kDone, offer_.id, UCS_OK);
  return true;
}

// UCS_ERR_UNSUPPORTED: the rest must be sent.
ucs_status_t Fetch::read(uct::Lane& lane) {
  for (const size_t stop = received_ + kSlice; left() != 0;) {
    if (received_ >= stop) return UCS_INPROGRESS;
    std::span<std::byte> to = landing();
    // Short iov entries are not worth a system call each.
    if (offer_.address == 0 || to.size() < std::min(left(), lane.traits().eager_limit)) return UCS_ERR_UNSUPPORTED;
    if (lane.traits().direct) return get(lane, to);
    to = to.first(std::min(to.size(), kSlice));
    const ucs_status_t status = lane.read(to, offer_.address + received_);
    if (status != UCS_OK) return status;
    advance(to.size());
  }
  return UCS_OK;
}

ucs_status_t Fetch::get(uct::Lane& lane, std::span<std::byte> to) {
  uct::MemoryKey key{};
  std::ranges::copy(offer_.key, key.begin());
  if (lane.get(to, {offer_.address + received_, key}, *this) != UCS_INPROGRESS) return UCS_ERR_UNSUPPORTED;
  getting_ = to.size();
  return UCS_INPROGRESS;
}

// After an error the rest is asked for, in case the endpoint outlives its lane.
void Fetch::on_complete(ucs_status_t status) {
  const size_t size = std::exchange(getting_, 0);
  status == UCS_OK ? advance(size) : void(offer_.address = 0);
  endpoint().worker().defer(*this);
}

std::span<std::byte> Fetch::landing() {
  if (staging_) return staging_->body().subspan(received_);
  const auto window = target_.window();
  return window.first(std::min(window.size(), left()));
}

void Fetch::advance(size_t size) {
  received_ += size;
  if (!staging_) target_.skip(size);
}

void Fetch::on_data(ucs::Bytes data) {
  wire::expect(data.size() <= left());
  const auto place = landing();
  if (data.size() <= place.size()) {
    if (data.data() != place.data()) ucs::copy(place.data(), data);
    advance(data.size());
  } else {
    received_ += data.size();
    if (unpack_status_ == UCS_OK) unpack_status_ = target_.unpack(data);
  }
  if (left() == 0) conclude();
}

void Fetch::on_abandoned(ucs_status_t status) {
  wire::expect(status != UCS_OK);
  finish(status);
}

void Fetch::conclude() {
  if (timed_) endpoint().fetches().tuner().count(by_records_, offer_.length, began_);
  finish(staging_ ? target_.unpack(staging_->body()) : unpack_status_);
}

void Fetch::conclude_unaided() {
  endpoint().fetches().tuner().give_up_records();
  conclude();
}

void Fetches::restart_one_unstaged() {
  if (unstaged_.empty()) return;
  Fetch& fetch = unstaged_.front();
  unstaged_.pop_front();
  fetch.start();
}

void Fetches::abort(ucs_status_t status) {
  for (auto* list : {&awaiting_[wire::kPulled], &unstaged_, &reading_, &awaiting_[wire::kPushed]}) {
    ucs::drain(*list, [status](Fetch& fetch) { fetch.finish(status); });
  }
}

ucs_status_t receive_message(Message& message, Request& request) {
  request.info.length = message.length();
  if (message.length() > request.buffer.left()) {
    message.acknowledge(UCS_OK);
    return UCS_ERR_MESSAGE_TRUNCATED;
  }
  if (message.state == Message::State::kHere) {
    message.acknowledge(UCS_OK);
    return request.buffer.unpack(message.body());
  }
  Endpoint* sender = message.sender();
  if (sender == nullptr) return UCS_ERR_CONNECTION_RESET;
  try {
    auto& fetch = Task::make<Fetch>(*sender, message.offer, request.buffer);
    fetch.report_to(request);
    fetch.start();
    return UCS_INPROGRESS;
  } catch (const std::bad_alloc&) {
    message.acknowledge(UCS_ERR_NO_MEMORY);
    return ucs::report_exception("receiving");
  }
}

void assemble(Endpoint& from, const Message& offered) {
  MessagePtr filling = from.worker().messages().make(from, offered.kind, offered.word, offered.offer, offered.header(),
                                                     Message::State::kFilling);
  Task::make<Assembly>(from, std::move(filling)).start();
}

void on_offer(Endpoint& from, wire::Kind kind, uint64_t word, ucs::Bytes payload) {
  const auto offer = wire::take<wire::Offer>(payload);
  const bool pushed = (offer.flags & wire::Offer::kPush) != 0;
  wire::expect(pushed ? offer.length != 0 && !from.fetches().awaits(wire::kPushed) : offer.id != 0);
  wire::expect(!pushed || kind != wire::kAm || offer.length <= wire::kLongestPushedAm);
  from.received().add(payload.size() + offer.length);
  MessagePtr message = from.worker().messages().make(from, kind, word, offer, payload, Message::State::kOffered);
  // No later message can come before the last fragment, so delivering only then keeps the order.
  pushed ? assemble(from, *message) : deliver(from, std::move(message));
}

void on_sync_message(Endpoint& from, uint64_t tag, ucs::Bytes payload) {
  const auto id = wire::take<uint64_t>(payload);
  from.received().add(payload.size());
  if (Request* receive = from.worker().tags().take_posted(tag)) {
    from.outbox().reply(wire::kDone, id, UCS_OK);
    return TagMatcher::fill(*receive, tag, payload);
  }
  MessagePtr message = from.worker().messages().copy_tagged(from, tag, payload);
  message->offer.id = id;
  deliver(from, std::move(message));
}

}  // namespace ucp
