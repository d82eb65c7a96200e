#include "ucp/cm/conn_request.h"

#include <cerrno>

#include "ucp/cm/desk.h"
#include "ucp/core/worker.h"
#include "ucp/wireup/route.h"
#include "ucs/net/socket.h"

namespace ucp::cm {
namespace {

// A client says nothing between its request and the reply.
bool has_left(int socket) {
  char byte = 0;
  return recv(socket, &byte, 1, MSG_PEEK) >= 0 || errno != EAGAIN;
}

}  // namespace

ConnRequest::ConnRequest(ucs::Descriptor socket, const Request& request, Address address)
    : socket_(std::move(socket)),
      ends_{ucs::SocketAddress::local_of(socket_.get()), ucs::SocketAddress::peer_of(socket_.get())},
      request_(request),
      address_(std::move(address)) {}

std::unique_ptr<ConnRequest> ConnRequest::reclaim(ucp_conn_request_h handle) {
  ConnRequest& request = of(handle);
  const std::lock_guard held(request.lender_->mutex_);
  request.unlink();
  return std::unique_ptr<ConnRequest>(&request);
}

ucp_conn_request_h Undecided::lend(std::unique_ptr<ConnRequest> request) {
  const std::lock_guard held(mutex_);
  request->lender_ = this;
  requests_.push_back(*request);
  return request.release();
}

Endpoint& ConnRequest::accept(Worker& worker, EndpointUser user) {
  const uct::LaneKey key{address_.worker().uid, as_ticket(request_.ticket)};
  std::unique_ptr<uct::Lane> lane = has_left(socket_.get()) ? nullptr : make_lane(worker, key.pair);
  Endpoint& endpoint = worker.endpoints().create_exclusive(key, ends_);
  if (lane) {
    endpoint.attach(std::move(lane));
  } else {
    endpoint.fail(UCS_ERR_CONNECTION_RESET, "it left before it was accepted");
  }
  endpoint.claim(std::move(user), nullptr);
  return endpoint;
}

std::unique_ptr<uct::Lane> ConnRequest::make_lane(Worker& worker, uint64_t ticket) {
  std::string reasons;
  for (const auto& transport : worker.transports()) {
    const char* name = transport->traits().transport;
    ucs::Bytes address;
    try {
      if (!address_.find(name, address)) throw ucs::Error(UCS_ERR_UNREACHABLE, "the client does not offer it");
      // This socket has come through whatever firewall lies between, which another might not.
      if (auto* tcp = as_tcp(*transport)) {
        reply(Verdict::kOnThisSocket, worker.id().uid);
        return tcp->take_over(std::move(socket_));
      }
      const std::string obstacle = transport->obstacle(address_.worker().uid, address);
      if (!obstacle.empty()) throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", obstacle);
      std::unique_ptr<uct::Lane> lane = transport->connect(address_.worker(), ticket, address);
      reply(Verdict::kOnOtherLane, worker.id().uid);
      return lane;
    } catch (const ucs::Error& error) {
      reasons += fmt::format("{}: {}; ", name, error.what());
    }
  }
  reply(Verdict::kNoTransport, 0);
  throw ucs::Error(UCS_ERR_UNREACHABLE,
                   "cannot reach {}: {}UCX_TLS and UCX_NET_DEVICES choose the transports at each end",
                   ends_.remote.text(), reasons);
}

// If the client has gone, its lane will say so.
void ConnRequest::reply(Verdict verdict, uint64_t server) const {
  if (socket_) ucs::send_whole(socket_.get(), ucs::bytes_of(Reply{.verdict = verdict, .server = server}));
}

}  // namespace ucp::cm
