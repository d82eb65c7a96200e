#include "sluice/group/heartbeat.h"

#include "sluice/core/failure.h"

namespace sluice::detail {

void end_membership(Roster& roster, const Status& cause) {
  roster.end(cause.code() == UCS_ERR_REJECTED ? GroupEvent::Kind::kExpelled : GroupEvent::Kind::kStoreLost, cause);
}

// Misses are counted rather than timed, so that a process that was stopped does not blame the store.
Heartbeat::Heartbeat(Roster& roster, Duration interval, uint64_t tolerated_misses,
                     std::function<void(const Patience&)> beat)
    : thread_([=, this, &roster, beat = std::move(beat)] {
        const auto interruption = [this] { return Status(stopped_.ready() ? UCS_ERR_CANCELED : UCS_OK); };
        uint64_t misses = 0;
        for (Deadline next = deadline_after(interval); !stopped_.sleep_until(next) && roster.ending().ok();) {
          next = deadline_after(interval);
          const Status status = attempt([&] { beat(Patience(interval, interruption)); });
          misses = status.ok() ? 0 : misses + 1;
          if (status.ok() || stopped_.ready()) continue;
          if (status.code() != UCS_ERR_TIMED_OUT) return end_membership(roster, status);
          if (misses > tolerated_misses) {
            return end_membership(
                roster, failure(UCS_ERR_ENDPOINT_TIMEOUT, "the store missed {} heartbeats; the last {}", misses,
                                status.message()));
          }
        }
      }) {}

Heartbeat::~Heartbeat() {
  stopped_.publish();
  thread_.join();
}

}  // namespace sluice::detail
