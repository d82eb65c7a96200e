#include "ucp/failover/handover.h"

#include <utility>

namespace ucp {

void Handover::keep(uct::Lane& broken, std::unique_ptr<uct::Remains> remains) {
  kept_[0] = {broken.identity(), std::move(remains)};
}

void Handover::interrupt(uct::Lane& broken) {
  if (!peer_may_be_done()) return;
  if (auto remains = broken.salvage()) kept_[1] = {broken.identity(), std::move(remains)};
}

wire::Standing Handover::standing() const {
  const auto position = [](const Kept& kept) {
    return wire::Position{kept.identity, kept.remains ? kept.remains->received() : uct::Intake{}};
  };
  return {position(kept_[0]), position(kept_[1])};
}

void Handover::on_standing(const wire::Standing& peers) {
  wire::expect(!std::exchange(progress_.heard_standing, true));
  if (kept_[1].remains && kept_[1].identity == peers.broken.lane) kept_[0] = std::move(kept_[1]);
  kept_[1] = {};
  const wire::Position& position = peers.broken.lane == kept_[0].identity ? peers.broken : peers.successor;
  wire::expect(position.lane == kept_[0].identity);
  progress_.owed = kept_[0].remains->unreceived(position.received);
}

void Handover::on_remains(uint64_t left, ucs::Bytes bytes, uct::LaneOwner& owner) {
  wire::expect(progress_.heard_standing && progress_.said_standing && !progress_.received_all);
  progress_.received_all = left == 0;
  kept_[0].remains->resume(bytes, owner);
}

void Handover::on_caught_up() {
  wire::expect(progress_.received_all && progress_.sent_all);
  progress_.heard_caught_up = true;
}

void Handover::speak(Attempt& over, uint64_t choice) {
  Progress& now = progress_;
  now.said_standing = now.said_standing || over.send(wire::kStanding, choice, ucs::bytes_of(standing()));
  while (now.said_standing && now.heard_standing && !now.sent_all) {
    const ucs::Bytes rest = ucs::Bytes(now.owed).subspan(now.sent);
    const ucs::Bytes piece = rest.first(std::min(rest.size(), over.lane().traits().max_record));
    if (!over.send(wire::kRemains, rest.size() - piece.size(), piece)) return;
    now.sent += piece.size();
    now.sent_all = piece.size() == rest.size();
  }
  if (now.sent_all && now.received_all && !now.said_caught_up)
    now.said_caught_up = over.send(wire::kCaughtUp, 0, ucs::bytes_of(refusal_));
}

}  // namespace ucp
