// The client's side of a connection by socket address. Until the server has accepted, its endpoint has a
// lane that never has room, so that sends queue in order; the real lane then takes that one's place.
#pragma once

#include <optional>

#include "ucp/cm/wire.h"
#include "ucp/core/endpoint.h"
#include "ucs/async/timer.h"
#include "ucs/net/socket.h"
#include "uct/connector.h"

namespace ucp::cm {

// A way to a listener, as UCX_SOCKADDR_TLS_PRIORITY names them.
enum class Way { kTcp, kRdmacm };

// Never waits for the server. Throws for a fault on this side.
Endpoint& connect_to_listener(Worker& worker, const ucp_ep_params_t& params, EndpointUser user);

// A lane whose pair number is a ticket has arrived. It is discarded if its client has left.
void deliver_to_client(Worker& worker, std::unique_ptr<uct::Lane> lane, uct::LaneKey key);

class ClientLane final : public uct::Lane, ucs::Callback {
 public:
  ClientLane(Worker& worker, const ucs::SocketAddress& server, const ucs::SocketAddress& local, uint64_t client_id);
  ~ClientLane() override { stop(); }

  uint64_t ticket() const { return ticket_; }
  SocketEnds ends() const { return {line_.local, server_}; }
  void serve(Endpoint& endpoint) { endpoint_ = &endpoint; }
  void give_way_to(std::unique_ptr<uct::Lane> lane, uint64_t server);

  bool send(uct::Kind /*kind*/, uint64_t /*word*/, ucs::Bytes /*payload*/) override { return false; }
  std::byte* reserve(size_t /*size*/) override { return nullptr; }
  void commit(uct::Kind /*kind*/, uint64_t /*word*/, size_t /*size*/) override {}
  ucs_status_t flush(uct::FlushMode mode, uct::Completion& completion) override;
  ucs_status_t pending_add(uct::Pending& pending) override;

 private:
  void dial();
  void open_line();
  void note_failure(int error, std::string_view reason);
  bool try_request();
  void run() override;
  void on_line_ended();
  void on_reply(const Reply& reply);
  void hang_up();
  void stop();
  void fail(ucs_status_t status, std::string_view reason);

  Worker& worker_;
  Endpoint* endpoint_ = nullptr;
  ucs::SocketAddress server_, local_;
  uint64_t ticket_;
  std::vector<std::byte> request_;
  std::vector<Way> ways_;  // The present one, and those after it.
  ucs_status_t status_ = UCS_ERR_UNREACHABLE;
  std::string failures_;
  uct::Line line_;
  bool accepted_ = false;
  ucs::MessageReader reader_;
  std::optional<ucs::Watch> reply_watch_;
  std::optional<ucs::Timer> lane_deadline_;

  // Under the service lock. The service thread sends the request if the socket was not connected at once,
  // or a client that goes away for a while would be dropped as a silent stranger.
  std::optional<ucs::Watch> request_watch_;
  bool requested_ = false;
  int error_ = 0;
};

}  // namespace ucp::cm
