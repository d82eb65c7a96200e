// A TCP lane: records over one socket, which serves both directions.
#pragma once

#include <memory>

#include "ucs/async/callback_queue.h"
#include "uct/tcp/call.h"
#include "uct/tcp/courier.h"
#include "uct/tcp/inbox.h"

namespace uct::tcp {

class TcpTransport;
struct Gathering;

// What the socket leaves of a record must be copied and held. So a lane takes kMaxBulk at any time, but
// asks for less, down to this, while its socket is not taking that much at once.
inline constexpr size_t kLeastBulk = size_t{64} << 10;

inline constexpr LaneTraits kTraits{.transport = "tcp",
                                    .device = "any",
                                    .max_record = kMaxRecord,
                                    .max_bulk = kLeastBulk,
                                    .eager_limit = size_t{120} << 10,  // An unexpected one fits a pooled block.
                                    .same_host = false,
                                    .reads = false,
                                    .latency = 15e-6,
                                    .bandwidth = 3e9,
                                    .lingers = true};

class TcpLane final : public Lane, public ucs::Link<Gathering>, public ucs::Callback, Caller {
 public:
  // Both throw. The first takes a socket on which only records will follow.
  TcpLane(TcpTransport& transport, ucs::Descriptor socket);
  TcpLane(TcpTransport& transport, WorkerId peer, uint64_t pair, Candidates candidates);
  ~TcpLane() override;

  bool send(Kind kind, uint64_t word, ucs::Bytes payload) override;
  bool send_ahead(Kind kind, uint64_t word, ucs::Bytes payload) override;
  std::byte* reserve(size_t size) override;
  void commit(Kind kind, uint64_t word, size_t size) override;
  ucs_status_t flush(FlushMode mode, Completion& completion) override;
  bool flushed() const override;
  ucs_status_t pending_add(Pending& pending) override;
  LaneHealth health() const override;

  // Delivers what has arrived. False if nothing had.
  bool receive();
  // Writes the burst that it has gathered.
  void end_burst();
  // While the transport calls receive() by itself, the Reactor need not hear of input.
  void set_polled(bool polled);

 private:
  struct Flush {
    Completion* completion;
    ucs_status_t status;
  };

  void open(ucs::Descriptor socket);
  void on_call_ended(ucs::Descriptor socket, std::string failure) override;
  void on_socket();
  void run() override { complete_flushes(); }

  bool post(const Header& header, ucs::Bytes payload, bool may_refuse);
  inline void gather(const Header& header, ucs::Bytes payload);
  bool is_in_burst();
  void block();
  void try_unblock();
  void complete_flushes();
  void update_watch();
  void on_end(int error);
  void end_call();
  void close_socket(bool deliver);
  void stop(ucs_status_t status, bool deliver);
  void fail(ucs_status_t status, std::string_view reason);

  TcpTransport& transport_;
  LaneTraits own_traits_ = kTraits;
  std::optional<Courier::Handle> outlet_;  // While it is connected.
  bool has_room_ = false;
  bool polled_ = false;
  bool heard_ = true;                // Since the last write.
  mutable bool transmitted_ = true;  // All that was sent is known to have left.
  unsigned quick_sends_ = 0;
  ucs::Clock::time_point last_write_;
  Inbox inbox_;
  LaneOwner* reader_ = nullptr;  // The owner, during receive() and until the lane stops.

  std::atomic<int> shown_socket_ = -1;  // Reset before the socket is closed, which takes the service lock.
  std::optional<ucs::Watch> watch_;
  std::unique_ptr<Call> call_;
  std::vector<Flush> flushes_;
  ucs_status_t status_ = UCS_OK;
};

}  // namespace uct::tcp
