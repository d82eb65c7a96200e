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

// If the client has gone, its lane will say so.
void reply(const uct::Line& line, Verdict verdict, uint64_t server = 0) {
  if (line.socket) ucs::send_whole(line.socket.get(), ucs::bytes_of(Reply{.verdict = verdict, .server = server}));
}

// Holds the line until the client has a lane, and tells it of each attempt.
class AcceptedClient final : public Escort {
 public:
  AcceptedClient(Worker& worker, uct::Line line) : worker_(worker), line_(std::move(line)) {}

  // This socket has come through whatever firewall lies between, which another might not.
  bool has_way_by(uct::Transport& transport) const override { return !line_.state && as_tcp(transport) != nullptr; }

  std::unique_ptr<uct::Lane> connect(uct::Transport& transport, uct::WorkerId client, uint64_t ticket,
                                     ucs::Bytes address) override {
    if (!line_.socket) throw ucs::Error(UCS_ERR_UNREACHABLE, "the client has stopped waiting");
    if (has_way_by(transport)) {
      watch_.reset();
      reply(line_, Verdict::kOnThisSocket, worker_.id().uid);
      return as_tcp(transport)->take_over(std::move(line_.socket));
    }
    watch_.emplace(worker_.reactor().poller(), line_.socket.get(), EPOLLIN, [this] {
      if (!has_left(line_.socket.get())) return;
      watch_.reset();
      line_.socket = {};
    });
    std::unique_ptr<uct::Lane> lane = transport.connect(client, ticket, address);
    reply(line_, Verdict::kOnOtherLane, worker_.id().uid);
    return lane;
  }

  void on_none_left() override { reply(line_, Verdict::kNoTransport); }

 private:
  Worker& worker_;
  uct::Line line_;
  std::optional<ucs::Watch> watch_;
};

}  // namespace

ConnRequest::ConnRequest(uct::Line line, const Request& request, Address address)
    : line_(std::move(line)), request_(request), address_(std::move(address)) {}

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
  const SocketEnds ends{line_.local, line_.remote};
  std::unique_ptr<Route> route;
  try {
    if (!has_left(line_.socket.get())) {
      route = std::make_unique<Route>(worker, address_, std::make_unique<AcceptedClient>(worker, std::move(line_)));
    }
  } catch (const ucs::Error& error) {
    throw ucs::Error(error.status(), "the client at {}: {}", ends.remote.text(), error.what());
  }
  Endpoint& endpoint = worker.endpoints().create_exclusive(key, ends);
  if (!route) endpoint.fail(UCS_ERR_CONNECTION_RESET, "it left before it was accepted");
  endpoint.claim(std::move(user), std::move(route));
  endpoint.connect();
  return endpoint;
}

void ConnRequest::reject() const { reply(line_, Verdict::kRejected); }

}  // namespace ucp::cm
