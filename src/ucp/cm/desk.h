// A worker's part in connections by socket address: its listeners, and its clients that await a server.
#pragma once

#include "ucp/cm/client.h"
#include "ucp/cm/listener.h"
#include "uct/connector.h"
#include "uct/tcp/transport.h"

namespace ucp::cm {

// The next step of a connection is seldom far behind, and polling for it spares the service thread's delay.
inline constexpr unsigned kPollsWhileConnecting = 1024;

// Null if it is another.
inline uct::tcp::TcpTransport* as_tcp(uct::Transport& transport) {
  return dynamic_cast<uct::tcp::TcpTransport*>(&transport);
}

// In the order in which a client tries them. Throws if there is none.
std::vector<Way> ways_in(const ucs::Settings& settings);

class Desk : ucs::Pinned {
 public:
  ~Desk() { close_listeners(); }

  Listener& listen(Worker& worker, const ucp_listener_params_t& params) {
    listeners_.push_back(*new Listener(worker, params));
    return listeners_.back();
  }
  void close_listeners() { listeners_.clear_and_dispose(std::default_delete<Listener>()); }

  // Opened at first use. Null if there is none, and then no_rdmacm() says why.
  uct::Connector* rdmacm(Worker& worker);
  const std::string& no_rdmacm() const { return no_rdmacm_; }

  Undecided& undecided() { return undecided_; }
  // By ticket.
  ucs::HashMap<ClientLane*>& clients() { return clients_; }

 private:
  std::unique_ptr<uct::Connector> rdmacm_;
  std::string no_rdmacm_;
  Undecided undecided_;
  ucs::List<Listener> listeners_;
  ucs::HashMap<ClientLane*> clients_;
};

}  // namespace ucp::cm
