#include "ucp/proto/message.h"

#include <unistd.h>

#include <bit>

#include "ucp/core/worker.h"
#include "ucs/log/log.h"

namespace ucp {

void Message::Deleter::operator()(Message* message) const { message->store_->release(*message); }

Worker& Message::worker() const { return store_->worker_; }

Endpoint* Message::sender() const {
  Endpoint* endpoint = worker().endpoints().find(sender_id_);
  return endpoint != nullptr && endpoint->lane() != nullptr ? endpoint : nullptr;
}

void Message::acknowledge(ucs_status_t status) {
  if (offer.id == 0) return;
  if (Endpoint* endpoint = sender()) endpoint->outbox().reply(wire::kDone, offer.id, status);
  offer.id = 0;
}

MessageStore::MessageStore(Worker& worker, size_t budget, size_t am_alignment)
    : worker_(worker), budget_(budget), am_alignment_(std::max<size_t>(am_alignment, 1)) {
  if (!std::has_single_bit(am_alignment_) || am_alignment_ > (size_t{1} << 30)) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "am_alignment {} is not a power of two up to 1 GiB", am_alignment);
  }
}

[[gnu::always_inline]] inline MessagePtr MessageStore::build(Endpoint& sender, wire::Kind kind, uint64_t word,
                                                             const wire::Offer& offer, ucs::Bytes header,
                                                             Message::State state) {
  const size_t body_size = state == Message::State::kOffered ? 0 : offer.length;
  wire::expect(body_size <= SIZE_MAX / 2);
  const size_t alignment = std::max<size_t>(kind == wire::kAm ? am_alignment_ : 1, 8);
  const size_t front = sizeof(Message) + ucs::round_up(header.size(), 8) + sizeof(void*);
  const size_t size = front + (alignment - 8) + body_size;
  const size_t footprint = ucs::Pool::footprint(size);
  auto* block = static_cast<std::byte*>(worker_.pool().allocate(size));

  MessagePtr message(new (block) Message);
  message->offer = offer;
  message->word = word;
  message->kind = kind;
  message->state = state;
  message->store_ = this;
  message->sender_id_ = sender.id();
  message->body_ = reinterpret_cast<std::byte*>(ucs::round_up(reinterpret_cast<uintptr_t>(block + front), alignment));
  message->block_size_ = footprint;
  message->header_length_ = header.size();
  ucs::copy(block + sizeof(Message), header);
  message->handle_at(0);

  all_bytes_ += footprint;
  if (kind == wire::kAm) am_bytes_ += footprint;
  if (all_bytes_ > budget_ || pressure_ != 0) [[unlikely]] {
    update_pressure();
    tell(sender);
  }
  return message;
}

MessagePtr MessageStore::make(Endpoint& sender, wire::Kind kind, uint64_t word, const wire::Offer& offer,
                              ucs::Bytes header, Message::State state) {
  return build(sender, kind, word, offer, header, state);
}

MessagePtr MessageStore::copy_tagged(Endpoint& sender, uint64_t tag, ucs::Bytes body) {
  MessagePtr message = build(sender, wire::kTag, tag, {body.size(), 0, 0, 0}, {}, Message::State::kHere);
  ucs::copy(message->body_, body);
  return message;
}

MessagePtr MessageStore::copy(Endpoint& sender, wire::Kind kind, uint64_t word, ucs::Bytes header, ucs::Bytes body) {
  MessagePtr message = make(sender, kind, word, {body.size(), 0, 0, 0}, header, Message::State::kHere);
  ucs::copy(message->body_, body);
  return message;
}

void MessageStore::release(Message& message) {
  const size_t size = message.block_size_;
  all_bytes_ -= size;
  if (message.kind == wire::kAm) am_bytes_ -= size;
  message.~Message();
  worker_.pool().release(&message, size);
  if (pressure_ != 0) [[unlikely]]
    update_pressure();
}

void MessageStore::assemble_in_turn(MessagePtr offered) {
  size_t limit = worker_.settings().max_eager_am;
  if (limit == ucs::kSizeAuto) limit = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 2;
  limit = std::max(limit, wire::kLongestPushedAm);
  if (offered->length() > limit) {
    ucs::log::warn("refused an eager active message of {} bytes; UCX_MAX_EAGER_AM allows {}", offered->length(), limit);
    return offered->acknowledge(UCS_ERR_EXCEEDS_LIMIT);
  }
  waiting_bytes_ += waiting_.adopt(std::move(offered)).block_size_;
  run();
}

void MessageStore::run() {
  while (may_assemble()) {
    const MessagePtr offered = MessageList::take(waiting_.front());
    waiting_bytes_ -= offered->block_size_;
    if (Endpoint* from = offered->sender()) from->fail_if_throws([&] { assemble(*from, *offered); });
  }
}

// Pressure starts above the budget and lasts until a quarter of it is free again.
void MessageStore::update_pressure() {
  if (may_assemble()) worker_.defer(*this);
  const uint8_t before = pressure_;
  const auto level = [&](size_t bytes, uint8_t bit) {
    return bytes > ((before & bit) != 0 ? budget_ - budget_ / 4 : budget_) ? bit : 0;
  };
  pressure_ = level(all_bytes_, wire::kOfferOnly) | level(am_bytes_, wire::kHoldAms);
  if ((before & ~pressure_) == 0) return;
  decltype(throttled_) throttled;
  throttled.swap(throttled_);
  ucs::drain(throttled, [this](ucs::Link<Throttled>& sender) { tell(static_cast<Endpoint&>(sender)); });
}

void MessageStore::tell(Endpoint& sender) {
  if (std::exchange(sender.pressure_told, pressure_) != pressure_) sender.outbox().reply(wire::kThrottle, pressure_);
  if (pressure_ != 0 && !sender.ucs::Link<Throttled>::is_linked()) throttled_.push_back(sender);
}

}  // namespace ucp
