// Work put off until a worker's next progress call, where no other library frame is on the stack.
#pragma once

#include "ucs/util/list.h"

namespace ucs {

// Scheduling allocates nothing, and destroying a Callback unschedules it.
class Callback : public Link<Callback>, Pinned {
 public:
  // May destroy or reschedule this object.
  virtual void run() = 0;

  bool scheduled() const { return Link<Callback>::is_linked(); }
  void unschedule() { Link<Callback>::unlink(); }

 protected:
  ~Callback() = default;
};

class CallbackQueue {
 public:
  // Does nothing if it is scheduled already.
  void schedule(Callback& callback) {
    if (!callback.scheduled()) waiting_.push_back(callback);
  }

  bool empty() const { return waiting_.empty(); }

  // Runs what was scheduled before this call, so a callback that reschedules itself cannot spin.
  unsigned run() {
    List<Callback, Callback> due;
    due.swap(waiting_);
    unsigned count = 0;
    try {
      drain(due, [&](Callback& callback) {
        ++count;
        callback.run();
      });
    } catch (...) {
      waiting_.splice(waiting_.begin(), due);
      throw;
    }
    return count;
  }

 private:
  List<Callback, Callback> waiting_;
};

}  // namespace ucs
