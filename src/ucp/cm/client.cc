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
  worker.discards().refuse(std::move(lane));
}

ClientLane::ClientLane(Worker& worker, const ucs::SocketAddress& server, const ucs::SocketAddress& local,
                       uint64_t client_id)
    : Lane(uct::tcp::kTraits),
      worker_(worker),
      server_(server),
      local_(local),
      ticket_(as_ticket(ucs::random_word())),
      request_(pack_address(worker, false)),
      ways_(ways_in(worker.settings())) {
  const Request head{.ticket = ticket_, .client_id = client_id, .address_size = request_.size()};
  request_.insert(request_.begin(), ucs::bytes_of(head).begin(), ucs::bytes_of(head).end());
  try {
    worker_.desk().clients()[ticket_] = this;
    dial();
  } catch (...) {
    stop();
    throw;
  }
}

// Takes the first way that does not fail at once.
void ClientLane::dial() {
  line_ = {};
  while (!line_.socket && !ways_.empty()) open_line();
  if (!line_.socket) return worker_.defer(*this);
  requested_ = false;
  error_ = 0;
  reply_watch_.emplace(worker_.reactor().poller(), line_.socket.get(), EPOLLIN, [this] { run(); });
  worker_.reactor().keep_polling(kPollsWhileConnecting);
  if (try_request()) return;
  const auto held = worker_.service().lock();
  request_watch_.emplace(worker_.service().poller(), line_.socket.get(), EPOLLOUT, [this] {
    if (try_request()) request_watch_.reset();
  });
}

void ClientLane::open_line() try {
  if (ways_.front() == Way::kTcp) {
    line_.socket = ucs::start_connecting(server_, local_, worker_.settings().peer_timeout);
    if (const int error = errno; !line_.socket) return note_failure(error, ucs::errno_text(error));
    line_.local = ucs::SocketAddress::local_of(line_.socket.get());
  } else if (uct::Connector* rdmacm = worker_.desk().rdmacm(worker_)) {
    line_ = rdmacm->connect(server_, local_);
  } else if (worker_.settings().sockaddr_transports.is_all()) {
    ways_.erase(ways_.begin());  // Most hosts have no RDMA, and their users need not hear of it.
  } else {
    note_failure(ENODEV, worker_.desk().no_rdmacm());
  }
} catch (const ucs::Error& error) {
  // A fault on this side counts only if it is the first thing to go wrong.
  if (error.status() != UCS_ERR_UNREACHABLE && failures_.empty()) throw;
  note_failure(EHOSTUNREACH, error.what());
}

// Gives up the present way. The first one decides the status.
void ClientLane::note_failure(int error, std::string_view reason) {
  if (failures_.empty() && error == ETIMEDOUT) status_ = UCS_ERR_ENDPOINT_TIMEOUT;
  failures_ +=
      fmt::format("{}{}{}", failures_.empty() ? "" : "; ", reason, ways_.front() == Way::kRdmacm ? " (by rdmacm)" : "");
  ways_.erase(ways_.begin());
}

// False if the socket is still connecting.
bool ClientLane::try_request() {
  requested_ = ucs::send_whole(line_.socket.get(), request_);
  if (requested_) return true;
  if (errno == EAGAIN) return false;
  error_ = errno;
  shutdown(line_.socket.get(), SHUT_RDWR);
  return true;
}

void ClientLane::run() try {
  using State = ucs::MessageReader::State;
  if (!line_.socket) return fail(status_, failures_);
  const State state = reader_.read(line_.socket.get(), sizeof(Reply));
  if (state == State::kWhole) on_reply(ucs::load<Reply>(reader_.bytes().data()));
  if (state == State::kEnded) on_line_ended();
} catch (const ucs::Error& error) {
  fail(error.status(), error.what());
}

void ClientLane::on_line_ended() {
  hang_up();
  // The kernel reports an error once, to whichever call comes first.
  int error = error_ != 0 && error_ != EPIPE ? error_ : reader_.error();
  if (line_.state) error = line_.state->error;
  const bool closed = error == 0 || error == ECONNRESET;
  if (closed && accepted_) {
    // The server may have sent and closed. Its lane is on its way, unless this side has had to refuse it.
    line_.socket = {};
    lane_deadline_.emplace(worker_.reactor().poller(),
                           [this] { fail(UCS_ERR_UNREACHABLE, "the server accepted, but its lane never arrived"); });
    return lane_deadline_->start(worker_.settings().peer_timeout);
  }
  if (closed) return fail(UCS_ERR_CONNECTION_RESET, "it closed the connection without a reply");
  note_failure(error, ucs::errno_text(error));
  // A server that may have the request must not get it twice.
  if (line_.state ? line_.state->connected.load() : requested_) return fail(status_, failures_);
  dial();
  if (line_.socket) endpoint_->make_exclusive(ends());
}

void ClientLane::on_reply(const Reply& reply) {
  reader_.clear();
  switch (reply.protocol == kProtocol ? reply.verdict : Verdict{}) {
    case Verdict::kRejected:
      return fail(UCS_ERR_REJECTED, "the server rejected this client");
    case Verdict::kNoTransport:
      return fail(UCS_ERR_UNREACHABLE, "the server found no transport in common that works; its log has the reasons");
    case Verdict::kOnThisSocket:
      hang_up();
      for (const auto& transport : worker_.transports()) {
        auto* tcp = as_tcp(*transport);
        if (tcp != nullptr && !line_.state) return give_way_to(tcp->take_over(std::move(line_.socket)), reply.server);
      }
      break;
    case Verdict::kOnOtherLane:
      accepted_ = true;
      return;
  }
  fail(UCS_ERR_UNREACHABLE, "what listens there does not speak this version of Sluice's protocol");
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
  line_.socket = {};
  worker_.desk().clients().erase(ticket_);
}

void ClientLane::fail(ucs_status_t status, std::string_view reason) {
  stop();
  owner().on_failure(status, reason);
}

}  // namespace ucp::cm
