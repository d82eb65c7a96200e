/* Listeners: letting clients connect by socket address, with no exchange of worker addresses. */
#ifndef UCP_LISTENER_H_
#define UCP_LISTENER_H_

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

/* The fields of ucp_listener_params_t. */
enum ucp_listener_params_field {
  UCP_LISTENER_PARAM_FIELD_SOCK_ADDR = UCS_BIT(0),
  UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = UCS_BIT(1),
  UCP_LISTENER_PARAM_FIELD_CONN_HANDLER = UCS_BIT(2)
};

/* Give the address and one of the two handlers. */
typedef struct ucp_listener_params {
  uint64_t field_mask;                          /* Bits of ucp_listener_params_field. */
  ucs_sock_addr_t sockaddr;                     /* Where to listen. Port 0 picks a free one. */
  ucp_listener_accept_handler_t accept_handler; /* Gets an endpoint for every client. */
  ucp_listener_conn_handler_t conn_handler;     /* Decides on each client. */
} ucp_listener_params_t;

/* The fields of ucp_listener_attr_t. */
enum ucp_listener_attr_field { UCP_LISTENER_ATTR_FIELD_SOCKADDR = UCS_BIT(0) };

typedef struct ucp_listener_attr {
  uint64_t field_mask;              /* Bits of ucp_listener_attr_field. */
  struct sockaddr_storage sockaddr; /* The bound address, with its real port. */
} ucp_listener_attr_t;

/* The fields of ucp_conn_request_attr_t. */
enum ucp_conn_request_attr_field {
  UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = UCS_BIT(0),
  UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID = UCS_BIT(1)
};

typedef struct ucp_conn_request_attr {
  uint64_t field_mask;                    /* Bits of ucp_conn_request_attr_field. */
  struct sockaddr_storage client_address; /* Where the client connects from, padded with zeros. */
  uint64_t client_id;                     /* Its worker's id, if it used UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID. */
} ucp_conn_request_attr_t;

#pragma GCC visibility push(default)

/* Starts listening. The handler runs as `worker` progresses. UCS_ERR_BUSY means that the address is taken. */
ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t* params, ucp_listener_h* listener_p);

/* Stops listening. Endpoints already accepted stay open. */
void ucp_listener_destroy(ucp_listener_h listener);

/* Describes a listener. */
ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t* attr);

/* Describes a client that has been neither accepted nor rejected. */
ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t* attr);

/* Turns a client down and consumes the handle. The client's endpoint fails with UCS_ERR_REJECTED. */
ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h conn_request);

#pragma GCC visibility pop

END_C_DECLS

#endif
