// Finds an endpoint another lane when the path of its own has broken. Meanwhile it stands in for that lane, as one that
// never has room.
//
// Both sides call: on the broken lane's transport first, and on each later one of the route when the one before has
// failed or had its head start. The worker with the lower id chooses among the lanes that connect, and chooses again if
// that one breaks too. Nothing times out while a lane is connected, since the peer may only be busy.
#pragma once

#include "ucp/failover/handover.h"
#include "ucp/wireup/route.h"
#include "ucs/async/timer.h"

namespace ucp {

class Endpoint;

// Owns itself.
class Failover final : public uct::Lane, public ucs::Link<>, uct::LaneOwner, ucs::Callback {
 public:
  // For an endpoint that has just been given a lane.
  static void prepare(Endpoint& endpoint);

  // It may gather the peer's attempts before this side's lane has failed.
  explicit Failover(Endpoint& endpoint);

  // During the lane's on_failure.
  void begin(uct::Lane& broken, std::unique_ptr<uct::Remains> remains, ucs_status_t status, std::string_view reason);
  // The endpoint has no more use for it.
  void retire();

  // Whether it holds the remains of that lane, or is handing over on it.
  bool knows(uint64_t lane) const;
  void add(Attempt& attempt);
  void on_record(Attempt& attempt, uct::Kind kind, uint64_t word, ucs::Bytes payload) noexcept;
  void on_failure(Attempt& attempt, ucs_status_t status, std::string_view reason) noexcept;
  void advance_soon();

  bool send(uct::Kind /*kind*/, uint64_t /*word*/, ucs::Bytes /*payload*/) override { return false; }
  std::byte* reserve(size_t /*size*/) override { return nullptr; }
  void commit(uct::Kind /*kind*/, uint64_t /*word*/, size_t /*size*/) override {}
  ucs_status_t get(std::span<std::byte> /*to*/, uct::FarPlace /*from*/, uct::Completion& /*completion*/) override {
    return UCS_ERR_NO_RESOURCE;
  }
  ucs_status_t put(uct::FarPlace /*to*/, ucs::Bytes /*from*/, uct::Completion& /*completion*/) override {
    return UCS_ERR_NO_RESOURCE;
  }
  ucs_status_t flush(uct::FlushMode /*mode*/, uct::Completion& /*completion*/) override { return UCS_ERR_NO_RESOURCE; }
  bool flushed() const override { return false; }
  // The outbox moves by itself when it is given the next lane.
  ucs_status_t pending_add(uct::Pending& /*pending*/) override { return UCS_OK; }

 private:
  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override;
  void on_failure(ucs_status_t /*status*/, std::string_view /*reason*/) override {}
  void run() override;

  void take_refusal(ucs::Bytes caught_up);
  void advance();
  void begin_round();
  bool call_peer();
  bool greet(Attempt& attempt);
  void choose();
  void follow_choice();
  void drop(Attempt& attempt);
  void give_in();
  bool leads() const;

  uct::LaneTraits stand_in_;
  Endpoint& endpoint_;
  Worker& worker_;
  Handover handover_;
  ucs::List<Attempt> attempts_;
  Attempt* chosen_ = nullptr;
  uint64_t choice_ = 0;
  bool retired_ = false;

  // A round is one walk along the route.
  unsigned rounds_ = 0;
  std::optional<Route> route_;
  Attempt* latest_call_ = nullptr;
  ucs::Clock::time_point round_began_, next_call_, deadline_;

  ucs_status_t status_ = UCS_OK;
  std::string story_;
};

// A worker's failovers, their clock, and the attempts of peers that have yet to say what they are for.
class Failovers : ucs::Pinned {
 public:
  explicit Failovers(Worker& worker) : worker_(worker) {}

  // Apart from the pair numbers that endpoints count off, and from the tickets of clients.
  static bool is_attempt(uint64_t pair) { return pair >> 61 == 1; }
  static uint64_t new_pair();

  void adopt(std::unique_ptr<uct::Lane> lane, uint64_t peer);
  void drop_unnamed();

  // Advances it every half of a head_start(), while it lasts.
  void watch(Failover& failover);
  ucs::Clock::duration head_start() const;
  // Later choices have higher numbers.
  uint64_t next_choice() { return ++choices_; }

 private:
  void tick();

  Worker& worker_;
  ucs::List<Attempt> unnamed_;
  ucs::List<Failover> watched_;
  std::optional<ucs::Timer> timer_;
  uint64_t choices_ = 0;
};

}  // namespace ucp
