#include "ucp/cm/listener.h"

#include "ucp/cm/desk.h"
#include "ucp/core/params.h"
#include "ucp/core/worker.h"
#include "ucs/log/log.h"

namespace ucp::cm {
namespace {

using Params = ucp_listener_params_t;
using State = ucs::MessageReader::State;

// The kernel's choice of a TCP port may be taken for RDMA.
constexpr int kPortAttempts = 8;

ucs::SocketAddress address_in(const Params& params) {
  if (!has(params, UCP_LISTENER_PARAM_FIELD_SOCK_ADDR)) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "UCP_LISTENER_PARAM_FIELD_SOCK_ADDR is required");
  }
  return {params.sockaddr.addr, params.sockaddr.addrlen};
}

}  // namespace

Listener::Listener(Worker& worker, const Params& params)
    : worker_(worker),
      conn_handler_(field_or(params, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER, &Params::conn_handler)),
      accept_handler_(field_or(params, UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER, &Params::accept_handler)),
      lobby_(worker.reactor().poller(), worker.settings().peer_timeout) {
  const ucs::SocketAddress wanted = address_in(params);
  if ((conn_handler_.cb == nullptr) == (accept_handler_.cb == nullptr)) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM,
                     "a listener needs either a conn_handler or an accept_handler, and not both");
  }
  for (int attempts_left = kPortAttempts;; --attempts_left) {
    try {
      listen(wanted);
      return;
    } catch (const ucs::Error& error) {
      if (error.status() != UCS_ERR_BUSY || wanted.port() != 0 || attempts_left == 1) throw;
    }
  }
}

void Listener::listen(const ucs::SocketAddress& wanted) {
  const std::vector<Way> ways = ways_in(worker_.settings());
  address_ = wanted;
  if (std::ranges::count(ways, Way::kTcp) != 0) {
    acceptor_.emplace(worker_.reactor().poller(), ucs::listen_at(wanted), [this](ucs::Descriptor socket) {
      const int fd = socket.get();
      admit({std::move(socket), ucs::SocketAddress::local_of(fd), ucs::SocketAddress::peer_of(fd), nullptr});
    });
    address_ = ucs::SocketAddress::local_of(acceptor_->fd());
  }
  try {
    if (std::ranges::count(ways, Way::kRdmacm) != 0) listen_by_rdmacm();
  } catch (const ucs::Error& error) {
    // A port that is taken for RDMA would lead some of this listener's clients to another.
    if (!acceptor_ || error.status() == UCS_ERR_BUSY) throw;
    ucs::log::debug("{}", error.what());
  }
}

void Listener::listen_by_rdmacm() {
  uct::Connector* rdmacm = worker_.desk().rdmacm(worker_);
  if (rdmacm == nullptr) throw ucs::Error(UCS_ERR_NO_DEVICE, "cannot listen by rdmacm: {}", worker_.desk().no_rdmacm());
  rdma_port_ = rdmacm->listen(address_, worker_.reactor().poller(), [this](uct::Line line) { admit(std::move(line)); });
  address_ = rdma_port_->address();
}

Listener::~Listener() {
  for (const auto& request : arrived_) request->reject();
}

void Listener::admit(uct::Line line) {
  worker_.reactor().keep_polling(kPollsWhileConnecting);
  const auto guest = std::make_shared<uct::Line>(std::move(line));
  lobby_.admit(std::move(guest->socket), [this, guest, reader = ucs::MessageReader()](ucs::Descriptor& socket) mutable {
    return hear(*guest, socket, reader);
  });
}

// The lobby has the line's socket meanwhile.
bool Listener::hear(uct::Line& line, ucs::Descriptor& socket, ucs::MessageReader& reader) {
  State state = reader.read(socket.get(), sizeof(Request));
  if (state != State::kWhole) return state == State::kEnded;
  const auto request = ucs::load<Request>(reader.bytes().data());
  if (request.protocol != kProtocol || request.address_size > kMaxAddress) {
    ucs::log::diag("dropped a connection from {}, which is no client of this version of Sluice", line.remote.text());
    return true;
  }
  state = reader.read(socket.get(), sizeof request + request.address_size);
  if (state != State::kWhole) return state == State::kEnded;
  Address address(reader.bytes().subspan(sizeof request));
  line.socket = std::move(socket);
  arrived_.push_back(std::make_unique<ConnRequest>(std::move(line), request, std::move(address)));
  worker_.defer(*this);
  return true;
}

// One client at a time, and the handler last, since it may destroy this listener.
void Listener::run() {
  std::unique_ptr<ConnRequest> request = std::move(arrived_.front());
  arrived_.pop_front();
  if (!arrived_.empty()) worker_.defer(*this);
  if (conn_handler_.cb != nullptr)
    return conn_handler_.cb(worker_.desk().undecided().lend(std::move(request)), conn_handler_.arg);
  accept_handler_.cb(&request->accept(worker_, {}), accept_handler_.arg);
}

}  // namespace ucp::cm
