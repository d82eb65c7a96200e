// Finishes, over another lane, what a broken lane had taken.
//
// Each side says how much it has received, sends what the other lacks, and says when it has caught up. The new lane is
// the endpoint's once both have said so. It may break between the two sides learning that, so a side that has said so
// keeps what is left of the new lane as well, until the peer's next word shows which of the two it went on with.
#pragma once

#include "ucp/failover/attempt.h"

namespace ucp {

class Handover {
 public:
  // These two are for use during the lane's on_failure.
  void keep(uct::Lane& broken, std::unique_ptr<uct::Remains> remains);
  void interrupt(uct::Lane& broken);

  bool has_remains() const { return kept_[0].remains != nullptr; }
  wire::Standing standing() const;

  // Starts afresh, on another lane.
  void restart() { progress_ = {}; }
  void on_standing(const wire::Standing& peers);
  // Passes the records in a kRemains on to `owner`.
  void on_remains(uint64_t left, ucs::Bytes bytes, uct::LaneOwner& owner);
  void on_caught_up();
  // No flush would wait for a kFault, so the refusal of a write among the remains goes with kCaughtUp.
  void note_refusal(ucs_status_t status) { refusal_ = status; }
  // Sends what is due, as far as there is room.
  void speak(Attempt& over, uint64_t choice);

  bool peer_may_be_done() const { return progress_.said_caught_up; }
  bool is_done() const { return progress_.said_caught_up && progress_.heard_caught_up; }

 private:
  struct Kept {
    uint64_t identity = 0;
    std::unique_ptr<uct::Remains> remains;
  };

  struct Progress {
    bool said_standing = false, heard_standing = false;
    std::vector<std::byte> owed;
    size_t sent = 0;
    bool sent_all = false, received_all = false;
    bool said_caught_up = false, heard_caught_up = false;
  };

  std::array<Kept, 2> kept_;  // As in wire::Standing.
  Progress progress_;
  wire::Status refusal_ = UCS_OK;
};

}  // namespace ucp
