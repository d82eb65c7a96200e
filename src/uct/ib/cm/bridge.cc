#include "uct/ib/cm/bridge.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>

#include "ucs/log/log.h"
#include "ucs/net/socket.h"
#include "ucs/util/error.h"

namespace uct::ib::cm {
namespace {

constexpr uint64_t kGreeting = 0x01'6d63'72'65636c73;  // "slcercm", version 1.
constexpr int kMostResolveMs = 2000;
constexpr uint8_t kRetries = 6;  // Soft-RoCE takes 7 to mean for ever.
constexpr uint8_t kForEver = 7;
constexpr uint8_t kShortRnrTimer = 14;  // 1.28 ms.

// Ends a step, and with it the Bridge.
struct Ended {
  int error;
};

void require(bool done, const char* call) {
  if (!done) ucs::throw_errno(call);
}

int resolve_ms(std::chrono::nanoseconds timeout) {
  return static_cast<int>(std::clamp<long>(timeout / std::chrono::milliseconds(2), 1, kMostResolveMs));
}

}  // namespace

Bridge::Bridge(Id id, ucs::Poller& poller, std::chrono::nanoseconds timeout, Line& line)
    : poller_(poller), timeout_(timeout), deadline_(ucs::Clock::now() + timeout), id_(std::move(id)) {
  own(*id_);
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) == 0, "socketpair");
  socket_ = ucs::Descriptor(ends[0]);
  line.socket = ucs::Descriptor(ends[1]);
  line.state = state_;
}

// Private data may arrive padded.
bool Bridge::is_peer(const rdma_conn_param& request) {
  return request.private_data_len >= sizeof kGreeting && ucs::load<uint64_t>(request.private_data) == kGreeting;
}

void Bridge::call(const ucs::SocketAddress& remote) {
  require(rdma_resolve_addr(id_.get(), nullptr, const_cast<sockaddr*>(remote.get()), resolve_ms(timeout_)) == 0,
          "rdma_resolve_addr");
  socket_watch_.emplace(poller_, socket_.get(), EPOLLRDHUP, [this] { on_tick(); });
}

void Bridge::answer() {
  make_queue_pair();
  for (const ibv_qp_state state : {IBV_QPS_RTR, IBV_QPS_RTS}) move_to(state);
  rdma_conn_param parameters = connection_parameters();
  require(rdma_accept(id_.get(), &parameters) == 0, "rdma_accept");
  answered_ = true;
}

template <typename Step>
void Bridge::guarded(Step step) {
  try {
    step();
  } catch (const Ended& ended) {
    end(ended.error);
  } catch (const std::exception& error) {
    ucs::log::diag("rdmacm: {}", error.what());
    end(state_->connected ? ECONNRESET : EHOSTUNREACH);
  }
}

// Destroying the identifier is what tells the peer.
void Bridge::end(int error) {
  state_->error = error;
  delete this;
}

void Bridge::on_event(rdma_cm_event_type event, int status) {
  guarded([&] {
    switch (event) {
      case RDMA_CM_EVENT_ADDR_RESOLVED:
        return require(rdma_resolve_route(id_.get(), resolve_ms(timeout_)) == 0, "rdma_resolve_route");
      case RDMA_CM_EVENT_ROUTE_RESOLVED: {
        make_queue_pair();
        rdma_conn_param parameters = connection_parameters();
        return require(rdma_connect(id_.get(), &parameters) == 0, "rdma_connect");
      }
      case RDMA_CM_EVENT_CONNECT_RESPONSE:
        for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) move_to(state);
        require(rdma_establish(id_.get()) == 0, "rdma_establish");
        [[fallthrough]];
      case RDMA_CM_EVENT_ESTABLISHED:
        state_->connected = true;
        return read_socket();
      case RDMA_CM_EVENT_DISCONNECTED:
        take_completions();
        throw Ended{0};
      case RDMA_CM_EVENT_REJECTED:
        throw Ended{ECONNREFUSED};
      case RDMA_CM_EVENT_ADDR_CHANGE:
        return;
      default:
        ucs::log::diag("rdmacm: {}, with status {}", rdma_event_str(event), status);
        throw Ended{state_->connected ? ECONNRESET : EHOSTUNREACH};
    }
  });
}

void Bridge::on_tick() {
  guarded([&] {
    const auto now = ucs::Clock::now();
    pollfd user{socket_.get(), POLLRDHUP, 0};
    const bool abandoned = poll(&user, 1, 0) > 0;
    if (state_->connected && !abandoned) deadline_ = now + timeout_;
    if (now >= deadline_ || (abandoned && !state_->connected && !answered_)) throw Ended{ETIMEDOUT};
    // An idle queue pair would never notice that its peer has gone.
    if (state_->connected && !sending_) post_send(0);
  });
}

bool Bridge::owes_bytes() const {
  char byte = 0;
  return (answered_ || state_->connected) && (sending_.value_or(0) != 0 || recv(socket_.get(), &byte, 1, MSG_PEEK) > 0);
}

void Bridge::make_queue_pair() {
  device_ = Device::open(ibv_get_device_name(id_->verbs->device));
  channel_ = made(ibv_create_comp_channel(device_->context()), "ibv_create_comp_channel");
  make_nonblocking(channel_->fd);
  completions_ = made(ibv_create_cq(device_->context(), kReceives + 1, nullptr, channel_.get(), 0), "ibv_create_cq");
  check(ibv_req_notify_cq(completions_.get(), 0), "ibv_req_notify_cq");

  ibv_qp_init_attr wanted{};
  wanted.send_cq = wanted.recv_cq = completions_.get();
  wanted.cap = {.max_send_wr = 1, .max_recv_wr = kReceives, .max_send_sge = 1, .max_recv_sge = 1, .max_inline_data = 0};
  wanted.qp_type = IBV_QPT_RC;
  wanted.sq_sig_all = 1;
  wanted.qp_context = &events_;
  queue_pair_ = made(ibv_create_qp(device_->domain(), &wanted), "ibv_create_qp");
  move_to(IBV_QPS_INIT);
  slots_.emplace(*device_, kSlotsSize);
  for (uint64_t slot = 0; slot < kReceives; ++slot) post_receive(slot);

  channel_watch_.emplace(poller_, channel_->fd, EPOLLIN, [this] { guarded([this] { take_completions(); }); });
}

void Bridge::move_to(ibv_qp_state state) {
  ibv_qp_attr attributes{};
  attributes.qp_state = state;
  int fields = 0;
  require(rdma_init_qp_attr(id_.get(), &attributes, &fields) == 0, "rdma_init_qp_attr");
  attributes.qp_access_flags = 0;
  attributes.min_rnr_timer = kShortRnrTimer;
  // 4.096 microseconds times two to this power. All the retries fit in half of the timeout.
  const auto units = static_cast<uint64_t>(timeout_.count()) / 4096 / (kRetries + 1) / 2;
  attributes.timeout = static_cast<uint8_t>(std::clamp(static_cast<int>(std::bit_width(units)) - 1, 12, 20));
  check(ibv_modify_qp(queue_pair_.get(), &attributes, fields), "ibv_modify_qp");
}

rdma_conn_param Bridge::connection_parameters() const {
  rdma_conn_param parameters{};
  parameters.private_data = &kGreeting;
  parameters.private_data_len = sizeof kGreeting;
  parameters.retry_count = kRetries;
  parameters.rnr_retry_count = kForEver;  // As with TCP, a peer that is merely stopped is not dead.
  parameters.qp_num = queue_pair_->qp_num;
  return parameters;
}

void Bridge::take_completions() {
  ibv_cq* queue = nullptr;
  void* unused = nullptr;
  if (ibv_get_cq_event(channel_.get(), &queue, &unused) == 0) {
    ibv_ack_cq_events(queue, 1);
    check(ibv_req_notify_cq(queue, 0), "ibv_req_notify_cq");
  }
  bool sent = false;
  ibv_wc done{};
  for (int count = 0; (count = ibv_poll_cq(completions_.get(), 1, &done)) != 0;) {
    if (count < 0 || done.status != IBV_WC_SUCCESS) {
      throw Ended{done.status == IBV_WC_RETRY_EXC_ERR ? ETIMEDOUT : ECONNRESET};
    }
    if (done.wr_id == kSendSlot) {
      sent = true;
      continue;
    }
    // If the socket is closed, what it was given before is still to be sent. If it is full, this is no handshake.
    if (!ucs::send_whole(socket_.get(), ucs::bytes_at(bytes_of(done.wr_id), done.byte_len)) && errno != EPIPE) {
      throw Ended{ECONNRESET};
    }
    post_receive(done.wr_id);
  }
  if (!sent) return;
  sending_.reset();
  read_socket();
}

// With no send in flight, so that the socket's end is passed on only when the peer has all that came before it.
void Bridge::read_socket() {
  const ssize_t size = recv(socket_.get(), bytes_of(kSendSlot), kChunk, 0);
  if (size > 0) return post_send(static_cast<size_t>(size));
  if (size == 0 || errno != EAGAIN) throw Ended{0};
  socket_watch_.emplace(poller_, socket_.get(), EPOLLIN, [this] { guarded([this] { read_socket(); }); });
}

ibv_sge Bridge::part_of(uint64_t slot, size_t size) const {
  return {reinterpret_cast<uintptr_t>(bytes_of(slot)), static_cast<uint32_t>(size), slots_->local_key()};
}

void Bridge::post_receive(uint64_t slot) {
  ibv_sge part = part_of(slot, kChunk);
  ibv_recv_wr request{.wr_id = slot, .next = nullptr, .sg_list = &part, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  check(ibv_post_recv(queue_pair_.get(), &request, &refused), "ibv_post_recv");
}

void Bridge::post_send(size_t size) {
  ibv_sge part = part_of(kSendSlot, size);
  ibv_send_wr request{};
  request.wr_id = kSendSlot;
  request.opcode = IBV_WR_SEND;
  request.sg_list = &part;
  request.num_sge = size != 0 ? 1 : 0;
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(queue_pair_.get(), &request, &refused), "ibv_post_send");
  sending_ = size;
  socket_watch_.reset();
}

}  // namespace uct::ib::cm
