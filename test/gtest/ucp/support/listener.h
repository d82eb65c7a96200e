// Listeners on loopback, and both ends of a connection through one.
#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>
#include <deque>

#include "op.h"

namespace api_test {

// librdmacm cannot use 127.0.0.1, so SLUICE_TEST_LOOPBACK may name another address of this host.
inline sockaddr_in loopback(uint16_t port = 0) {
  const char* other = std::getenv("SLUICE_TEST_LOOPBACK");
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = other != nullptr ? inet_addr(other) : htonl(INADDR_LOOPBACK);
  address.sin_port = htons(port);
  return address;
}

inline ucs_sock_addr_t sock_addr(const sockaddr_in& address) {
  return {reinterpret_cast<const sockaddr*>(&address), sizeof(address)};
}

inline sockaddr_in as_ipv4(const sockaddr_storage& storage) {
  sockaddr_in address{};
  memcpy(&address, &storage, sizeof(address));
  return address;
}

// A plain TCP socket, which the library knows nothing about.
class PlainSocket : public Fd {
 public:
  PlainSocket() : Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {}

  sockaddr_in bind_to_free_port() const {
    sockaddr_in address = loopback();
    socklen_t size = sizeof(address);
    checked(bind(*this, sock_addr(address).addr, size), "bind");
    checked(getsockname(*this, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
    return address;
  }

  void call(const sockaddr_in& server, View bytes = {}) const {
    checked(connect(*this, sock_addr(server).addr, sizeof(server)), "connect");
    checked(::send(*this, bytes.data(), bytes.size(), MSG_NOSIGNAL), "send");
  }

  bool dropped() const {
    uint8_t ignored[256];
    return readable(*this) && recv(*this, ignored, sizeof(ignored), 0) <= 0;
  }
};

// The result points at `server`.
inline ucp_ep_params_t to_server(const sockaddr_in& server, unsigned flags = 0) {
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS;
  params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER | flags;
  params.sockaddr = sock_addr(server);
  return params;
}

inline ucp_ep_params_t accepting(ucp_conn_request_h request) {
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
  params.conn_request = request;
  return params;
}

class Listener : Pinned {
 public:
  explicit Listener(ucp_worker_h worker, const sockaddr_in& local = loopback()) {
    ucp_listener_params_t params{};
    params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    params.sockaddr = sock_addr(local);
    params.conn_handler = {
        [](ucp_conn_request_h request, void* self) { static_cast<Listener*>(self)->handler(request); }, this};
    require(ucp_listener_create(worker, &params, &handle_), "ucp_listener_create");
    address = address_of(handle_);
  }
  ~Listener() { ucp_listener_destroy(handle_); }
  operator ucp_listener_h() const { return handle_; }

  static sockaddr_in address_of(ucp_listener_h listener) {
    ucp_listener_attr_t attr{};
    attr.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
    require(ucp_listener_query(listener, &attr), "ucp_listener_query");
    return as_ipv4(attr.sockaddr);
  }

  ucp_conn_request_h next() {
    progress_until([this] { return !requests.empty(); });
    ucp_conn_request_h request = requests.front();
    requests.pop_front();
    return request;
  }

  sockaddr_in address{};
  std::deque<ucp_conn_request_h> requests;
  std::function<void(ucp_conn_request_h)> handler = [this](ucp_conn_request_h request) { requests.push_back(request); };

 private:
  ucp_listener_h handle_ = nullptr;
};

// A listening worker and a client's worker, both with error handling.
struct Service {
  explicit Service(const Config& config)
      : server(config.with_errors()), client(config.with_errors()), listener(server) {}

  Worker server;
  Worker client;
  Listener listener;
};

struct Connection {
  explicit Connection(Service& service)
      : to_listener(service.client, to_server(service.listener.address)),
        to_client(service.server, accepting(service.listener.next())) {
    expect_delivery(to_listener, service.server);
    expect_delivery(to_client, service.client);
  }

  Endpoint to_listener;
  Endpoint to_client;
};

}  // namespace api_test
