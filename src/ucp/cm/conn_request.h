// A client that waits for the server's application to decide. It is tied to no Reactor, so any worker
// on any thread may accept it.
#pragma once

#include <mutex>

#include "ucp/cm/wire.h"
#include "ucp/core/endpoint.h"
#include "ucp/wireup/address.h"
#include "uct/connector.h"

struct ucp_conn_request {};

namespace ucp::cm {

class Undecided;

class ConnRequest final : public ucp_conn_request, public ucs::Link<>, ucs::Pinned {
 public:
  ConnRequest(uct::Line line, const Request& request, Address address);

  static ConnRequest& of(ucp_conn_request_h handle) { return *static_cast<ConnRequest*>(handle); }
  // Takes a handle back from the user.
  static std::unique_ptr<ConnRequest> reclaim(ucp_conn_request_h handle);

  const ucs::SocketAddress& client_address() const { return line_.remote; }
  uint64_t client_id() const { return request_.client_id; }

  // Under that worker's Guard. Throws if there is no way to the client, who is told so. The endpoint of
  // a client that has left fails like that of any other.
  Endpoint& accept(Worker& worker, EndpointUser user);
  void reject() const;

 private:
  friend class Undecided;

  uct::Line line_;
  Request request_;
  Address address_;
  Undecided* lender_ = nullptr;
};

// The requests that a worker's listeners have given to the user. They outlive their listener, and those
// that are never handed back end with the worker.
class Undecided : ucs::Pinned {
 public:
  ~Undecided() { requests_.clear_and_dispose(std::default_delete<ConnRequest>()); }

  ucp_conn_request_h lend(std::unique_ptr<ConnRequest> request);

 private:
  friend class ConnRequest;

  std::mutex mutex_;
  ucs::List<ConnRequest> requests_;
};

}  // namespace ucp::cm
