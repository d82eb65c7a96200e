// A context, an allocation, a worker and an endpoint.
#include <fmt/core.h>

#include "tools/common/resolve.h"
#include "tools/info/info.h"

namespace tools::info {
namespace {

constexpr ucp_request_param_t kPlain{};

std::vector<Setting> settings_for(Devices devices) {
  std::vector<Setting> settings;
  for (const auto& [type, name] :
       {std::pair(Devices::kShm, "SHM_DEVICES"), {Devices::kNet, "NET_DEVICES"}, {Devices::kSelf, "SELF_DEVICES"}}) {
    if (devices != Devices::kAll && devices != type) settings.push_back({name, ""});
  }
  return settings;
}

// Accepts every client on the worker.
ucp_listener_h listen_at(ucp_worker_h worker, const ucs::SocketAddress& address) {
  const auto accept = [](ucp_conn_request_h request, void* accepting) {
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
    params.conn_request = request;
    ucp_ep_h endpoint = nullptr;
    check(ucp_ep_create(static_cast<ucp_worker_h>(accepting), &params, &endpoint), "accept the endpoint");
  };
  ucp_listener_params_t params{};
  params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
  params.sockaddr = {address.get(), address.size()};
  params.conn_handler = {accept, worker};
  ucp_listener_h listener = nullptr;
  check(ucp_listener_create(worker, &params, &listener), "listen at the address of -A");
  return listener;
}

ucp_ep_h call(ucp_worker_h worker, ucp_listener_h listener) {
  ucp_listener_attr_t bound{};
  bound.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
  check(ucp_listener_query(listener, &bound), "query the listener");
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR;
  params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
  params.sockaddr = {reinterpret_cast<const sockaddr*>(&bound.sockaddr), sizeof(bound.sockaddr)};
  ucp_ep_h endpoint = nullptr;
  check(ucp_ep_create(worker, &params, &endpoint), "create an endpoint");
  return endpoint;
}

// The peer is a second worker here. Its address for other hosts leads to the transport that they would use.
void print_endpoint(ucp_context_h context, ucp_worker_h worker, const Objects& objects) {
  const bool itself = objects.peer == Peer::kSelf && objects.listener.empty() &&
                      (objects.devices == Devices::kAll || objects.devices == Devices::kSelf);
  const Worker second = itself ? nullptr : make_worker(context);
  ucp_worker_h peer = itself ? worker : second.get();
  std::unique_ptr<ucp_listener, Deleter<ucp_listener_destroy>> listener;
  if (!objects.listener.empty()) listener.reset(listen_at(peer, resolve(objects.listener, 0, objects.ipv6).front()));
  const ucp_err_handler_cb_t ignore = [](void*, ucp_ep_h, ucs_status_t) {};
  ucp_ep_h endpoint =
      listener
          ? call(worker, listener.get())
          : connect_to(worker, address_of(peer, objects.peer == Peer::kInter ? UCP_WORKER_ADDRESS_FLAG_NET_ONLY : 0),
                       {objects.error_handling ? ignore : nullptr, nullptr});
  // Only a message makes sure of the lane, and of the device under it.
  void* receive = ucp_tag_recv_nbx(peer, nullptr, 0, 0, 0, &kPlain);
  complete(worker, ucp_tag_send_sync_nbx(endpoint, nullptr, 0, 0, &kPlain), "reach the peer", peer);
  complete(peer, receive, "receive");
  ucp_ep_print_info(endpoint, stdout);
}

}  // namespace

void print_objects(const Objects& objects) {
  const Context context = make_context(objects.features | UCP_FEATURE_TAG, settings_for(objects.devices));
  if (objects.memory) ucp_mem_print_info(std::to_string(*objects.memory).c_str(), context.get(), stdout);
  if (objects.context) ucp_context_print_info(context.get(), stdout);
  if (!objects.worker && !objects.endpoint) return;
  const Worker worker = make_worker(context.get());
  if (objects.worker) ucp_worker_print_info(worker.get(), stdout);
  if (objects.endpoint) print_endpoint(context.get(), worker.get(), objects);
}

}  // namespace tools::info
