#include "ucp/cm/client.h"

#include <cerrno>

#include "ucp/cm/desk.h"
#include "ucp/core/params.h"
#include "ucp/core/worker.h"
#include "ucp/wireup/route.h"
#include "ucs/sys/host.h"

namespace ucp::cm {

Endpoint& connect_to_listener(Worker& worker, const ucp_ep_params_t& params, EndpointUser user) {
  const unsigned flags = field_or(params, UCP_EP_PARAM_FIELD_FLAGS, &ucp_ep_params_t::flags);
  if ((flags & UCP_EP_PARAMS_FLAGS_CLIENT_SERVER) == 0) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "UCP_EP_PARAM_FIELD_SOCK_ADDR needs UCP_EP_PARAMS_FLAGS_CLIENT_SERVER");
  }
  const ucs::SocketAddress server(params.sockaddr.addr, params.sockaddr.addrlen);
  ucs::SocketAddress local;
  if (has(params, UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR))
    local = {params.local_sockaddr.addr, params.local_sockaddr.addrlen};
  const uint64_t client_id = (flags & UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID) != 0 ? worker.client_id() : 0;

  auto lane = std::make_unique<ClientLane>(worker, server, local, client_id);
  Endpoint& endpoint = worker.endpoints().create_exclusive({0, lane->ticket()}, lane->ends());
  lane->serve(endpoint);
  endpoint.await_server(std::move(lane));
  endpoint.claim(std::move(user), nullptr);
  return endpoint;
}

void deliver_to_client(Worker& worker, std::unique_ptr<uct::Lane> lane, uct::LaneKey key) {
  const auto& clients = worker.desk().clients();
  const auto found = clients.find(as_ticket(key.pair));
  if (found != clients.end()) return found->second->give_way_to(std::move(lane), key.peer);
  worker.discards().start(std::move(lane), uct::FlushMode::kCancel, [](uct::Pending& /*none*/) {});
}

ClientLane::ClientLane(Worker& worker, const ucs::SocketAddress& server, const ucs::SocketAddress& local,
                       uint64_t client_id)
    : Lane(uct::tcp::kTraits), worker_(worker), server_(server), ticket_(as_ticket(ucs::random_word())) {
  std::vector<std::byte> request = pack_address(worker_, false);
  const Request head{.ticket = ticket_, .client_id = client_id, .address_size = request.size()};
  request.insert(request.begin(), ucs::bytes_of(head).begin(), ucs::bytes_of(head).end());

  socket_ = ucs::start_connecting(server_, local, worker_.settings().peer_timeout);
  if (!socket_) {
    error_ = errno;
    worker_.defer(*this);
    return;
  }
  try {
    worker_.desk().clients()[ticket_] = this;
    reply_watch_.emplace(worker_.reactor().poller(), socket_.get(), EPOLLIN, [this] { run(); });
    worker_.reactor().keep_polling(kPollsWhileConnecting);
    if (try_request(request)) return;
    const auto held = worker_.service().lock();
    request_watch_.emplace(worker_.service().poller(), socket_.get(), EPOLLOUT, [this, request] {
      if (try_request(request)) request_watch_.reset();
    });
  } catch (...) {
    stop();
    throw;
  }
}

// False if the socket is still connecting.
bool ClientLane::try_request(ucs::Bytes request) {
  if (ucs::send_whole(socket_.get(), request)) return true;
  if (errno == EAGAIN) return false;
  error_ = errno;
  shutdown(socket_.get(), SHUT_RDWR);
  return true;
}

void ClientLane::run() {
  using State = ucs::MessageReader::State;
  const State state = socket_ ? reader_.read(socket_.get(), sizeof(Reply)) : State::kEnded;
  if (state == State::kWhole) return on_reply(ucs::load<Reply>(reader_.bytes().data()));
  if (state == State::kPartial) return;
  hang_up();
  // The kernel reports an error once, to whichever call comes first.
  const int error = error_ != 0 && error_ != EPIPE ? error_ : reader_.error();
  if (error == 0 || error == ECONNRESET)
    return fail(UCS_ERR_CONNECTION_RESET, "it closed the connection without a reply");
  fail(error == ETIMEDOUT ? UCS_ERR_ENDPOINT_TIMEOUT : UCS_ERR_UNREACHABLE, ucs::errno_text(error));
}

void ClientLane::on_reply(const Reply& reply) {
  hang_up();
  try {
    switch (reply.protocol == kProtocol ? reply.verdict : Verdict{}) {
      case Verdict::kRejected:
        return fail(UCS_ERR_REJECTED, "the server rejected this client");
      case Verdict::kNoTransport:
        return fail(UCS_ERR_UNREACHABLE, "the server found no transport in common; its log has the reasons");
      case Verdict::kOnThisSocket:
        for (const auto& transport : worker_.transports()) {
          if (auto* tcp = as_tcp(*transport)) return give_way_to(tcp->take_over(std::move(socket_)), reply.server);
        }
        break;
      case Verdict::kOnOtherLane:
        // That lane is on its way, unless this side has had to refuse it.
        socket_ = {};
        lane_deadline_.emplace(worker_.reactor().poller(), [this] {
          fail(UCS_ERR_UNREACHABLE, "the server accepted, but its lane never arrived");
        });
        return lane_deadline_->start(worker_.settings().peer_timeout);
    }
    fail(UCS_ERR_UNREACHABLE, "what listens there does not speak this version of Sluice's protocol");
  } catch (const ucs::Error& error) {
    fail(error.status(), error.what());
  }
}

void ClientLane::give_way_to(std::unique_ptr<uct::Lane> lane, uint64_t server) {
  endpoint_->replace_lane(std::move(lane), server);
}

// Only a discard flushes this lane. The user's flushes wait for the real one.
ucs_status_t ClientLane::flush(uct::FlushMode /*mode*/, uct::Completion& /*completion*/) {
  stop();
  return UCS_OK;
}

ucs_status_t ClientLane::pending_add(uct::Pending& pending) {
  enqueue(pending);
  return UCS_OK;
}

// Stops listening to the socket.
void ClientLane::hang_up() {
  reply_watch_.reset();
  const auto held = worker_.service().lock();
  request_watch_.reset();
}

void ClientLane::stop() {
  hang_up();
  unschedule();
  lane_deadline_.reset();
  socket_ = {};
  worker_.desk().clients().erase(ticket_);
}

void ClientLane::fail(ucs_status_t status, std::string_view reason) {
  stop();
  owner().on_failure(status, reason);
}

}  // namespace ucp::cm
