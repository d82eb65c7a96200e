// What all simulated lanes share: connecting, flushing, waiting for room and failing. They use every freedom that
// uct/lane.h gives a lane, and check that their owner keeps its side of that contract.
#pragma once

#include <list>

#include "test/sim/network.h"
#include "uct/record_reader.h"

namespace sim {

// One worker's lanes of one medium.
struct Port {
  size_t host;
  ucs::List<SimLane> lanes;
  bool calling_back = false;
};

class SimLane : public uct::Lane, public ucs::Link<> {
 public:
  SimLane(Port& port, sim::Link& link, size_t side);
  ~SimLane() override;

  bool send(uct::Kind kind, uint64_t word, ucs::Bytes payload) override;
  std::byte* reserve(size_t size) override;
  void commit(uct::Kind kind, uint64_t word, size_t size) override;
  ucs_status_t flush(uct::FlushMode mode, uct::Completion& completion) override;
  bool flushed() const override { return mine_.acknowledged == taken(); }
  ucs_status_t pending_add(uct::Pending& pending) override;
  uint64_t identity() const override { return mine_.connected ? link_.identity : 0; }
  std::unique_ptr<uct::Remains> salvage() override;
  bool give_up() override;

  unsigned poll();
  // The network's turn, for what this end has sent.
  virtual void carry(bool everything) = 0;

 protected:
  virtual bool has_room() const = 0;
  // A record has been added to what this end has sent.
  virtual void on_written() = 0;
  // Delivers some of what has arrived, or all of it.
  virtual unsigned receive(bool everything) = 0;
  // Completes the direct accesses that are over, or all of them with this error. False if any is left.
  virtual bool end_accesses(ucs_status_t /*error*/) { return true; }

  size_t taken() const { return mine_.sent.size(); }
  // The path has broken, and the next poll says so.
  void break_down();
  bool is_listening() const { return state_ == State::kOpen; }
  bool may_send() const { return is_listening() && mine_.connected && !mine_.stopped; }

  Network& network_ = Network::current();
  sim::Link& link_;
  sim::Link::End &mine_, &theirs_;
  bool asked_to_cancel_ = false;
  uct::RecordReader reader_{traits().max_record, traits().max_bulk};

 private:
  enum class State : uint8_t { kOpen, kCancelling, kOver };

  struct Flush {
    uct::Completion* completion;
    uint64_t through;
    bool cancels;
  };

  void write(uct::Kind kind, uint64_t word, ucs::Bytes payload);
  bool has_timed_out();
  bool was_never_settled(ucs_status_t status) const;
  void fail(ucs_status_t status, std::string_view reason);
  void stop();
  unsigned end_flushes(ucs_status_t error);

  Port& port_;
  State state_ = State::kOpen;
  std::vector<std::byte> reserved_;
  std::list<Flush> flushes_;
  Duration patience_;
  Time last_heard_ = kernel.now;
  bool broken_ = false;
  bool salvageable_ = false;  // During on_failure.
};

std::unique_ptr<SimLane> make_stream_lane(Port& port, Link& link, size_t side);
std::unique_ptr<SimLane> make_datagram_lane(Port& port, Link& link, size_t side);

}  // namespace sim
