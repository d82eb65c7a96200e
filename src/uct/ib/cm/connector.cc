#include "uct/ib/cm/connector.h"

#include <unistd.h>

#include <cerrno>
#include <deque>
#include <thread>

#include "ucs/log/log.h"
#include "ucs/util/error.h"
#include "uct/ib/cm/bridge.h"
#include "uct/transport.h"

namespace uct::ib::cm {
namespace {

// Connections that a listener's worker has yet to take. More are refused.
constexpr size_t kBacklog = 1024;
constexpr int kEventsAtOnce = 16;
constexpr std::chrono::nanoseconds kLongestLinger = std::chrono::seconds(2);

ucs::SocketAddress address_from(const sockaddr* address) { return {address, sizeof(sockaddr_in6)}; }

// As TCP would choose it. Binding to it tells at once whether an RDMA device is on that route, and gives a port.
ucs::SocketAddress source_for(const ucs::SocketAddress& remote) {
  const ucs::Descriptor probe(socket(remote.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!probe || ::connect(probe.get(), remote.get(), remote.size()) != 0) {
    throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", ucs::errno_text(errno));
  }
  sockaddr_storage source = ucs::SocketAddress::local_of(probe.get()).storage();
  reinterpret_cast<sockaddr_in&>(source).sin_port = 0;  // At the same place in both families.
  return address_from(reinterpret_cast<sockaddr*>(&source));
}

class EventChannel : ucs::Pinned {
 public:
  EventChannel() {
    // Otherwise librdmacm would go through every device that libibverbs lists before it found out.
    if (access("/dev/infiniband", F_OK) == 0) channel_.reset(rdma_create_event_channel());
    if (!channel_ && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) ucs::throw_errno("cannot start rdmacm");
    if (!channel_)
      throw ucs::Error(UCS_ERR_UNREACHABLE, "cannot open /dev/infiniband/rdma_cm: {}", ucs::errno_text(errno));
    descriptor_ = ucs::Descriptor(channel_->fd);
    make_nonblocking(channel_->fd);
  }
  ~EventChannel() { channel_->fd = -1; }

  rdma_event_channel* get() const { return channel_.get(); }

 private:
  Handle<rdma_event_channel, rdma_destroy_event_channel> channel_;
  ucs::Descriptor descriptor_;  // So that a forked child cannot keep the connections open.
};

// Its members, and its ports' and bridges', are under the service thread's lock.
class RdmaConnector final : public Connector {
 public:
  explicit RdmaConnector(Host& host);
  ~RdmaConnector() override;

  std::unique_ptr<Port> listen(const ucs::SocketAddress& local, ucs::Poller& poller,
                               std::function<void(Line)> handler) override;
  Line connect(const ucs::SocketAddress& remote, const ucs::SocketAddress& local) override;

 private:
  class RdmaPort;

  Id bind(const ucs::SocketAddress& local) const;
  template <typename Start>
  void add_bridge(Id id, Line& line, Start start);
  void take_events();
  void admit(RdmaPort& port, Id id, bool is_peer);
  void tick();

  ucs::ServiceThread& service_;
  std::chrono::nanoseconds timeout_;
  EventChannel events_;
  ucs::List<Bridge> bridges_;
  std::optional<ucs::Watch> watch_;
  std::optional<ucs::Timer> ticker_;  // While there are bridges.
};

class RdmaConnector::RdmaPort final : public Port, public IdOwner {
 public:
  RdmaPort(ucs::ServiceThread& service, Id id, ucs::Poller& poller, std::function<void(Line)> handler)
      : service_(service),
        id_(std::move(id)),
        address_(address_from(rdma_get_local_addr(id_.get()))),
        handler_(std::move(handler)),
        watch_(poller, arrival_.fd(), EPOLLIN, [this] { hand_over(); }) {
    own(*id_);
  }
  ~RdmaPort() override {
    const auto held = service_.lock();
    id_.reset();
  }

  ucs::SocketAddress address() const override { return address_; }
  void on_event(rdma_cm_event_type event, int /*status*/) override {
    ucs::log::diag("rdmacm: the listener at {} got {}", address_.text(), rdma_event_str(event));
  }

  bool has_room() const { return arrived_.size() < kBacklog; }
  void add(Line line) {
    arrived_.push_back(std::move(line));
    arrival_.raise();
  }

 private:
  void hand_over() {
    arrival_.take();
    std::deque<Line> lines;
    {
      const auto held = service_.lock();
      lines.swap(arrived_);
    }
    for (Line& line : lines) {
      try {
        handler_(std::move(line));
      } catch (...) {
        ucs::report_exception("refused a connection");
      }
    }
  }

  ucs::ServiceThread& service_;
  Id id_;
  ucs::SocketAddress address_;
  std::function<void(Line)> handler_;
  std::deque<Line> arrived_;
  ucs::Event arrival_;
  ucs::Watch watch_;
};

RdmaConnector::RdmaConnector(Host& host) : service_(host.service()), timeout_(host.settings().peer_timeout) {
  const auto held = service_.lock();
  watch_.emplace(service_.poller(), events_.get()->fd, EPOLLIN, [this] { take_events(); });
}

// A reply that was written to a TCP socket would be delivered after its close, so these get a while too.
RdmaConnector::~RdmaConnector() {
  const auto deadline = ucs::Clock::now() + std::min(timeout_, kLongestLinger);
  auto held = service_.lock();
  while (std::ranges::any_of(bridges_, &Bridge::owes_bytes) && ucs::Clock::now() < deadline) {
    held.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    held.lock();
  }
  bridges_.clear_and_dispose(std::default_delete<Bridge>());
  ticker_.reset();
  watch_.reset();
}

Id RdmaConnector::bind(const ucs::SocketAddress& local) const {
  rdma_cm_id* made = nullptr;
  if (rdma_create_id(events_.get(), &made, nullptr, RDMA_PS_TCP) != 0) ucs::throw_errno("rdma_create_id");
  Id id(made);
  int only_ipv6 = 0;
  if (local.family() == AF_INET6) {
    rdma_set_option(made, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only_ipv6, sizeof only_ipv6);
  }
  if (rdma_bind_addr(made, const_cast<sockaddr*>(local.get())) == 0) return id;
  const int error = errno;
  if (error == ENODEV) throw ucs::Error(UCS_ERR_UNREACHABLE, "no RDMA device has the address {}", local.text());
  throw ucs::Error(error == EADDRINUSE ? UCS_ERR_BUSY : UCS_ERR_INVALID_ADDR, "cannot bind to {} for RDMA: {}",
                   local.text(), ucs::errno_text(error));
}

std::unique_ptr<Connector::Port> RdmaConnector::listen(const ucs::SocketAddress& local, ucs::Poller& poller,
                                                       std::function<void(Line)> handler) {
  const auto held = service_.lock();
  Id id = bind(local);
  if (rdma_listen(id.get(), kBacklog) != 0) ucs::throw_errno("rdma_listen");
  return std::make_unique<RdmaPort>(service_, std::move(id), poller, std::move(handler));
}

Line RdmaConnector::connect(const ucs::SocketAddress& remote, const ucs::SocketAddress& local) {
  const auto held = service_.lock();
  Id id = bind(local ? local : source_for(remote));
  Line line{.socket = {}, .local = address_from(rdma_get_local_addr(id.get())), .remote = remote, .state = {}};
  try {
    add_bridge(std::move(id), line, [&](Bridge& bridge) { bridge.call(remote); });
  } catch (const ucs::Error& error) {
    throw ucs::Error(error.status() == UCS_ERR_IO_ERROR ? UCS_ERR_UNREACHABLE : error.status(), "{}", error.what());
  }
  return line;
}

template <typename Start>
void RdmaConnector::add_bridge(Id id, Line& line, Start start) {
  if (!ticker_) ticker_.emplace(service_.poller(), [this] { tick(); }).start(timeout_ / 4);
  auto bridge = std::make_unique<Bridge>(std::move(id), service_.poller(), timeout_, line);
  start(*bridge);
  bridges_.push_back(*bridge.release());
}

void RdmaConnector::take_events() {
  rdma_cm_event* next = nullptr;
  for (int i = 0; i < kEventsAtOnce && rdma_get_cm_event(events_.get(), &next) == 0; ++i) {
    const rdma_cm_event event = *next;
    const bool is_request = event.event == RDMA_CM_EVENT_CONNECT_REQUEST;
    const bool is_peer = is_request && Bridge::is_peer(event.param.conn);
    rdma_ack_cm_event(next);  // First, since destroying an identifier waits for this.
    IdOwner& owner = *static_cast<IdOwner*>((is_request ? event.listen_id : event.id)->context);
    is_request ? admit(static_cast<RdmaPort&>(owner), Id(event.id), is_peer)
               : owner.on_event(event.event, event.status);
  }
}

// Destroying the identifier of a request rejects it.
void RdmaConnector::admit(RdmaPort& port, Id id, bool is_peer) try {
  Line line{.socket = {},
            .local = address_from(rdma_get_local_addr(id.get())),
            .remote = address_from(rdma_get_peer_addr(id.get())),
            .state = {}};
  if (!is_peer || !port.has_room()) {
    return ucs::log::diag("dropped a connection from {}, {}", line.remote.text(),
                          is_peer ? "since too many are waiting" : "which is no client of this version of Sluice");
  }
  add_bridge(std::move(id), line, [](Bridge& bridge) { bridge.answer(); });
  port.add(std::move(line));
} catch (...) {
  ucs::report_exception("refused a connection");
}

void RdmaConnector::tick() {
  for (auto next = bridges_.begin(); next != bridges_.end();) next++->on_tick();
  bridges_.empty() ? ticker_.reset() : ticker_->start(timeout_ / 4);
}

}  // namespace

std::unique_ptr<Connector> open_connector(Host& host) { return std::make_unique<RdmaConnector>(host); }

}  // namespace uct::ib::cm
