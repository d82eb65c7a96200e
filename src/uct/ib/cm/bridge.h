// Copies bytes both ways between a local socket and one rdma_cm connection, which has a small queue pair for that.
// Everything here runs under the service thread's lock.
#pragma once

#include <optional>

#include "ucs/async/timer.h"
#include "uct/connector.h"
#include "uct/ib/cm/handles.h"
#include "uct/ib/verbs/pinning.h"

namespace uct::ib::cm {

// Made with new. It deletes itself when either side has ended.
class Bridge final : public IdOwner, public ucs::Link<> {
 public:
  // Gives `line` its socket and state.
  Bridge(Id id, ucs::Poller& poller, std::chrono::nanoseconds timeout, Line& line);

  // Whether a connection request with this private data is another Bridge's.
  static bool is_peer(const rdma_conn_param& request);

  // One of these follows the constructor. Each throws if it fails.
  void call(const ucs::SocketAddress& remote);
  void answer();

  void on_event(rdma_cm_event_type event, int status) override;
  // A few times within the timeout.
  void on_tick();
  // The socket has given it bytes that the peer does not have yet.
  bool owes_bytes() const;

 private:
  static constexpr size_t kChunk = 1024;
  static constexpr unsigned kReceives = 6;
  static constexpr uint64_t kSendSlot = kReceives;
  static constexpr size_t kSlotsSize = (kReceives + 1) * kChunk;

  template <typename Step>
  void guarded(Step step);
  void end(int error);
  void make_queue_pair();
  void move_to(ibv_qp_state state);
  rdma_conn_param connection_parameters() const;
  void take_completions();
  void read_socket();
  void post_receive(uint64_t slot);
  void post_send(size_t size);
  std::byte* bytes_of(uint64_t slot) const { return slots_->data() + slot * kChunk; }
  ibv_sge part_of(uint64_t slot, size_t size) const;

  ucs::Poller& poller_;
  std::chrono::nanoseconds timeout_;
  ucs::Clock::time_point deadline_;  // To connect, or to deliver the rest once the socket is closed.
  std::shared_ptr<LineState> state_ = std::make_shared<LineState>();
  ucs::Descriptor socket_;
  std::optional<ucs::Watch> socket_watch_;  // While it could send.
  bool answered_ = false;
  std::optional<size_t> sending_;  // The size of the one send in flight.

  Id id_;
  // Not librdmacm's own, which it opens once for the process and all its forked children, who cannot post through it.
  std::shared_ptr<Device> device_;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> completions_;
  std::optional<PinnedBuffer> slots_;
  PairEvents events_;
  Owned<ibv_qp> queue_pair_;
  std::optional<ucs::Watch> channel_watch_;
};

}  // namespace uct::ib::cm
