#include "ucp/cm/listener.h"

#include "ucp/cm/desk.h"
#include "ucp/core/params.h"
#include "ucp/core/worker.h"
#include "ucs/log/log.h"

namespace ucp::cm {
namespace {

using Params = ucp_listener_params_t;
using State = ucs::MessageReader::State;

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
      lobby_(worker.reactor().poller(), worker.settings().peer_timeout),
      acceptor_(worker.reactor().poller(), ucs::listen_at(address_in(params)),
                [this](ucs::Descriptor socket) { admit(std::move(socket)); }) {
  if ((conn_handler_.cb == nullptr) == (accept_handler_.cb == nullptr)) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM,
                     "a listener needs either a conn_handler or an accept_handler, and not both");
  }
}

Listener::~Listener() {
  for (const auto& request : arrived_) request->reject();
}

void Listener::admit(ucs::Descriptor socket) {
  worker_.reactor().keep_polling(kPollsWhileConnecting);
  lobby_.admit(std::move(socket),
               [this, reader = ucs::MessageReader()](ucs::Descriptor& guest) mutable { return hear(guest, reader); });
}

bool Listener::hear(ucs::Descriptor& socket, ucs::MessageReader& reader) {
  State state = reader.read(socket.get(), sizeof(Request));
  if (state != State::kWhole) return state == State::kEnded;
  const auto request = ucs::load<Request>(reader.bytes().data());
  if (request.protocol != kProtocol || request.address_size > kMaxAddress) {
    ucs::log::diag("dropped a connection from {}, which is no client of this version of Sluice",
                   ucs::SocketAddress::peer_of(socket.get()).text());
    return true;
  }
  state = reader.read(socket.get(), sizeof request + request.address_size);
  if (state != State::kWhole) return state == State::kEnded;
  Address address(reader.bytes().subspan(sizeof request));
  arrived_.push_back(std::make_unique<ConnRequest>(std::move(socket), request, std::move(address)));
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
