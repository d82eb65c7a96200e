// A lane that may take a broken one's place. Whichever side made it begins by naming the broken lane.
#pragma once

#include <optional>

#include "ucp/core/discard.h"
#include "ucp/proto/wire.h"

namespace ucp {

class Endpoint;
class Failover;

// Owns itself.
class Attempt final : public ucs::Link<>, uct::LaneOwner, uct::Pending, ucs::Callback {
 public:
  // One that this side has made.
  static Attempt& call(Worker& worker, HeldLane lane, Failover& failover);
  // One that a peer has made. It joins a failover when its first record has come.
  static Attempt& answer(Worker& worker, HeldLane lane, uint64_t peer);

  uct::Lane& lane() const { return *lane_; }
  // If it returns false, the failover is advanced when there is room.
  bool send(wire::Kind kind, uint64_t word, ucs::Bytes payload);

  // Each ends it. The first cancels the lane.
  void retire();
  void give_lane_to(Endpoint& endpoint);

  bool connected = false;  // It has carried the name of the broken lane.
  // The peer's kStanding, until it is acted on.
  uint64_t choice = 0;
  std::optional<wire::Standing> standing;

 private:
  Attempt(Worker& worker, HeldLane lane);

  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override;
  void on_failure(ucs_status_t status, std::string_view reason) override;
  void on_room() override;
  void run() override { delete this; }
  void join(uint64_t pair, const wire::Standing& named);

  Worker& worker_;
  HeldLane lane_;
  Failover* failover_ = nullptr;
  Endpoint* heir_ = nullptr;
  uint64_t peer_ = 0;
};

}  // namespace ucp
