/* Endpoints: connecting to a peer, flushing and closing. */
#ifndef UCP_ENDPOINT_H_
#define UCP_ENDPOINT_H_

#include <stdio.h>
#include <ucp/api/ucp_request.h>

BEGIN_C_DECLS

/* What the application asks for when a peer fails. */
typedef enum {
  UCP_ERR_HANDLING_MODE_NONE,    /* No guarantee. */
  UCP_ERR_HANDLING_MODE_PEER,    /* Outstanding operations complete with an error, and the handler runs. */
  UCP_ERR_HANDLING_MODE_FAILOVER /* The same, and other paths to the peer may be tried first. */
} ucp_err_handling_mode_t;

enum ucp_ep_params_flags_field {
  UCP_EP_PARAMS_FLAGS_CLIENT_SERVER = UCS_BIT(0), /* Connect to the listener at `sockaddr`. */
  UCP_EP_PARAMS_FLAGS_NO_LOOPBACK = UCS_BIT(1),   /* Pair an endpoint to its own worker with another, not itself. */
  UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = UCS_BIT(2) /* Show the worker's `client_id` to the listener. */
};

/* The fields of ucp_ep_params_t. */
enum ucp_ep_params_field {
  UCP_EP_PARAM_FIELD_REMOTE_ADDRESS = UCS_BIT(0),    /* `address`. */
  UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = UCS_BIT(1), /* `err_mode`. */
  UCP_EP_PARAM_FIELD_ERR_HANDLER = UCS_BIT(2),
  UCP_EP_PARAM_FIELD_USER_DATA = UCS_BIT(3),
  UCP_EP_PARAM_FIELD_SOCK_ADDR = UCS_BIT(4),
  UCP_EP_PARAM_FIELD_FLAGS = UCS_BIT(5),
  UCP_EP_PARAM_FIELD_CONN_REQUEST = UCS_BIT(6),
  UCP_EP_PARAM_FIELD_NAME = UCS_BIT(7),
  UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR = UCS_BIT(8)
};

/* Name the peer with one of `address`, `sockaddr` and `conn_request`. */
typedef struct ucp_ep_params {
  uint64_t field_mask;              /* Bits of ucp_ep_params_field. */
  const ucp_address_t* address;     /* A worker's address, at any alignment. */
  ucp_err_handling_mode_t err_mode; /* None by default. */
  ucp_err_handler_t err_handler;    /* Told when the endpoint fails. */
  void* user_data;                  /* Returned by ucp_ep_query() and ucp_stream_worker_poll(). */
  unsigned flags;                   /* Bits of ucp_ep_params_flags_field. */
  ucs_sock_addr_t sockaddr;         /* A listener's address, with UCP_EP_PARAMS_FLAGS_CLIENT_SERVER. */
  ucp_conn_request_h conn_request;  /* A client to accept. The call consumes the handle. */
  const char* name;                 /* A name for logs and reports. */
  ucs_sock_addr_t local_sockaddr;   /* The address from which to reach a listener; its port may be 0. */
} ucp_ep_params_t;

/* The flags of ucp_ep_close_nbx(). */
typedef enum {
  UCP_EP_CLOSE_FLAG_FORCE = UCS_BIT(0) /* Cancel outstanding operations instead of finishing them. */
} ucp_ep_close_flags_t;

/* One path that an endpoint uses. The library owns the strings. */
typedef struct {
  const char* transport_name; /* Such as "tcp". */
  const char* device_name;    /* Such as "eth0". */
} ucp_transport_entry_t;

typedef struct {
  ucp_transport_entry_t* entries; /* The caller's array. */
  unsigned num_entries;           /* On entry its capacity; on return the entries filled. */
  size_t entry_size;              /* Input: sizeof(ucp_transport_entry_t). */
} ucp_transports_t;

/* The fields of ucp_ep_attr_t. */
enum ucp_ep_attr_field {
  UCP_EP_ATTR_FIELD_NAME = UCS_BIT(0),
  UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR = UCS_BIT(1),
  UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = UCS_BIT(2),
  UCP_EP_ATTR_FIELD_TRANSPORTS = UCS_BIT(3),
  UCP_EP_ATTR_FIELD_USER_DATA = UCS_BIT(4)
};

typedef struct ucp_ep_attr {
  uint64_t field_mask;                     /* Bits of ucp_ep_attr_field. */
  char name[UCP_ENTITY_NAME_MAX];          /* The endpoint's name. */
  struct sockaddr_storage local_sockaddr;  /* This end of a connection made through a listener. */
  struct sockaddr_storage remote_sockaddr; /* Its other end. */
  ucp_transports_t transports;             /* The paths in use. */
  void* user_data;                         /* As given when the endpoint was made. */
} ucp_ep_attr_t;

/* The fields of ucp_ep_evaluate_perf_param_t. */
typedef enum ucp_ep_perf_param_field { UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = UCS_BIT(0) } ucp_ep_perf_param_field_t;

typedef struct {
  uint64_t field_mask; /* Bits of ucp_ep_perf_param_field_t. */
  size_t message_size; /* In bytes. */
} ucp_ep_evaluate_perf_param_t;

/* The fields of ucp_ep_evaluate_perf_attr_t. */
typedef enum ucp_ep_perf_attr_field { UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = UCS_BIT(0) } ucp_ep_perf_attr_field_t;

typedef struct {
  uint64_t field_mask;   /* Bits of ucp_ep_perf_attr_field_t. */
  double estimated_time; /* Seconds to deliver one message. */
} ucp_ep_evaluate_perf_attr_t;

#pragma GCC visibility push(default)

/* Makes an endpoint, without waiting for the peer and without running a callback. Operations may be posted at once
 * and go out in order. A failure to connect that shows only later goes to the error handler. */
ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t* params, ucp_ep_h* ep_p);

/* Closes an endpoint, after flushing it unless param->flags has UCP_EP_CLOSE_FLAG_FORCE. Whatever the result, the
 * handle may not be used again. Completes through cb.send. */
ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t* param);

/* Completes, through cb.send, once the endpoint's earlier puts, gets and atomics have taken effect on both sides. */
ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t* param);

/* Describes an endpoint. */
ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t* attr);

/* Writes a report on an endpoint, for people to read. */
void ucp_ep_print_info(ucp_ep_h ep, FILE* stream);

/* Estimates the cost of a message from what is known of the endpoint's transports. Sends nothing. */
ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t* param,
                                  ucp_ep_evaluate_perf_attr_t* attr);

#pragma GCC visibility pop

END_C_DECLS

#endif
