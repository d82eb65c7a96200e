// What the adapters do with queued requests.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <utility>

#include "ib/device/objects.h"

#ifdef __SANITIZE_THREAD__
extern "C" void __tsan_ignore_thread_begin();
extern "C" void __tsan_ignore_thread_end();
#endif

namespace test_verbs {
namespace {

constexpr auto kLastWqeDelay = std::chrono::milliseconds(1);
constexpr unsigned kUnlimitedRnrRetries = 7;
// In place of a completion's status: the request must be tried again.
constexpr auto kNoAnswer = IBV_WC_RETRY_EXC_ERR, kNotReady = IBV_WC_RNR_RETRY_EXC_ERR;

using Pieces = std::vector<std::span<std::byte>>;

void note_drop(Device& device, const char* why) {
  ++device.counters.dropped;
  if (fabric().plan.trace) std::fprintf(stderr, "test verbs: %s: dropped a packet: %s\n", device.name, why);
}

std::optional<Pieces> local_memory(const Qp& qp, std::span<const ibv_sge> sges, unsigned access) {
  Pieces pieces;
  for (const ibv_sge& sge : sges) {
    std::byte* start = translate(qp, sge.lkey, false, sge.addr, sge.length, access);
    if (start == nullptr) {
      breach("a buffer is not, or is no longer, registered under its key with the access that it needs");
      return std::nullopt;
    }
    pieces.emplace_back(start, sge.length);
  }
  return pieces;
}

std::optional<Pieces> memory_of(const Qp& qp, Request& request) {
  if (request.sges.empty()) return Pieces{request.inlined};
  return local_memory(qp, request.sges, request.wr.opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0);
}

// False if it does not all fit.
bool copy_pieces(Pieces to, const Pieces& from) {
  auto out = to.begin();
  for (std::span<std::byte> piece : from) {
    while (!piece.empty()) {
      if (out == to.end()) return false;
      const size_t size = std::min(piece.size(), out->size());
      std::memmove(out->data(), piece.data(), size);
      piece = piece.subspan(size);
      if ((*out = out->subspan(size)).empty()) ++out;
    }
  }
  return true;
}

// A program may well look at memory that a peer reads or writes.
void copy_unseen(const Pieces& to, const Pieces& from) {
#ifdef __SANITIZE_THREAD__
  __tsan_ignore_thread_begin();
#endif
  copy_pieces(to, from);
#ifdef __SANITIZE_THREAD__
  __tsan_ignore_thread_end();
#endif
}

void finish_receive(Qp& qp, uint64_t id, ibv_wc completion, bool solicited = false) {
  completion.wr_id = id;
  complete(*static_cast<Cq*>(qp.recv_cq), {completion, &qp, 0}, solicited);
}

void flush_receive(Qp& qp, const Receive& receive) {
  ibv_wc completion{};
  completion.status = IBV_WC_WR_FLUSH_ERR;
  finish_receive(qp, receive.id, completion);
}

// Returns the status that the sender would get.
ibv_wc_status receive(Qp& qp, Device& sender, const ibv_send_wr& wr, const Pieces& message, ibv_wc completion) {
  if (qp.receives().posted.empty()) {
    ++sender.counters.not_ready;
    return kNotReady;
  }
  const Receive buffer = std::move(qp.receives().posted.front());
  qp.receives().posted.pop_front();
  completion.opcode = IBV_WC_RECV;
  completion.pkey_index = qp.attr.pkey_index;
  if (wr.opcode == IBV_WR_SEND_WITH_IMM) completion.wc_flags |= IBV_WC_WITH_IMM;
  completion.imm_data = wr.opcode == IBV_WR_SEND_WITH_IMM ? wr.imm_data : 0xdeadbeef;
  for (const auto& piece : message) completion.byte_len += piece.size();
  if (const auto room = local_memory(qp, buffer.sges, IBV_ACCESS_LOCAL_WRITE); !room) {
    completion.status = IBV_WC_LOC_PROT_ERR;
  } else if (!copy_pieces(*room, message)) {
    breach("a message of " + std::to_string(completion.byte_len) + " bytes does not fit its receive buffer");
    completion.status = IBV_WC_LOC_LEN_ERR;
  }
  finish_receive(qp, buffer.id, completion, (wr.send_flags & IBV_SEND_SOLICITED) != 0);
  if (completion.status == IBV_WC_SUCCESS) return IBV_WC_SUCCESS;
  break_qp(qp);
  return IBV_WC_REM_INV_REQ_ERR;
}

uint16_t pkey_of(const Qp& qp) { return qp.device->plan.pkeys[qp.attr.pkey_index]; }

// The queue pair that takes this packet, or null if it is dropped.
Qp* addressee(Device& from, const ibv_ah_attr& path, uint32_t number, ibv_qp_type type, uint16_t pkey) {
  auto [to, obstacle] = route(from, path);
  if (to != nullptr) {
    ++from.packets;
    ++to->packets;
    const auto found = to->qps.find(number);
    if (found == to->qps.end() || found->second->qp_type != type) {
      obstacle = "there is no such queue pair";
    } else if (const auto state = found->second->attr.qp_state; state < IBV_QPS_RTR || state == IBV_QPS_ERR) {
      obstacle = "the queue pair is before RTR or in error";
    } else if (!partitions_agree(pkey, pkey_of(*found->second))) {
      obstacle = "the P_Keys do not agree";
    } else {
      return found->second;
    }
  }
  note_drop(from, obstacle);
  return nullptr;
}

Qp* connected_peer(Qp& qp) {
  Qp* peer = addressee(*qp.device, qp.attr.ah_attr, qp.attr.dest_qp_num, IBV_QPT_RC, pkey_of(qp));
  if (peer == nullptr) return nullptr;
  if (peer->attr.dest_qp_num != qp.qp_num || route(*peer->device, peer->attr.ah_attr).to != qp.device) {
    note_drop(*qp.device, "the queue pair is connected elsewhere");
  } else if (peer->attr.rq_psn != qp.attr.sq_psn) {
    note_drop(*qp.device, "the PSNs do not agree");
  } else if (peer->attr.path_mtu != qp.attr.path_mtu) {
    breach("the two ends of a connection have different path MTUs");
  } else {
    return peer;
  }
  return nullptr;
}

ibv_wc_status deliver(Qp& qp, size_t index);

// Without a fence, sends and writes may take effect before an earlier read has fetched its bytes.
void overtake_read(Qp& qp, size_t read) {
  for (size_t index = read + 1; index < qp.requests.size(); ++index) {
    const ibv_send_wr& wr = qp.requests[index].wr;
    if (wr.opcode == IBV_WR_RDMA_READ || (wr.send_flags & IBV_SEND_FENCE) != 0) return;
    if (deliver(qp, index) != IBV_WC_SUCCESS) return;
  }
}

ibv_wc_status access_remotely(Qp& qp, size_t index, Qp& peer, const Pieces& local) {
  const Request& request = qp.requests[index];
  const bool reads = request.wr.opcode == IBV_WR_RDMA_READ;
  if (reads && (qp.attr.max_rd_atomic == 0 || qp.attr.max_rd_atomic > peer.attr.max_dest_rd_atomic)) {
    breach("max_rd_atomic is 0, or above the peer's max_dest_rd_atomic");
    return IBV_WC_REM_INV_REQ_ERR;
  }
  const unsigned access = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
  if ((peer.attr.qp_access_flags & access) == 0) {
    breach("the peer's queue pair does not allow this access");
    return IBV_WC_REM_INV_REQ_ERR;
  }
  if (request.length == 0) return IBV_WC_SUCCESS;
  const auto& far = request.wr.wr.rdma;
  std::byte* start = translate(peer, far.rkey, true, far.remote_addr, request.length, access);
  if (start == nullptr) {
    ++qp.device->counters.refused;
    raise_on(peer, IBV_EVENT_QP_ACCESS_ERR);
    break_qp(peer);
    return IBV_WC_REM_ACCESS_ERR;
  }
  const Pieces remote = {{start, request.length}};
  if (reads) overtake_read(qp, index);
  copy_unseen(reads ? local : remote, reads ? remote : local);
  (reads ? qp.device->counters.read_bytes : qp.device->counters.written_bytes) += request.length;
  return IBV_WC_SUCCESS;
}

// Gives a request on a connection its effect, once.
ibv_wc_status deliver(Qp& qp, size_t index) {
  Request& request = qp.requests[index];
  if (request.verdict.value_or(IBV_WC_SUCCESS) != IBV_WC_SUCCESS) return *request.verdict;
  const auto local = memory_of(qp, request);
  if (!local) return *(request.verdict = IBV_WC_LOC_PROT_ERR);
  Qp* peer = connected_peer(qp);
  if (peer == nullptr) return kNoAnswer;
  if (request.verdict) return *request.verdict;
  const bool sends = request.wr.opcode == IBV_WR_SEND || request.wr.opcode == IBV_WR_SEND_WITH_IMM;
  const auto status =
      sends ? receive(*peer, *qp.device, request.wr, *local, {}) : access_remotely(qp, index, *peer, *local);
  if (status == kNotReady) {
    // Each step of the table of RNR timers is about the square root of two, and 0 is the longest.
    const int step = peer->attr.min_rnr_timer == 0 ? 32 : peer->attr.min_rnr_timer;
    qp.retry_at = Clock::now() + std::chrono::microseconds(std::lround(10 * std::exp2(step / 2.0)));
    return status;
  }
  ++qp.device->counters.rc_packets;
  const size_t mtu = size_t{128} << qp.attr.path_mtu;
  if (status == IBV_WC_SUCCESS) peer->packets_taken += std::max<size_t>((request.length + mtu - 1) / mtu, 1);
  if (sends) qp.device->counters.sent_bytes += request.length;
  return *(request.verdict = status);
}

// The outcome of the first request, if it has one by now.
std::optional<ibv_wc_status> try_reliably(Qp& qp) {
  if (Clock::now() < qp.retry_at) return std::nullopt;
  if (qp.timeouts > qp.attr.retry_cnt) return IBV_WC_RETRY_EXC_ERR;
  const ibv_wc_status status = deliver(qp, 0);
  if (status == kNoAnswer) {
    ++qp.timeouts;
    qp.retry_at = qp.attr.timeout == 0 ? Clock::time_point::max()
                                       : Clock::now() + std::chrono::nanoseconds(4096LL << qp.attr.timeout);
    return std::nullopt;
  }
  qp.timeouts = 0;
  if (status == kNotReady && (qp.attr.rnr_retry == kUnlimitedRnrRetries || ++qp.refusals <= qp.attr.rnr_retry)) {
    return std::nullopt;
  }
  qp.refusals = 0;
  return status;
}

void arrive(Datagram& datagram) {
  const auto& target = datagram.wr.wr.ud;
  Qp* qp = addressee(*datagram.from, datagram.path, target.remote_qpn, IBV_QPT_UD, datagram.pkey);
  if (qp == nullptr) return;
  if (qp->attr.qkey != target.remote_qkey) return note_drop(*datagram.from, "the Q_Keys differ");
  if (datagram.payload.size() > qp->device->plan.mtu) {
    breach("a datagram is longer than the receiver's MTU");
    return;
  }
  ibv_grh header = routing_header(datagram);
  ibv_wc completion{};
  completion.src_qp = datagram.source_qp;
  completion.slid = datagram.from->plan.lid;
  completion.sl = datagram.path.sl;
  completion.wc_flags = datagram.path.is_global ? IBV_WC_GRH : 0;
  const Pieces message = {std::as_writable_bytes(std::span(&header, 1)), datagram.payload};
  if (receive(*qp, *datagram.from, datagram.wr, message, completion) == kNotReady) {
    note_drop(*datagram.from, "no receive is posted");
  }
}

ibv_wc_status send_datagram(Qp& qp) {
  Request& request = qp.requests.front();
  const auto local = memory_of(qp, request);
  if (!local) return IBV_WC_LOC_PROT_ERR;
  const ibv_ah_attr& path = static_cast<Ah*>(request.wr.wr.ud.ah)->path;
  Datagram datagram{qp.device, qp.qp_num, pkey_of(qp), path, request.wr, Payload(request.length), 0};
  copy_pieces({datagram.payload}, *local);
  ++qp.device->counters.ud_packets;
  qp.device->counters.sent_bytes += request.length;
  Fabric& all = fabric();
  for (int copies = all.chance(all.plan.weather.duplicate) ? 2 : 1; copies > 0; --copies) {
    if (all.chance(all.plan.weather.loss)) {
      note_drop(*qp.device, "it was lost");
    } else if (all.chance(all.plan.weather.reorder)) {
      datagram.lag = all.random() % 8;
      all.delayed.push_back(datagram);
    } else {
      arrive(datagram);
    }
  }
  return IBV_WC_SUCCESS;
}

void finish_request(Qp& qp, ibv_wc_status status) {
  const Request& request = qp.requests.front();
  if (status != IBV_WC_SUCCESS || qp.signal_all || (request.wr.send_flags & IBV_SEND_SIGNALED) != 0) {
    ibv_wc completion{};
    completion.wr_id = request.wr.wr_id;
    completion.status = status;
    completion.opcode = request.wr.opcode == IBV_WR_RDMA_READ    ? IBV_WC_RDMA_READ
                        : request.wr.opcode == IBV_WR_RDMA_WRITE ? IBV_WC_RDMA_WRITE
                                                                 : IBV_WC_SEND;
    completion.byte_len = completion.opcode == IBV_WC_RDMA_READ ? request.length : 0xdeadbeef;
    complete(*static_cast<Cq*>(qp.send_cq), {completion, &qp, request.number}, false);
  }
  if (qp.qp_type == IBV_QPT_UD) --static_cast<Ah*>(request.wr.wr.ud.ah)->queued;
  qp.requests.pop_front();
}

void flush_receives(Qp& qp) {
  for (const Receive& buffer : std::exchange(qp.own_receives.posted, {})) flush_receive(qp, buffer);
  if (!qp.last_wqe_at || Clock::now() < *qp.last_wqe_at) return;
  qp.last_wqe_at.reset();
  if (const auto buffer = std::exchange(qp.half_received, {})) flush_receive(qp, *buffer);
  raise_on(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void advance(Qp& qp, bool ignore_lag) {
  while (!qp.requests.empty()) {
    if (unsigned& lag = qp.requests.front().lag; lag > 0 && !ignore_lag) {
      --lag;
      break;
    }
    const auto status = qp.attr.qp_state != IBV_QPS_RTS ? IBV_WC_WR_FLUSH_ERR
                        : qp.qp_type == IBV_QPT_UD      ? send_datagram(qp)
                                                        : try_reliably(qp);
    if (!status) break;
    finish_request(qp, *status);
    if (*status == IBV_WC_SUCCESS || *status == IBV_WC_WR_FLUSH_ERR) continue;
    if (qp.qp_type == IBV_QPT_UD) {
      qp.attr.qp_state = IBV_QPS_SQE;
    } else {
      break_qp(qp);
    }
  }
  if (qp.attr.qp_state == IBV_QPS_ERR) flush_receives(qp);
}

}  // namespace

void mark_busy(Qp& qp) {
  Fabric& all = fabric();
  if (std::ranges::find(all.busy, &qp) == all.busy.end()) all.busy.push_back(&qp);
  if (std::exchange(all.pump_idle, false)) all.pump_alarm.notify_all();
}

void break_qp(Qp& qp) {
  const ibv_qp_state was = std::exchange(qp.attr.qp_state, IBV_QPS_ERR);
  if (was == IBV_QPS_ERR) return;
  mark_busy(qp);
  if (qp.srq == nullptr || !fabric().plan.last_wqe_event) return;
  qp.last_wqe_at = Clock::now() + kLastWqeDelay;
  // A message had begun to arrive. Its buffer comes back only just before the event.
  if (auto& posted = qp.receives().posted; was >= IBV_QPS_RTR && !posted.empty() && fabric().chance(0.5)) {
    qp.half_received = std::move(posted.front());
    posted.pop_front();
  }
}

void deliver_unacknowledged(Qp& qp) {
  const size_t count = fabric().random() % (qp.requests.size() + 1);
  for (size_t index = 0; index < count && qp.attr.qp_state == IBV_QPS_RTS; ++index) {
    if (qp.requests[index].wr.opcode == IBV_WR_RDMA_READ || deliver(qp, index) != IBV_WC_SUCCESS) return;
  }
}

void run(bool ignore_lag) {
  Fabric& all = fabric();
  for (Device& device : all.devices) {
    if (device.plan.fails_after == 0 || device.packets < device.plan.fails_after) continue;
    device.plan.fails_after = 0;
    change_link(device, false);
  }
  // The list may grow meanwhile.
  for (size_t index = 0; index < all.busy.size(); ++index) advance(*all.busy[index], ignore_lag);
  std::erase_if(all.delayed, [](Datagram& datagram) {
    if (datagram.lag-- > 0) return false;
    arrive(datagram);
    return true;
  });
  std::erase_if(all.busy, [](const Qp* qp) {
    const bool flushing = qp->attr.qp_state == IBV_QPS_ERR && !qp->own_receives.posted.empty();
    return qp->requests.empty() && !qp->last_wqe_at && !flushing;
  });
}

}  // namespace test_verbs
