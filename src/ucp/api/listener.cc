// The C entry points for listeners and connection requests.
#include "ucp/api/shell.h"
#include "ucp/cm/desk.h"

using namespace ucp;

namespace {

cm::Listener& listener_of(ucp_listener_h handle) { return cm::Listener::of(&required(handle, "the listener")); }

}  // namespace

ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t* params, ucp_listener_h* listener_p) {
  return locked(__func__, worker, [&](Worker& self) {
    ucp_listener_h& result = required(listener_p, "listener_p");
    result = &self.desk().listen(self, required(params, "params"));
    return UCS_OK;
  });
}

void ucp_listener_destroy(ucp_listener_h listener) {
  guarded(__func__, [&] {
    Worker& worker = listener_of(listener).worker();
    if (worker.context().inherited()) return;
    const Worker::Guard guard(worker);
    delete &listener_of(listener);
  });
}

ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t* attr) {
  return guarded(__func__, [&] {
    const ucs::SocketAddress address = listener_of(listener).address();
    if (has(required(attr, "attr"), UCP_LISTENER_ATTR_FIELD_SOCKADDR)) attr->sockaddr = address.storage();
    return UCS_OK;
  });
}

ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t* attr) {
  return guarded(__func__, [&] {
    const cm::ConnRequest& request = cm::ConnRequest::of(&required(conn_request, "the connection request"));
    if (has(required(attr, "attr"), UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR)) {
      attr->client_address = request.client_address().storage();
    }
    if (has(*attr, UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID)) attr->client_id = request.client_id();
    return UCS_OK;
  });
}

ucs_status_t ucp_listener_reject(ucp_listener_h /*listener*/, ucp_conn_request_h conn_request) {
  return guarded(__func__, [&] {
    cm::ConnRequest::reclaim(&required(conn_request, "the connection request"))->reject();
    return UCS_OK;
  });
}
