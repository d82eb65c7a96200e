#include "ucp/core/outbox.h"

#include "ucp/core/endpoint.h"
#include "ucp/core/worker.h"

namespace ucp {
namespace {

class Reply final : public Operation {
 public:
  Reply(Endpoint& endpoint, wire::Kind kind, uint64_t word, int64_t value)
      : Operation(endpoint), kind_(kind), word_(word), value_(value) {}

  ucs_status_t advance(uct::Lane& lane) override {
    return lane.send(kind_, word_, ucs::bytes_of(value_)) ? UCS_OK : UCS_ERR_NO_RESOURCE;
  }

  bool all_or_nothing() const override { return true; }
  bool is_receipt() const { return kind_ == wire::kDone; }

 private:
  wire::Kind kind_;
  uint64_t word_;
  int64_t value_;
};

}  // namespace

void Outbox::set_lane(uct::Lane* lane) {
  lane_ = lane;
  resting_ = false;
  if (lane != nullptr) {
    endpoint_.worker().endpoints().note_in_use(endpoint_);
    protocols_ = {lane->traits(), endpoint_.worker().settings()};
    heed_hints();
    if (has_operations() || has_replies()) pump_soon();
  }
  update_fast_path();
}

void Outbox::heed_hints() noexcept {
  const uct::Lane* lane = endpoint_.lane();
  if (lane != nullptr && protocols_.heed(endpoint_.worker().context().advisor(), lane->traits())) update_fast_path();
}

void Outbox::rest() {
  resting_ = std::exchange(lane_, nullptr) != nullptr;
  update_fast_path();
}

[[gnu::noinline]] void Outbox::end_rest() {
  lane_ = endpoint_.lane();
  resting_ = false;
  endpoint_.worker().endpoints().note_in_use(endpoint_);
  update_fast_path();
}

// One that throws keeps its place, and ends with the endpoint's other work.
[[gnu::always_inline]] inline ucs_status_t Outbox::advance(Operation& operation) {
  ucs_status_t status = UCS_ERR_BUSY;
  endpoint_.fail_if_throws([&] { status = operation.advance(*lane_); });
  return status;
}

ucs_status_t Outbox::submit(Operation& operation) {
  wake();
  if (has_operations()) send_unwatched();
  const bool first = operations_.empty() && !is_held(operation);
  operations_.push_back(operation);
  const ucs_status_t status = first && lane_ != nullptr ? advance(operation) : UCS_ERR_BUSY;
  if (status != UCS_ERR_NO_RESOURCE && status != UCS_ERR_BUSY) {
    operation.ucs::Link<Operation>::unlink();
    return status;
  }
  if (status == UCS_ERR_NO_RESOURCE) wait_for_room();
  update_fast_path();
  return UCS_INPROGRESS;
}

void Outbox::resubmit(Operation& operation) { put_back(operations_.begin(), operation); }

void Outbox::resubmit_last(Operation& operation) {
  put_back(std::ranges::find(operations_, false, &Operation::resubmitted), operation);
}

void Outbox::put_back(const Queue::iterator& place, Operation& operation) {
  wake();
  operation.ucs::Link<Task>::unlink();
  operation.resubmitted = true;
  operations_.insert(place, operation);
  update_fast_path();
  pump_soon();
}

void Outbox::hold() {
  ++holds_;
  update_fast_path();
}

void Outbox::end_hold() {
  if (--holds_ == 0 && has_operations()) pump_soon();
  update_fast_path();
}

// A user whose atomics all seem to complete at once has no reason to call progress. These need no
// callback, so a later call can move them along.
void Outbox::send_unwatched() {
  while (lane_ != nullptr && has_operations()) {
    Operation& first = operations_.front();
    if (first.has_request() || is_held(first) || !first.all_or_nothing() || advance(first) != UCS_OK) return;
    first.destroy();
  }
  update_fast_path();
}

void Outbox::queue_reply(Operation& reply) {
  wake();
  replies_.push_back(reply);
  if (!ucs::Link<Pending>::is_linked()) pump_soon();
}

void Outbox::reply(wire::Kind kind, uint64_t word, int64_t value) noexcept {
  if (reply_express(kind, word, ucs::bytes_of(value))) return;
  endpoint_.fail_if_throws([&] {
    uct::Lane* lane = lane_for_reply();
    if (lane != nullptr && lane->send(kind, word, ucs::bytes_of(value))) return;
    if (resting_) {
      end_rest();
      return reply(kind, word, value);
    }
    if (lane_ != nullptr) queue_reply(Task::make<Reply>(endpoint_, kind, word, value));
  });
}

// Data is left behind, and then so is every reply that must not overtake it.
bool Outbox::send_last_words(uct::Lane& lane) {
  const auto is_receipt = [](const Operation& operation) {
    const auto* reply = dynamic_cast<const Reply*>(&operation);
    return reply != nullptr && reply->is_receipt();
  };
  bool in_order = true;
  for (auto next = replies_.begin(); next != replies_.end();) {
    Operation& operation = *next++;
    in_order = in_order && operation.all_or_nothing() && !operation.has_request();
    if (!in_order && !is_receipt(operation)) continue;
    if (operation.advance(lane) != UCS_OK) return std::ranges::none_of(replies_, is_receipt);
    operation.destroy();
  }
  return true;
}

void Outbox::pump() {
  // The queues take turns at going first, so that neither starves.
  replies_first_ = !replies_first_;
  const bool had_replies = has_replies();
  bool room = replies_first_ ? advance(replies_) && advance(operations_) : advance(operations_) && advance(replies_);
  if (room && had_replies) room = advance(operations_);  // A close may have been waiting for them.
  if (!room) wait_for_room();
  update_fast_path();
}

void Outbox::pump_soon() { endpoint_.worker().defer(*this); }

// False if the lane is full.
bool Outbox::advance(Queue& queue) {
  while (lane_ != nullptr && !queue.empty()) {
    Operation& operation = queue.front();
    if (&queue == &operations_ && is_held(operation)) break;
    const ucs_status_t status = advance(operation);
    if (status == UCS_ERR_NO_RESOURCE) return false;
    if (status == UCS_ERR_BUSY) break;
    operation.ucs::Link<Operation>::unlink();
    if (status != UCS_INPROGRESS) operation.finish(status);
  }
  return true;
}

void Outbox::wait_for_room() {
  if (lane_ != nullptr && !ucs::Link<Pending>::is_linked() && lane_->pending_add(*this) != UCS_OK) pump_soon();
}

bool Outbox::spend_on_eager(size_t size) {
  if (allowance_ < 0 || sent_.count >= most_sent_) {
    Worker& worker = endpoint_.worker();
    if (allowance_granted_at_ == worker.progress_calls()) {
      pump_soon();
      return false;
    }
    allowance_granted_at_ = worker.progress_calls();
    allowance_ = kEagerAllowance;
    most_sent_ = sent_.count + kMessageAllowance;
  }
  allowance_ -= static_cast<long>(std::min<size_t>(size, kEagerAllowance));
  return true;
}

void Outbox::set_pressure(uint8_t pressure) {
  pressure_ = pressure;
  pump();
}

void Outbox::update_fast_path() {
  fast_below_ = free_lane() != nullptr && pressure_ == 0 ? protocols_.whole_below() : 0;
  uct::RingWriter* express = fast_below_ > ucs::kShortCopy ? lane_->express() : nullptr;
  express_ = express != nullptr ? express : &no_express_;
}

void Outbox::abort(ucs_status_t status) {
  for (Queue* queue : {&replies_, &operations_}) {
    ucs::drain(*queue, [status](Operation& operation) { operation.finish(status); });
  }
}

}  // namespace ucp
