// A worker's TCP port and its calls in progress. Handshakes run on the service thread, and each socket
// that passes one is handed to the worker's thread.
//
// When both workers call with one key, the first greeting to arrive wins. If the greetings cross, each
// side refuses the other's, and the lesser uid calls again while the greater waits.
#pragma once

#include <deque>
#include <set>

#include "ucs/async/acceptor.h"
#include "ucs/async/lobby.h"
#include "uct/tcp/call.h"

namespace uct::tcp {

class Switchboard : ucs::Pinned {
 public:
  // Gets, on the worker's thread, a connection that no call of this side was waiting for.
  using Handler = std::function<void(LaneKey, ucs::Descriptor)>;

  // Make and destroy it under the service lock.
  Switchboard(Host& host, const Paths& paths, Handler handler);

  uint16_t port() const { return port_; }

  // For its calls, under the service lock.
  WorkerId id() const { return id_; }
  const Paths& paths() const { return paths_; }
  std::chrono::nanoseconds timeout() const { return timeout_; }
  ucs::Poller& poller() const { return service_.poller(); }
  // False if the peer has connected already, which has ended the call.
  bool enrol(LaneKey key, Call& call);
  void strike_off(LaneKey key, const Call& call);
  void set_alarm(ucs::Clock::time_point when, Call& call);
  void cancel_alarm(ucs::Clock::time_point when, Call& call) { alarms_.erase({when, &call}); }
  void announce(Call& ended);

 private:
  struct Arrival {
    LaneKey key;
    ucs::Descriptor socket;
  };

  void challenge(ucs::Descriptor socket);
  void answer(ucs::Descriptor& socket, const Challenge& challenge, const Greeting& greeting);
  void ring_alarms();
  bool hand_over_one();

  ucs::ServiceThread& service_;
  ucs::Reactor& reactor_;
  const Paths& paths_;
  WorkerId id_;
  std::chrono::nanoseconds timeout_;
  Handler handler_;

  std::map<LaneKey, Call*> calls_;
  std::set<std::pair<ucs::Clock::time_point, Call*>> alarms_;
  ucs::Timer timer_;  // From the start, so that what a worker holds does not depend on who called first.
  ucs::Clock::time_point timer_due_ = ucs::Clock::time_point::max();

  ucs::List<Call> ended_;
  std::deque<Arrival> arrivals_;
  ucs::Event news_;  // Of either.
  ucs::Watch news_watch_;

  ucs::Lobby lobby_;
  ucs::Acceptor acceptor_;
  uint16_t port_;
};

}  // namespace uct::tcp
