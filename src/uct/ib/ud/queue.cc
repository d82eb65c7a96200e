#include "uct/ib/ud/queue.h"

namespace uct::ib {
namespace {

size_t datagram_buffer_count(const Device& device) {
  return std::min<size_t>(must_be_frugal() ? 128 : 512, device.limits().max_qp_wr);
}

}  // namespace

DatagramQueue::DatagramQueue(const Device& device, const Port& port, ibv_comp_channel* events)
    : port_(port),
      buffers_(device, datagram_buffer_count(device), sizeof(ibv_grh) + bytes_in(port.address.mtu)),
      slot_memory_(device, kDepth * kSlotSize),
      slots_(kDepth),
      routes_(device, port),
      sent_(made(ibv_create_cq(device.context(), kDepth, nullptr, nullptr, 0), "cannot create a completion queue")),
      received_(made(ibv_create_cq(device.context(), static_cast<int>(buffers_.count()), nullptr, events, 0),
                     "cannot create a completion queue")) {
  ibv_qp_init_attr wanted{};
  wanted.qp_context = &events_;
  wanted.send_cq = sent_.get();
  wanted.recv_cq = received_.get();
  wanted.cap = {kDepth, static_cast<uint32_t>(buffers_.count()), 2, 1, 0};
  wanted.qp_type = IBV_QPT_UD;
  pair_ = make_queue_pair(device.domain(), wanted);
  max_inline_ = wanted.cap.max_inline_data;
  for (size_t i = 0; i < kDepth; ++i) {
    Slot& slot = slots_[i];
    slot.parts[0] = {reinterpret_cast<uintptr_t>(slot_memory_.data() + i * kSlotSize), 0, slot_memory_.local_key()};
    slot.request.next = &slots_[(i + 1) % kDepth].request;
    slot.request.sg_list = slot.parts.data();
    slot.request.opcode = IBV_WR_SEND;
    slot.request.wr.ud.remote_qkey = kQueueKey;
  }
  start();
}

void DatagramQueue::start() {
  ibv_qp_attr wanted{};
  wanted.pkey_index = port_.partition_index;
  wanted.port_num = port_.number;
  wanted.qkey = kQueueKey;
  const auto move_to = [&](ibv_qp_state state, int mask) {
    wanted.qp_state = state;
    check(ibv_modify_qp(pair_.get(), &wanted, IBV_QP_STATE | mask), "cannot start a UD queue pair");
  };
  move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  move_to(IBV_QPS_RTR, 0);
  move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
  events_.broken = false;
  post_receives();
}

void DatagramQueue::restart() {
  ibv_qp_attr wanted{};
  wanted.qp_state = IBV_QPS_RESET;
  check(ibv_modify_qp(pair_.get(), &wanted, IBV_QP_STATE), "cannot reset a UD queue pair");
  for (ibv_cq* queue : {sent_.get(), received_.get()}) {
    for (ibv_wc stale{}; ibv_poll_cq(queue, 1, &stale) > 0;) {
    }
  }
  release_up_to(posted_ = queued_);
  buffers_.give_back_all();
  start();
}

DatagramQueue::Slot* DatagramQueue::start_datagram(const Destination& to, const PacketHeader& header, bool wakes) {
  if (!is_clear()) [[unlikely]] {
    ring();
    reclaim();
    if (!is_clear()) return nullptr;
  }
  Slot& slot = next_slot(to, wakes);
  ucs::store(reinterpret_cast<void*>(slot.parts[0].addr), header);
  return &slot;
}

bool DatagramQueue::send(const Destination& to, const PacketHeader& header, ucs::Bytes payload, bool wakes) {
  Slot* slot = start_datagram(to, header, wakes);
  if (slot == nullptr) return false;
  ucs::copy(reinterpret_cast<void*>(slot->parts[0].addr + sizeof header), payload);
  hold_only_copy(*slot, payload.size());
  return true;
}

bool DatagramQueue::send(const Destination& to, const PacketHeader& header, const Slice& payload, bool wakes) {
  if (payload.size <= kMostCopied) return send(to, header, payload.bytes(), wakes);
  Slot* slot = start_datagram(to, header, wakes);
  if (slot == nullptr) return false;
  slot->parts[0].length = sizeof header;
  slot->parts[1] = {reinterpret_cast<uintptr_t>(payload.data), payload.size, payload.chunk->key};
  slot->request.num_sge = 2;
  slot->chunk = payload.chunk;
  ++chunks_held_;
  chain_holds_chunks_ = true;
  return true;
}

void DatagramQueue::ring() {
  if (posted_ == queued_) return;
  Slot& last = slots_[(queued_ - 1) % kDepth];
  const bool holds_chunks = std::exchange(chain_holds_chunks_, false);
  if (holds_chunks) last.request.send_flags |= IBV_SEND_SIGNALED;
  post(slots_[posted_ % kDepth], last);
  if (holds_chunks) reclaim();
}

void DatagramQueue::reclaim() {
  std::array<ibv_wc, 16> completions;
  const int count = reclaimed_ == posted_ ? 0 : ibv_poll_cq(sent_.get(), completions.size(), completions.data());
  for (int i = 0; i < count; ++i) {
    if (completions[i].status != IBV_WC_SUCCESS) events_.broken = true;
    release_up_to(static_cast<uint32_t>(completions[i].wr_id));
  }
}

void DatagramQueue::release_up_to(uint32_t end) {
  for (; reclaimed_ != end && chunks_held_ != 0; ++reclaimed_) {
    if (std::exchange(slots_[reclaimed_ % kDepth].chunk, nullptr)) --chunks_held_;
  }
  reclaimed_ = end;
}

[[gnu::noinline]] void DatagramQueue::post_receives() {
  ibv_recv_wr* refused = nullptr;
  if (!is_broken() && ibv_post_recv(pair_.get(), buffers_.take_unposted(), &refused) != 0) events_.broken = true;
}

}  // namespace uct::ib
