// One lane's attempt to reach its peer. Candidate addresses are dialled a moment apart, and the first
// at which the right worker speaks is greeted.
//
// It advances on the service thread, so neither application need make progress. Every use of it, its
// making and its destruction included, is under the service lock.
#pragma once

#include <list>
#include <map>

#include "ucs/async/timer.h"
#include "ucs/net/socket.h"
#include "uct/tcp/paths.h"
#include "uct/tcp/wire.h"
#include "uct/transport.h"

namespace uct::tcp {

class Switchboard;

// Gets a call's result, on the worker's thread. It may destroy the Call.
class Caller {
 public:
  // The socket is empty if the call failed.
  virtual void on_call_ended(ucs::Descriptor socket, std::string failure) = 0;

 protected:
  ~Caller() = default;
};

class Call : public ucs::Link<>, ucs::Pinned {
 public:
  Call(Switchboard& board, Caller& caller, WorkerId peer, uint64_t pair, Candidates candidates);
  ~Call();

  // While this holds, the peer may be accepting this call, so its own call cannot be taken instead.
  bool awaits_answer() const { return greeted_ != nullptr; }
  // Ends the call with a socket that has passed the handshake, whichever side dialled it, or with none.
  void finish(ucs::Descriptor socket);

  void on_alarm();
  void report() { caller_.on_call_ended(std::move(result_), std::move(candidates_.rejections)); }

 private:
  struct Attempt {
    ucs::SocketAddress address;
    ucs::Descriptor socket;
    std::optional<ucs::Watch> watch;
    ucs::MessageReader reader;
  };

  void dial_next();
  bool dial(const ucs::SocketAddress& address);
  void on_readable(Attempt& attempt);
  void greet(Attempt& attempt);
  void hear_answer(Attempt& attempt);
  void redial(Attempt& attempt, std::chrono::nanoseconds delay);
  void give_up(Attempt& attempt, std::string_view reason);
  void forget(const Attempt& attempt);
  void set_alarm(std::chrono::nanoseconds delay);
  void hang_up();

  Switchboard& board_;
  Caller& caller_;
  LaneKey key_;
  uint64_t secret_;
  Candidates candidates_;  // Those not yet dialled.
  std::list<Attempt> attempts_;
  Attempt* greeted_ = nullptr;
  Challenge challenge_;
  Greeting greeting_;
  unsigned evictions_ = 0;
  ucs::Clock::time_point alarm_;
  ucs::Descriptor result_;
};

}  // namespace uct::tcp
