// Accepted connections that have yet to say who they are. Each gets a limited time to do so, and when
// too many are waiting the oldest makes way.
#pragma once

#include <list>
#include <optional>

#include "ucs/async/timer.h"

namespace ucs {

class Lobby : Pinned {
 public:
  // Reads what a guest has sent. Returns false to wait for more; otherwise the guest leaves the lobby,
  // and its socket is closed unless the Greeter moved it away. If it throws, only that guest is refused.
  using Greeter = std::function<bool(Descriptor&)>;

  Lobby(Poller& poller, std::chrono::nanoseconds patience) : poller_(poller), patience_(patience) {}

  void admit(Descriptor socket, Greeter greeter);

 private:
  struct Guest {
    Descriptor socket;
    Greeter greeter;
    Clock::time_point deadline;
    std::optional<Watch> watch;
  };
  using Guests = std::list<Guest>;

  bool greet(Guests::iterator guest);
  void evict_oldest();
  void evict_late();

  Poller& poller_;
  std::chrono::nanoseconds patience_;
  Guests guests_;  // Oldest first.
  std::optional<Timer> timer_;
};

}  // namespace ucs
