// Making connections: by worker address, and through listeners.
#include <sluice/worker.hpp>

#include <deque>

#include "sluice/core/blob.h"
#include "sluice/core/failure.h"
#include "sluice/core/system.h"

namespace sluice {
namespace detail {

class ListenerCore final : Deferred {
 public:
  ListenerCore(WorkerCore& owner, const HostAndPort& name) : worker(owner) {
    const auto address = SocketAddress::resolve(name);
    ucp_listener_params_t params{};
    params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    params.sockaddr = address.for_ucp();
    params.conn_handler = {[](ucp_conn_request_h client, void* self) { static_cast<ListenerCore*>(self)->add(client); },
                           this};
    const ucs_status_t status = ucp_listener_create(owner.handle, &params, &handle_);
    if (status == UCS_ERR_BUSY) fail(status, "cannot listen at {}: the address is in use", name.text());
    require(status, "listen at " + name.text());
  }

  ~ListenerCore() override {
    unlink();
    for (ucp_conn_request_h client : waiting) ucp_listener_reject(handle_, client);
    ucp_listener_destroy(handle_);
  }

  HostAndPort name() const {
    ucp_listener_attr_t attributes{};
    attributes.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
    ucp_listener_query(handle_, &attributes);
    return SocketAddress{attributes.sockaddr}.name();
  }

  void set_handler(std::function<void()> handler) {
    handler_ = handler ? std::make_shared<std::function<void()>>(std::move(handler)) : nullptr;
    unannounced_ = waiting.size();
    worker->defer(*this);
  }

  Ref<WorkerCore> worker;
  std::deque<ucp_conn_request_h> waiting;

 private:
  static constexpr size_t kMostWaiting = 4096;

  void add(ucp_conn_request_h client) {
    if (waiting.size() == kMostWaiting) return void(ucp_listener_reject(handle_, client));
    waiting.push_back(client);
    ++unannounced_;
    worker->defer(*this);
  }

  // The handler may destroy the listener.
  void run() override {
    unannounced_ = std::min(unannounced_, waiting.size());
    if (!handler_ || unannounced_ == 0) return;
    if (--unannounced_ != 0) worker->defer(*this);
    const auto handler = handler_;
    (*handler)();
  }

  ucp_listener_h handle_ = nullptr;
  std::shared_ptr<std::function<void()>> handler_;
  size_t unannounced_ = 0;
};

std::string address_of(const WorkerCore& worker) {
  ucp_worker_attr_t attributes{};
  attributes.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
  if (ucp_worker_query(worker.handle, &attributes) != UCS_OK) return {};
  std::string address(Bytes(attributes.address, attributes.address_length).text());
  ucp_worker_release_address(worker.handle, attributes.address);
  return address;
}

Endpoint connect_to_worker(WorkerCore& worker, Bytes address) {
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
  params.address = static_cast<const ucp_address_t*>(padded(address, "worker address"));
  return Endpoint(*new EndpointCore(worker, params));
}

}  // namespace detail

using namespace detail;

Listener::Listener(std::unique_ptr<ListenerCore> core) : core_(std::move(core)) {}
Listener::Listener(Listener&&) noexcept = default;
Listener& Listener::operator=(Listener&&) noexcept = default;
Listener::~Listener() = default;

std::string Listener::address() const { return core_->name().text(); }

uint16_t Listener::port() const { return core_->name().port; }

void Listener::on_client(std::function<void()> handler) { core_->set_handler(std::move(handler)); }

Result<Endpoint> Listener::accept(Duration timeout) {
  const auto arrived = [this] { return !core_->waiting.empty(); };
  const Status status = arrived() ? UCS_OK : core_->worker->wait_until(arrived, timeout);
  return status.ok() ? accept_next(*core_->worker) : status;
}

Result<Endpoint> Listener::accept_on(Worker& worker) { return accept_next(*worker.core_); }

Result<Endpoint> Listener::accept_next(WorkerCore& worker) {
  if (core_->waiting.empty()) return Status(UCS_ERR_NO_ELEM, "no client is waiting");
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
  params.conn_request = core_->waiting.front();
  core_->waiting.pop_front();
  return attempt([&] { return Endpoint(*new EndpointCore(worker, params)); });
}

Result<Listener> Worker::listen(std::string_view address) {
  return attempt([&] { return Listener(std::make_unique<ListenerCore>(*core_, HostAndPort(address))); });
}

Result<Endpoint> Worker::connect(std::string_view address) {
  return attempt([&] {
    const auto server = SocketAddress::resolve(HostAndPort(address));
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS;
    params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
    params.sockaddr = server.for_ucp();
    return Endpoint(*new EndpointCore(*core_, params));
  });
}

std::string Worker::address() const { return address_of(*core_); }

Result<Endpoint> Worker::connect_to_worker(Bytes address) {
  return attempt([&] { return detail::connect_to_worker(*core_, address); });
}

}  // namespace sluice
