// A worker's listener, by TCP and by librdmacm on one address and port. Connections wait in a lobby until they have
// sent a whole request, so the application never hears of strangers.
#pragma once

#include <deque>

#include "ucp/cm/conn_request.h"
#include "ucs/async/acceptor.h"
#include "ucs/async/lobby.h"
#include "ucs/net/socket.h"

struct ucp_listener {};

namespace ucp::cm {

class Listener final : public ucp_listener, public ucs::Link<>, ucs::Callback {
 public:
  Listener(Worker& worker, const ucp_listener_params_t& params);
  // Rejects the clients that the application has not heard of.
  ~Listener();

  static Listener& of(ucp_listener_h handle) { return *static_cast<Listener*>(handle); }

  Worker& worker() const { return worker_; }
  ucs::SocketAddress address() const { return address_; }

 private:
  void listen(const ucs::SocketAddress& wanted);
  void listen_by_rdmacm();
  void admit(uct::Line line);
  bool hear(uct::Line& line, ucs::Descriptor& socket, ucs::MessageReader& reader);
  void run() override;

  Worker& worker_;
  ucp_listener_conn_handler_t conn_handler_;
  ucp_listener_accept_handler_t accept_handler_;
  std::deque<std::unique_ptr<ConnRequest>> arrived_;
  ucs::Lobby lobby_;
  ucs::SocketAddress address_;
  std::optional<ucs::Acceptor> acceptor_;
  std::unique_ptr<uct::Connector::Port> rdma_port_;
};

}  // namespace ucp::cm
