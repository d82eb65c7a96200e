// The one way in which a lane ends: its work is drained or cancelled in the background, and then it
// is destroyed from a progress callback, never from inside one of its own. None of that allocates.
#pragma once

#include <memory>

#include "ucs/async/callback_queue.h"
#include "uct/lane.h"

namespace ucp {

class Discard;
class Route;
class Worker;

// Has work that depends on a lane which is being discarded.
class Survivor {
 public:
  // Before a drain. False if it must be asked again when there is room.
  virtual bool send_last_words(uct::Lane& lane) = 0;
  // The lane is destroyed, and with it any access by the peer to this process's memory.
  virtual void on_lane_gone() = 0;

 protected:
  ~Survivor() = default;
};

class Discards : ucs::Pinned {
 public:
  explicit Discards(Worker& worker) : worker_(worker) {}

  // For a lane that has just arrived, and is not wanted.
  void refuse(std::unique_ptr<uct::Lane> lane) noexcept;

  // The flush operations that a worker flush must wait for.
  const size_t& count() const { return count_; }
  // Schedules `callback` when count() next falls to zero.
  void when_none(ucs::Callback& callback) { waiters_.push_back(callback); }

  // Destroys now the draining lanes whose transports will finish the job.
  void leave_lingering();
  // Stops waiting for peers: all of them, or those of one survivor.
  void cancel_all(const Survivor* only_of = nullptr);
  // Stops waiting for the lanes too, and destroys them now.
  void abandon_all();

 private:
  friend class Discard;

  Worker& worker_;
  size_t count_ = 0;
  ucs::List<ucs::Link<>> all_;
  ucs::List<ucs::Callback, ucs::Callback> waiters_;
};

// A lane in use, with the memory that its discard will need. Letting go of it cancels the lane.
class HeldLane {
 public:
  HeldLane() = default;
  // For a lane that has just arrived, since it is simply destroyed if this throws.
  HeldLane(Discards& discards, std::unique_ptr<uct::Lane> lane);
  // Connects by the route's next transport, once the memory is there. It is empty if that fails at once.
  HeldLane(Discards& discards, Route& route, uint64_t pair);

  explicit operator bool() const { return discard_ != nullptr; }
  uct::Lane& operator*() const;
  uct::Lane* operator->() const { return &**this; }

  // What waits for room on the lane is forgotten.
  void discard(uct::FlushMode mode, Survivor* survivor = nullptr) noexcept;

 private:
  struct Cancel {
    void operator()(Discard* discard) const noexcept;
  };

  std::unique_ptr<Discard, Cancel> discard_;
};

}  // namespace ucp
