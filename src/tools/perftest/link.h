// What one thread measures with: two buffers, and a connection to the peer's matching thread.
#pragma once

#include "tools/common/error.h"
#include "tools/perftest/buffer.h"
#include "tools/perftest/meter.h"

namespace tools::perftest {

// The client starts each operation and the server answers. A process that talks to itself does both.
struct Role {
  bool client;
  bool server;
};

struct Pass;

class Link {
 public:
  virtual ~Link() = default;

  // What the peer's link needs in order to connect to this one.
  virtual Words describe() = 0;
  virtual void connect(const Words& peer) = 0;
  // Called, between calls of progress(), until it returns true.
  virtual bool close() = 0;

  virtual Figures run(const Pass& pass) = 0;
  // Such as "tcp/eth0".
  virtual std::string transports() const = 0;

  virtual void progress() = 0;
  // One turn of a loop that waits for the peer to change this byte.
  virtual void watch(uint8_t* /*byte*/) { progress(); }
  // Returns once every one-sided operation has taken effect.
  virtual void flush() = 0;

  // An empty message through the connection itself, which unlike the control socket is quick enough to be timed.
  virtual void notify() = 0;
  virtual void await() = 0;

  // Returns once both sides have called it.
  void meet() {
    notify();
    await();
  }

  const Params& params() const { return params_; }
  Buffer& outgoing() { return outgoing_; }
  Buffer& incoming() { return incoming_; }
  // The buffer that the peer's one-sided operations reach here.
  Buffer& exposed() { return params_.test->operation == Operation::kGet ? outgoing_ : incoming_; }

 protected:
  // The far side of a put or a get is always contiguous.
  Link(ucp_context_h context, const Params& params)
      : params_(params),
        outgoing_(context, params, params.send_iov && params.test->operation != Operation::kGet),
        incoming_(context, params, params.receive_iov && params.test->operation != Operation::kPut) {}

 private:
  const Params& params_;
  Buffer outgoing_;
  Buffer incoming_;
};

}  // namespace tools::perftest
