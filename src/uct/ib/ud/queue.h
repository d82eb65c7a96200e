// A worker's one UD queue pair on a port. It carries every UD lane there, and the handshakes of all connections.
#pragma once

#include "uct/ib/ud/routes.h"
#include "uct/ib/verbs/chunk_pool.h"
#include "uct/ib/verbs/receive_buffers.h"

namespace uct::ib {

class UdLane;

struct Destination {
  ibv_ah* route = nullptr;  // Lasts as long as the queue.
  uint32_t pair = 0;
};

class DatagramQueue : ucs::Pinned {
 public:
  DatagramQueue(const Device& device, const Port& port, ibv_comp_channel* events);

  uint32_t number() const { return pair_->qp_num; }
  ibv_cq* completions() const { return received_.get(); }

  // Throws as Routes::find does.
  Destination destination(const Path& path, const ucs::Settings& settings) {
    return {routes_.find(path, settings), path.remote.datagram_pair};
  }

  // Each adds a datagram to the chain that ring() will post, or returns false if the queue is full or broken. One that
  // `wakes` reaches the peer's service thread. The first copies a short payload, and the second keeps its chunk until
  // it has gone.
  bool send(const Destination& to, const PacketHeader& header, ucs::Bytes payload, bool wakes);
  bool send(const Destination& to, const PacketHeader& header, const Slice& payload, bool wakes);
  void ring();
  // send() and ring() in one, if it is_clear(), for a short record that has kShortRecord readable bytes.
  bool is_clear() const { return queued_ - reclaimed_ != kDepth && !is_broken(); }
  template <typename MakeHeader>
  [[gnu::always_inline]] void post_short(const Destination& to, MakeHeader make_header, ucs::Bytes record) {
    Slot& slot = next_slot(to, /*wakes=*/false);
    auto* header = reinterpret_cast<PacketHeader*>(slot.parts[0].addr);
    *header = make_header();
    std::memcpy(header + 1, record.data(), kShortRecord);
    hold_only_copy(slot, record.size());
    post(slot, slot);
  }
  // Keep-alive probes take turns, or their answers would overflow the receive queue.
  void renew_probe_turns() { probe_turns_ = buffers_.count() / 4; }
  bool take_probe_turn() { return probe_turns_ != 0 && probe_turns_-- != 0; }
  // Lets go of the chunks that have been sent.
  void reclaim();

  using Recipient = UdLane;
  // The datagram behind a completion, or nothing. It stays valid until give_back().
  ucs::Bytes contents(const ibv_wc& completion) {
    if (completion.status == IBV_WC_SUCCESS && completion.byte_len >= sizeof(ibv_grh)) [[likely]]
      return ReceiveBuffers::contents(completion).subspan(sizeof(ibv_grh));
    if (completion.status == IBV_WC_WR_FLUSH_ERR) events_.broken = true;
    return {};
  }
  void give_back(const ibv_wc& completion) { buffers_.give_back(completion.wr_id); }
  void refill() {
    if (buffers_.has_batch()) post_receives();
  }

  // After an error it takes no datagram until it is restarted, which loses those in it but keeps its number.
  bool is_broken() const { return events_.broken.load(std::memory_order_relaxed); }
  // No contents() may be in use. Throws.
  void restart();

 private:
  static constexpr uint32_t kDepth = 256;
  static constexpr uint32_t kSignalEvery = 32;
  static constexpr size_t kSlotSize = 192;
  static constexpr size_t kMostCopied = kSlotSize - sizeof(PacketHeader);

  struct Slot {
    ibv_send_wr request;
    std::array<ibv_sge, 2> parts;
    ChunkRef chunk;
  };

  [[gnu::always_inline]] Slot& next_slot(const Destination& to, bool wakes) {
    Slot& slot = slots_[queued_ % kDepth];
    slot.request.wr_id = ++queued_;
    slot.request.send_flags = (wakes ? IBV_SEND_SOLICITED : 0) | (queued_ % kSignalEvery == 0 ? IBV_SEND_SIGNALED : 0);
    slot.request.wr.ud.ah = to.route;
    slot.request.wr.ud.remote_qpn = to.pair;
    return slot;
  }
  [[gnu::always_inline]] void hold_only_copy(Slot& slot, size_t payload) const {
    slot.parts[0].length = sizeof(PacketHeader) + payload;
    slot.request.num_sge = 1;
    if (slot.parts[0].length <= max_inline_) slot.request.send_flags |= IBV_SEND_INLINE;
  }
  // What a broken queue pair does not take is lost, as any datagram may be.
  [[gnu::always_inline]] void post(Slot& first, Slot& last) {
    ibv_send_wr* const after = std::exchange(last.request.next, nullptr);
    ibv_send_wr* refused;
    posted_ = queued_;
    if (ibv_post_send(pair_.get(), &first.request, &refused) != 0) events_.broken = true;
    last.request.next = after;
  }
  Slot* start_datagram(const Destination& to, const PacketHeader& header, bool wakes);
  void start();
  void post_receives();
  void release_up_to(uint32_t end);

  const Port& port_;
  PairEvents events_;
  ReceiveBuffers buffers_;
  PinnedBuffer slot_memory_;
  std::vector<Slot> slots_;
  Routes routes_;
  Owned<ibv_cq> sent_, received_;
  Owned<ibv_qp> pair_;
  uint32_t max_inline_ = 0;
  uint32_t reclaimed_ = 0, posted_ = 0, queued_ = 0;
  uint32_t chunks_held_ = 0;
  size_t probe_turns_ = 0;
  bool chain_holds_chunks_ = false;
};

}  // namespace uct::ib
