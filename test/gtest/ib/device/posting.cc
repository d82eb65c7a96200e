// Checking work requests and queueing them.
#include <cstring>
#include <utility>

#include "ib/device/objects.h"

namespace test_verbs {
namespace {

// The length of all entries, unless one of them is empty: some adapters read that as 2 GiB.
std::optional<size_t> length_of(std::span<const ibv_sge> sges) {
  size_t length = 0;
  for (const ibv_sge& sge : sges) {
    if (sge.length == 0) return std::nullopt;
    length += sge.length;
  }
  return length;
}

int queue_send(Qp& qp, const ibv_send_wr& wr, unsigned lag) {
  const bool datagram = qp.qp_type == IBV_QPT_UD, inlined = (wr.send_flags & IBV_SEND_INLINE) != 0;
  const bool sends = wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_SEND_WITH_IMM;
  if (qp.attr.qp_state < IBV_QPS_RTS) return breach("send posted before RTS");
  if (qp.posted - qp.retired >= qp.caps.max_send_wr) return breach("send queue overflow", ENOMEM);
  if (!sends && (datagram || (wr.opcode != IBV_WR_RDMA_READ && wr.opcode != IBV_WR_RDMA_WRITE))) {
    return breach("opcode " + std::to_string(wr.opcode) + " is not offered on this queue pair");
  }
  if (static_cast<unsigned>(wr.num_sge) > qp.caps.max_send_sge) return breach("too many gather entries");
  Request request{wr, {wr.sg_list, wr.sg_list + wr.num_sge}, {}, 0, qp.posted + 1, lag};
  const auto length = length_of(request.sges);
  if (!length) return breach("a gather entry is empty");
  request.length = *length;
  if (*length > (datagram ? qp.device->plan.mtu : qp.device->plan.max_message)) {
    return breach("a message of " + std::to_string(*length) + " bytes is beyond the port's limit");
  }
  if (inlined && (wr.opcode == IBV_WR_RDMA_READ || *length > qp.caps.max_inline_data)) {
    return breach("a request cannot be inline");
  }
  if (datagram && live<Ah>(wr.wr.ud.ah).pd != qp.pd) return breach("an address handle is of another domain");
  if (datagram) ++live<Ah>(wr.wr.ud.ah).queued;
  if (inlined) {
    for (const ibv_sge& sge : std::exchange(request.sges, {})) {
      const auto* bytes = reinterpret_cast<const std::byte*>(sge.addr);
      request.inlined.insert(request.inlined.end(), bytes, bytes + sge.length);
    }
  }
  ++qp.posted;
  qp.requests.push_back(std::move(request));
  mark_busy(qp);
  return 0;
}

int queue_receive(ReceiveQueue& queue, const ibv_recv_wr& wr) {
  if (queue.held >= queue.depth) return breach("receive queue overflow", ENOMEM);
  if (wr.num_sge > queue.max_sges) return breach("too many scatter entries");
  Receive receive{wr.wr_id, {wr.sg_list, wr.sg_list + wr.num_sge}};
  if (!length_of(receive.sges)) return breach("a scatter entry is empty");
  // The buffer is the adapter's from now on, so spoil it for whoever still reads it.
  for (const ibv_sge& sge : receive.sges) {
    std::memset(reinterpret_cast<void*>(sge.addr), 0xa5, std::min(sge.length, 128U));
  }
  ++queue.held;
  queue.posted.push_back(std::move(receive));
  return 0;
}

template <typename Wr, typename Queue>
int post_chain(Wr* wr, Wr** bad_wr, Queue queue) {
  for (; wr != nullptr; wr = wr->next) {
    if (const int error = queue(*wr)) {
      *bad_wr = wr;
      return error;
    }
  }
  return 0;
}

}  // namespace

int post_send(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  const auto lock = lock_fabric();
  Qp& qp = live<Qp>(handle);
  ++qp.device->counters.doorbells;
  unsigned lag = qp.requests.empty() ? fabric().random() % (fabric().plan.lag + 1) : 0;
  return post_chain(wr, bad_wr, [&](const ibv_send_wr& one) { return queue_send(qp, one, std::exchange(lag, 0)); });
}

int post_recv(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const auto lock = lock_fabric();
  Qp& qp = live<Qp>(handle);
  if (qp.attr.qp_state == IBV_QPS_ERR) mark_busy(qp);
  return post_chain(wr, bad_wr, [&](const ibv_recv_wr& one) {
    if (qp.srq != nullptr || qp.attr.qp_state == IBV_QPS_RESET) return breach("the queue pair takes no receives");
    return queue_receive(qp.own_receives, one);
  });
}

int post_srq_recv(ibv_srq* handle, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const auto lock = lock_fabric();
  Srq& srq = live<Srq>(handle);
  return post_chain(wr, bad_wr, [&](const ibv_recv_wr& one) { return queue_receive(srq.receives, one); });
}

}  // namespace test_verbs
