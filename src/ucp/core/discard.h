// The one way in which a lane ends: its work is drained or cancelled in the background, and then it
// is destroyed from a progress callback, never from inside one of its own.
#pragma once

#include <memory>

#include "ucs/async/callback_queue.h"
#include "uct/lane.h"

namespace ucp {

class Worker;

class Discards : ucs::Pinned {
 public:
  explicit Discards(Worker& worker) : worker_(worker) {}

  // Takes the lane over. `purge` gets what was waiting for room. `gone`, if given, is told once the
  // lane is destroyed, and with it any access by the peer to this process's memory.
  template <typename Purge>
  void start(std::unique_ptr<uct::Lane> lane, uct::FlushMode mode, Purge purge, uct::Completion* gone = nullptr) {
    lane->pending_purge(purge);
    begin(std::move(lane), mode, gone);
  }

  // The flush operations that a worker flush must wait for.
  size_t count() const { return count_; }
  // Schedules `callback` when count() next falls to zero.
  void when_none(ucs::Callback& callback) { waiters_.push_back(callback); }

  // Stops waiting for peers.
  void cancel_all();
  // Stops waiting for the lanes too, and destroys them now.
  void abandon_all();

 private:
  class Discard;

  void begin(std::unique_ptr<uct::Lane> lane, uct::FlushMode mode, uct::Completion* gone);

  Worker& worker_;
  size_t count_ = 0;
  ucs::List<ucs::Link<>> all_;
  ucs::List<ucs::Callback, ucs::Callback> waiters_;
};

}  // namespace ucp
