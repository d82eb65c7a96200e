#include "uct/ib/rc/channel.h"

#include <bit>

#include "ucs/sys/host.h"
#include "ucs/util/error.h"
#include "uct/ib/rc/group.h"

namespace uct::ib {
namespace {

using namespace std::chrono_literals;

constexpr int kMostReads = 16;
// Soft-RoCE takes 7 to mean for ever.
constexpr uint8_t kRetries = 6;
// A receiver that is slow to refill its queue is waited for without end, and asked again after 0.64 ms.
constexpr uint8_t kEndlessRetries = 7;
constexpr uint8_t kReceiverNotReadyDelay = 12;

// An adapter waits 4.096 us times two to this power.
uint8_t timeout_exponent(const ucs::Settings& settings) {
  // It is also how long a lost packet can hold things up.
  const std::chrono::nanoseconds share = std::min<std::chrono::nanoseconds>(settings.peer_timeout / (kRetries + 1), 5s);
  const std::chrono::nanoseconds wanted = settings.rc_timeout.value_or(share);
  return std::clamp<int>(static_cast<int>(std::bit_width(static_cast<uint64_t>(wanted.count()) / 4096)) - 1, 8, 31);
}

std::string failure_text(ibv_wc_status status) {
  if (status == IBV_WC_RETRY_EXC_ERR) return "its adapter has stopped answering (UCX_PEER_TIMEOUT)";
  if (status == IBV_WC_REM_ACCESS_ERR) return "its adapter refused a put or get, whose key may be stale";
  return fmt::format("the adapter reported: {}", ibv_wc_status_str(status));
}

}  // namespace

Channel::Channel(ChannelGroup& group, ChannelOwner& owner, RcLane* recipient)
    : group_(group),
      owner_(&owner),
      recipient_(recipient),
      serial_(uint64_t{group.next_serial()} << 32),
      first_psn_(ucs::random_word() & kPsnMask),
      credits_per_return_(group.credits() / 4) {
  ibv_qp_init_attr wanted = group.pair_attributes();
  wanted.qp_context = &events_;
  wanted.cap = {kDepth, 0, 1, 0, 0};
  pair_ = make_queue_pair(device().domain(), wanted);
  max_inline_ = wanted.cap.max_inline_data;
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_INIT;
  state.pkey_index = group.port().partition_index;
  state.port_num = group.port().number;
  state.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  check(ibv_modify_qp(pair_.get(), &state, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
        "cannot prepare an RC queue pair");
  short_request_.sg_list = &short_part_;
  short_request_.num_sge = 1;
  short_request_.opcode = IBV_WR_SEND_WITH_IMM;
  number_ = pair_->qp_num;
  group.enrol(number_, *this);
}

// The adapter must have done with the chunks before they are let go.
Channel::~Channel() {
  if (pair_) group_.forget(number_);
  pair_.reset();
}

const Device& Channel::device() const { return group_.device(); }

size_t Channel::max_message() const {
  return std::clamp<size_t>(std::min(group_.port().max_message, peer_.max_message), kMaxSend, size_t{1} << 30);
}

Terms Channel::terms() const {
  return {.probe_address = reinterpret_cast<uintptr_t>(group_.probe().data()),
          .probe_key = group_.probe().remote_key(),
          .pair = number_,
          .psn = first_psn_,
          .max_message = group_.port().max_message,
          .credits = group_.credits(),
          .reads = static_cast<uint16_t>(std::min(device().limits().max_qp_rd_atom, kMostReads)),
          .slot = device().slot()};
}

void Channel::start(const Path& path, const Terms& peer, const ucs::Settings& settings) {
  peer_ = peer;
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_RTR;
  state.ah_attr = route_of(group_.port(), path, settings);
  state.path_mtu = mtu_of(group_.port(), path);
  mtu_shift_ = 7 + state.path_mtu;
  state.dest_qp_num = peer.pair;
  state.rq_psn = peer.psn & kPsnMask;
  state.max_dest_rd_atomic = terms().reads;
  state.min_rnr_timer = kReceiverNotReadyDelay;
  check(ibv_modify_qp(pair_.get(), &state,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
        "cannot connect an RC queue pair");
  started_ = true;
  state.qp_state = IBV_QPS_RTS;
  state.sq_psn = first_psn_;
  state.timeout = timeout_exponent(settings);
  state.retry_cnt = kRetries;
  state.rnr_retry = kEndlessRetries;
  state.max_rd_atomic = std::min<int>({device().limits().max_qp_init_rd_atom, peer.reads, kMostReads});
  check(ibv_modify_qp(pair_.get(), &state,
                      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                          IBV_QP_MAX_QP_RD_ATOMIC),
        "cannot start an RC queue pair");
  credits_ = peer.credits;
}

void Channel::add(Work work) {
  if (work.op == Work::Op::kWrite && work.local.chunk) unconfirmed_write_ = true;
  if (work.transfer != nullptr) ++parts_in_flight_;
  at(queued_++) = std::move(work);
}

// A marker that finds no slot now will be the next work to get one.
uint64_t Channel::confirm() {
  if (!unconfirmed_write_ && (has_reached(needed_) || signalled_ >= needed_)) return needed_;
  marker_wanted_ = true;
  const uint64_t position = queued_ + 1;
  post();
  return position;
}

void Channel::probe() {
  marker_wanted_ = marker_wanted_ || has_reached(signalled_);
  post();
}

[[gnu::noinline]] void Channel::add_wanted() {
  if (marker_wanted_ && has_spare_slot()) {
    marker_wanted_ = false;
    push(Work::Op::kMarker);
    if (std::exchange(unconfirmed_write_, false)) needed_ = writes_confirmed_at_ = queued_;
  }
  if (credits_owed_ >= credits_per_return_ && has_spare_slot() && unposted_send() == 0)
    push(Work::Op::kSend).local = {};
}

[[gnu::always_inline]] inline void Channel::describe(const Work& work, ibv_send_wr& request, ibv_sge& part) {
  part = {reinterpret_cast<uintptr_t>(work.local.data), work.local.size,
          work.local.chunk ? work.local.chunk->key : work.local_key};
  request.sg_list = &part;
  request.num_sge = 1;
  request.send_flags = 0;
  if (work.op == Work::Op::kSend) [[likely]] {
    request.opcode = IBV_WR_SEND_WITH_IMM;
    request.imm_data = htobe32(std::exchange(credits_owed_, 0));
    if (part.length == 0) request.num_sge = 0;
    if (part.length <= max_inline_ && part.length != 0) request.send_flags = IBV_SEND_INLINE;
  } else if (work.op == Work::Op::kMarker) {
    // The second word of our own probe is there to be overwritten.
    part = {reinterpret_cast<uintptr_t>(group_.probe().data()) + sizeof(uint64_t), sizeof(uint64_t),
            group_.probe().local_key()};
    request.opcode = IBV_WR_RDMA_READ;
    request.wr.rdma = {peer_.probe_address, peer_.probe_key};
  } else {
    part.addr += work.prefix;
    part.length -= work.prefix;
    request.opcode = work.op == Work::Op::kRead ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE;
    request.wr.rdma = {work.remote_address, work.remote_key};
    if (work.op == Work::Op::kWrite && part.length <= max_inline_) request.send_flags = IBV_SEND_INLINE;
  }
}

void Channel::post() {
  if (failed_) [[unlikely]]
    return;
  if (marker_wanted_ || credits_owed_ >= credits_per_return_) [[unlikely]]
    add_wanted();
  if (posted_ == queued_) return;
  std::array<ibv_send_wr, kDepth> requests;
  std::array<ibv_sge, kDepth> parts;
  bool awaited = false;
  for (size_t i = 0; posted_ != queued_; ++i) {
    const Work& work = at(posted_);
    ibv_send_wr& request = requests[i];
    describe(work, request, parts[i]);
    request.wr_id = id_of(++posted_);
    request.next = posted_ != queued_ ? &request + 1 : nullptr;
    // Some adapters cannot tell a failover whether a write has landed.
    awaited = awaited || work.op != Work::Op::kSend;
    unsignalled_bytes_ += parts[i].length;
    extra_packets_ += extra_packets(parts[i].length);
    if (posted_ - signalled_ >= kSignalEvery || unsignalled_bytes_ >= Chunk::kSize ||
        (awaited && request.next == nullptr)) {
      signal(request);
    }
  }
  ring(requests.front());
}

[[gnu::cold, gnu::noinline]] void Channel::report_refusal(int error) {
  report("cannot post to its queue pair: " + ucs::errno_text(error));
}

[[gnu::noinline]] void Channel::on_completion(const ibv_wc& completion) {
  if (ReceiveBuffers::is_receive(completion)) return report(failure_text(completion.status));
  if (completion.wr_id >> 32 != serial_ >> 32) return;
  const uint64_t position = retired_ + static_cast<uint32_t>(completion.wr_id - id_of(retired_)) / 2;
  if (position > posted_) {
    flushed_ = flushed_ || position == posted_ + 1;
  } else if (completion.status == IBV_WC_SUCCESS) [[likely]] {
    retire_up_to(position);
    post();  // First, for a marker that is waiting.
    if (owner_ != nullptr) owner_->on_retired();
  } else {
    // Only an error other than a flush proves that the work before it succeeded.
    if (completion.status != IBV_WC_WR_FLUSH_ERR && !failed_ && position > retired_) retire_up_to(position - 1);
    report(failure_text(completion.status));
  }
}

void Channel::retire_up_to(uint64_t position) {
  for (uint64_t next = std::exchange(retired_, position); next != position; ++next) {
    Work& work = at(next);
    if (work.transfer != nullptr) [[unlikely]] {
      --parts_in_flight_;
      if (owner_ != nullptr) owner_->on_part_ended(work, true);
      work.transfer = nullptr;
    }
    work.local.chunk.reset();
  }
}

[[gnu::cold]] void Channel::report(std::string reason) {
  if (!std::exchange(failed_, true) && owner_ != nullptr) owner_->on_broken(std::move(reason));
}

// The flush of one last request shows that the adapter has done with all before it.
void Channel::close() {
  if (closed_at_ != ud::Time::max()) return;
  failed_ = true;
  closed_at_ = ucs::Clock::now();
  if (!started_) return finish_closing();
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_ERR;
  ibv_send_wr request{};
  ibv_sge part{};
  Work marker;
  marker.op = Work::Op::kMarker;
  describe(marker, request, part);
  request.wr_id = id_of(posted_ + 1);
  request.send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  if (ibv_modify_qp(pair_.get(), &state, IBV_QP_STATE) != 0) return finish_closing();
  flushed_ = ibv_post_send(pair_.get(), &request, &refused) != 0;
  group_.await_drain(*this);
}

bool Channel::is_quiet(ud::Time now) const {
  const auto waited = now - closed_at_;
  const bool receives_done = events_.last_receive_done || !device().reports_last_receive() || waited > 100ms;
  return (flushed_ && receives_done) || waited > 1s || device().is_dead();
}

void Channel::finish_closing() {
  ibv_qp_attr state{};
  ibv_qp_init_attr unused{};
  if (started_ && recipient_ != nullptr &&
      ibv_query_qp(pair_.get(), &state, IBV_QP_STATE | IBV_QP_RQ_PSN, &unused) == 0 && state.qp_state == IBV_QPS_ERR) {
    expected_psn_ = state.rq_psn;
  }
  group_.forget(number_);
  pair_.reset();
  parts_in_flight_ = 0;
  if (owner_ == nullptr) return;
  for (uint64_t position = retired_; position != queued_; ++position) {
    Work& work = at(position);
    if (work.transfer != nullptr) owner_->on_part_ended(work, false);
    work.transfer = nullptr;
  }
  owner_->on_drained();
}

uint64_t Channel::packets_of(const Work& work) const {
  const size_t prefix = work.op == Work::Op::kWrite ? work.prefix : 0;
  return 1 + (work.op == Work::Op::kMarker ? 0 : extra_packets(work.local.size - prefix));
}

void Channel::hold_unacknowledged(StreamRemains& remains) {
  uint64_t through = 0, posted = 0;
  for (uint64_t position = retired_; position != queued_; ++position) {
    const Work& work = at(position);
    through += packets_of(work);
    if (position < posted_) posted = through;
    if (work.op == Work::Op::kSend) remains.hold_sent(work.local.bytes(), through);
    if (work.op == Work::Op::kWrite && work.local.chunk) remains.hold_written(work.local.bytes(), through);
  }
  remains.set_packets(expected_psn_, first_psn_ + posted_ + extra_packets_ - posted, posted);
}

}  // namespace uct::ib
