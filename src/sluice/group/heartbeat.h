// The thread that shows a store that this member lives, and notices when the store does not.
#pragma once

#include "sluice/group/roster.h"

namespace sluice::detail {

// Any error but UCS_ERR_REJECTED is the store's own failure.
void end_membership(Roster& roster, const Status& cause);

class Heartbeat {
 public:
  // `beat` throws UCS_ERR_TIMED_OUT for a miss. Any other error ends the membership at once.
  Heartbeat(Roster& roster, Duration interval, uint64_t tolerated_misses, std::function<void(const Patience&)> beat);
  ~Heartbeat();

 private:
  Completion stopped_;
  std::thread thread_;
};

}  // namespace sluice::detail
