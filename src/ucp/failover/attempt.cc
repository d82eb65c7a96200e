#include "ucp/failover/attempt.h"

#include "ucp/core/worker.h"
#include "ucp/failover/failover.h"

namespace ucp {

Attempt::Attempt(Worker& worker, HeldLane lane) : worker_(worker), lane_(std::move(lane)) { lane_->set_owner(*this); }

Attempt& Attempt::call(Worker& worker, HeldLane lane, Failover& failover) {
  Attempt& attempt = *new Attempt(worker, std::move(lane));
  attempt.failover_ = &failover;
  return attempt;
}

Attempt& Attempt::answer(Worker& worker, HeldLane lane, uint64_t peer) {
  Attempt& attempt = *new Attempt(worker, std::move(lane));
  attempt.peer_ = peer;
  return attempt;
}

bool Attempt::send(wire::Kind kind, uint64_t word, ucs::Bytes payload) {
  if (lane_->send(kind, word, payload)) return true;
  if (!ucs::Link<Pending>::is_linked() && lane_->pending_add(*this) != UCS_OK) on_room();
  return false;
}

void Attempt::on_room() { failover_->advance_soon(); }

void Attempt::retire() {
  lane_ = {};
  ucs::Link<>::unlink();
  ucs::Link<Pending>::unlink();
  worker_.defer_cleanup(*this);
}

void Attempt::give_lane_to(Endpoint& endpoint) {
  HeldLane lane = std::move(lane_);
  retire();
  heir_ = &endpoint;
  endpoint.carry_on(std::move(lane));
}

void Attempt::on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) {
  // A lane may keep to one owner for all that it has read at once.
  if (!lane_) return heir_ != nullptr ? heir_->handle(kind, word, payload) : void();
  if (failover_ != nullptr) return failover_->on_record(*this, kind, word, payload);
  wire::Standing named{};
  if (kind != wire::kResume || !ucs::take(payload, named)) return retire();
  join(word, named);
}

// Hanging up tells the peer that its endpoint has nothing to carry on with.
void Attempt::join(uint64_t pair, const wire::Standing& named) {
  Endpoint* endpoint = worker_.endpoints().find_by_lane({peer_, pair}, named);
  failover_ = endpoint != nullptr ? endpoint->give_up_lane() : nullptr;
  if (failover_ == nullptr) return retire();
  connected = true;
  ucs::Link<>::unlink();
  failover_->add(*this);
}

void Attempt::on_failure(ucs_status_t status, std::string_view reason) {
  failover_ != nullptr ? failover_->on_failure(*this, status, reason) : retire();
}

}  // namespace ucp
