// Making queue pairs and shared receive queues, and moving a queue pair through its states.
#include <algorithm>
#include <bit>

#include "ib/device/objects.h"

namespace test_verbs {
namespace {

struct Transition {
  ibv_qp_type type;
  ibv_qp_state from, to;
  int required, optional;
};

constexpr int kPlace = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr Transition kTransitions[] = {
    {IBV_QPT_RC, IBV_QPS_RESET, IBV_QPS_INIT, kPlace | IBV_QP_ACCESS_FLAGS, 0},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_INIT, 0, kPlace | IBV_QP_ACCESS_FLAGS},
    {IBV_QPT_RC, IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPT_RC, IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
     IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPT_RC, IBV_QPS_RTS, IBV_QPS_RTS, 0, IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER},
    {IBV_QPT_UD, IBV_QPS_RESET, IBV_QPS_INIT, kPlace | IBV_QP_QKEY, 0},
    {IBV_QPT_UD, IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN, IBV_QP_QKEY},
    {IBV_QPT_UD, IBV_QPS_SQE, IBV_QPS_RTS, 0, IBV_QP_QKEY},
};

bool allows(const Qp& qp, ibv_qp_state to, int mask) {
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && qp.attr.qp_state != IBV_QPS_RESET)) return mask == 0;
  return std::ranges::any_of(kTransitions, [&](const Transition& step) {
    return step.type == qp.qp_type && step.from == qp.attr.qp_state && step.to == to &&
           (mask & ~step.optional) == step.required;
  });
}

// Copies the masked attributes. Returns the name of one that is out of range, or null.
const char* merge(ibv_qp_attr& into, const ibv_qp_attr& from, int mask, const DevicePlan& plan) {
  constexpr uint32_t kMost24Bits = 0xffffff;
  const char* wrong = nullptr;
  const auto take = [&](int bit, const char* name, auto ibv_qp_attr::*field, uint64_t least, uint64_t most) {
    if ((mask & bit) == 0) return;
    const uint64_t value = into.*field = from.*field;
    if (value < least || value > most) wrong = name;
  };
  take(IBV_QP_PKEY_INDEX, "pkey_index", &ibv_qp_attr::pkey_index, 0, plan.pkeys.size() - 1);
  take(IBV_QP_PORT, "port_num", &ibv_qp_attr::port_num, plan.port, plan.port);
  take(IBV_QP_ACCESS_FLAGS, "qp_access_flags", &ibv_qp_attr::qp_access_flags, 0, 15);
  take(IBV_QP_QKEY, "qkey", &ibv_qp_attr::qkey, 0, INT32_MAX);
  take(IBV_QP_PATH_MTU, "path_mtu", &ibv_qp_attr::path_mtu, IBV_MTU_256, std::countr_zero(plan.mtu / 128));
  take(IBV_QP_DEST_QPN, "dest_qp_num", &ibv_qp_attr::dest_qp_num, 0, kMost24Bits);
  take(IBV_QP_RQ_PSN, "rq_psn", &ibv_qp_attr::rq_psn, 0, kMost24Bits);
  take(IBV_QP_SQ_PSN, "sq_psn", &ibv_qp_attr::sq_psn, 0, kMost24Bits);
  take(IBV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", &ibv_qp_attr::max_dest_rd_atomic, 0, plan.max_reads);
  take(IBV_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", &ibv_qp_attr::max_rd_atomic, 0, plan.max_reads);
  take(IBV_QP_MIN_RNR_TIMER, "min_rnr_timer", &ibv_qp_attr::min_rnr_timer, 0, 31);
  take(IBV_QP_TIMEOUT, "timeout", &ibv_qp_attr::timeout, 0, 31);
  take(IBV_QP_RETRY_CNT, "retry_cnt", &ibv_qp_attr::retry_cnt, 0, 7);
  take(IBV_QP_RNR_RETRY, "rnr_retry", &ibv_qp_attr::rnr_retry, 0, 7);
  if ((mask & IBV_QP_AV) != 0) into.ah_attr = from.ah_attr;
  return wrong;
}

// As mlx5 does, it drops all work and all completions without a word.
void reset(Qp& qp) {
  purge_completions(qp);
  if (qp.half_received) {
    --qp.receives().held;
    ++qp.device->counters.lost_receives;
  }
  for (const Request& request : qp.requests) {
    if (qp.qp_type == IBV_QPT_UD) --static_cast<Ah*>(request.wr.wr.ud.ah)->queued;
  }
  std::erase(fabric().busy, &qp);
  qp.requests.clear();
  qp.own_receives.posted.clear();
  qp.own_receives.held = qp.timeouts = qp.refusals = qp.packets_taken = 0;
  qp.retired = qp.posted;
  qp.retry_at = {};
  qp.last_wqe_at.reset();
  qp.half_received.reset();
  qp.attr = {};
}

}  // namespace
}  // namespace test_verbs

using namespace test_verbs;

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  const auto lock = lock_fabric();
  const ibv_srq_attr& attr = srq_init_attr->attr;
  if (attr.max_wr < 1 || attr.max_wr > kMaxQueueDepth || attr.max_sge > kMaxSges) {
    breach("a shared receive queue is beyond the device's limits");
    return nullptr;
  }
  auto* srq = new Srq();
  enrol(static_cast<ibv_srq*>(srq), *srq, "shared receive queue", {&live<Pd>(pd)});
  srq->context = pd->context;
  srq->srq_context = srq_init_attr->srq_context;
  srq->pd = pd;
  srq->receives.depth = attr.max_wr;
  srq->receives.max_sges = static_cast<int>(attr.max_sge);
  return srq;
}

int ibv_destroy_srq(ibv_srq* srq) {
  auto lock = lock_fabric();
  await_acknowledgements(lock, live<Srq>(srq));
  return destroy(srq);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  const auto lock = lock_fabric();
  const ibv_qp_init_attr& init = *qp_init_attr;
  std::vector<Object*> parents = {&live<Pd>(pd), &live<Cq>(init.send_cq), &live<Cq>(init.recv_cq)};
  if (init.srq != nullptr) parents.push_back(&live<Srq>(init.srq));
  Device& device = *parents[0]->device;
  if ((init.qp_type != IBV_QPT_RC && init.qp_type != IBV_QPT_UD) || init.send_cq->context != pd->context ||
      init.recv_cq->context != pd->context || (init.srq != nullptr && init.srq->pd != pd) ||
      std::max(init.cap.max_send_wr, init.cap.max_recv_wr) > kMaxQueueDepth ||
      std::max(init.cap.max_send_sge, init.cap.max_recv_sge) > kMaxSges) {
    breach("a queue pair is beyond the device's limits, or its parts do not belong together");
    return nullptr;
  }
  // No breach, since only trying reveals this limit.
  if (init.cap.max_inline_data > device.plan.max_inline) {
    errno = EINVAL;
    return nullptr;
  }
  auto* qp = new Qp();
  enrol(static_cast<ibv_qp*>(qp), *qp, "queue pair", parents);
  qp->context = pd->context;
  qp->qp_context = init.qp_context;
  qp->pd = pd;
  qp->send_cq = init.send_cq;
  qp->recv_cq = init.recv_cq;
  qp->srq = init.srq;
  qp->qp_type = init.qp_type;
  qp->caps = init.cap;
  qp->signal_all = init.sq_sig_all != 0;
  qp->own_receives.depth = init.cap.max_recv_wr;
  qp->own_receives.max_sges = static_cast<int>(init.cap.max_recv_sge);
  // Numbers recur at once, and are the same on every device.
  qp->qp_num = 0x100;
  while (!device.qps.emplace(qp->qp_num, qp).second) ++qp->qp_num;
  if (qp->qp_type == IBV_QPT_RC) ++device.counters.rc_queue_pairs;
  return qp;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  const auto lock = lock_fabric();
  Qp& pair = live<Qp>(qp);
  const ibv_qp_state to = (attr_mask & IBV_QP_STATE) != 0 ? attr->qp_state : pair.attr.qp_state;
  if (!allows(pair, to, attr_mask & ~IBV_QP_STATE)) {
    // The caller may not have heard of an error yet.
    if (pair.attr.qp_state == IBV_QPS_ERR && qp->state != IBV_QPS_ERR) return errno = EINVAL;
    return breach("a queue pair cannot go from state " + std::to_string(pair.attr.qp_state) + " to " +
                  std::to_string(to) + " with mask " + std::to_string(attr_mask));
  }
  ibv_qp_attr merged = pair.attr;
  if (const char* wrong = merge(merged, *attr, attr_mask, pair.device->plan)) {
    return breach(std::string("a queue pair's ") + wrong + " is out of range");
  }
  if ((attr_mask & IBV_QP_AV) != 0 && check_path(*pair.device, merged.ah_attr) != 0) return errno;
  pair.attr = merged;
  if (to == IBV_QPS_RESET) reset(pair);
  if (to == IBV_QPS_ERR) break_qp(pair);
  qp->state = pair.attr.qp_state = to;
  return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* /*init_attr*/) {
  const auto lock = lock_fabric();
  const Qp& pair = live<Qp>(qp);
  *attr = pair.attr;
  if (fabric().plan.counts_packets) attr->rq_psn = (attr->rq_psn + pair.packets_taken) & 0xffffff;
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  auto lock = lock_fabric();
  Qp& pair = live<Qp>(qp);
  await_acknowledgements(lock, pair);
  if (const int error = check_unused(pair)) return error;
  reset(pair);
  pair.device->qps.erase(qp->qp_num);
  if (qp->qp_type == IBV_QPT_RC) --pair.device->counters.rc_queue_pairs;
  return destroy(qp);
}
