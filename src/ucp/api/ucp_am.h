/* Active messages: a header and a payload, delivered to a handler that the receiver chose for their id. */
#ifndef UCP_AM_H_
#define UCP_AM_H_

#include <ucp/api/ucp_request.h>

BEGIN_C_DECLS

/* The flags of a handler. */
enum ucp_am_cb_flags {
  UCP_AM_FLAG_WHOLE_MSG = UCS_BIT(0),      /* Deliver each message in one call, not in fragments. */
  UCP_AM_FLAG_PERSISTENT_DATA = UCS_BIT(1) /* Always deliver an eager payload so that it can be kept. */
};

/* The flags of a send. */
enum ucp_send_am_flags {
  UCP_AM_SEND_FLAG_REPLY = UCS_BIT(0),       /* Give the handler an endpoint back to the sender. */
  UCP_AM_SEND_FLAG_EAGER = UCS_BIT(1),       /* Send the payload with the header, whatever its size. */
  UCP_AM_SEND_FLAG_RNDV = UCS_BIT(2),        /* Let the receiver fetch the payload, whatever its size. */
  UCP_AM_SEND_FLAG_COPY_HEADER = UCS_BIT(3), /* The header may be reused as soon as the call returns. */
  UCP_AM_SEND_REPLY = UCP_AM_SEND_FLAG_REPLY /* The older name. */
};

/* The flags that a ucp_am_callback_t gets. */
enum ucp_cb_param_flags {
  UCP_CB_PARAM_FLAG_DATA = UCS_BIT(0) /* The handler may keep the payload. */
};

/* The bits of ucp_am_recv_param_t.recv_attr; ucp_am_recv_callback_t gives the rules. */
typedef enum {
  UCP_AM_RECV_ATTR_FIELD_REPLY_EP = UCS_BIT(0), /* `reply_ep` is set. */
  UCP_AM_RECV_ATTR_FLAG_DATA = UCS_BIT(16),     /* The handler may keep the payload. */
  UCP_AM_RECV_ATTR_FLAG_RNDV = UCS_BIT(17)      /* The payload is still at the sender. */
} ucp_am_recv_attr_t;

/* The fields of ucp_am_handler_param_t. */
enum ucp_am_handler_param_field {
  UCP_AM_HANDLER_PARAM_FIELD_ID = UCS_BIT(0),
  UCP_AM_HANDLER_PARAM_FIELD_FLAGS = UCS_BIT(1),
  UCP_AM_HANDLER_PARAM_FIELD_CB = UCS_BIT(2),
  UCP_AM_HANDLER_PARAM_FIELD_ARG = UCS_BIT(3)
};

typedef struct ucp_am_handler_param {
  uint64_t field_mask;       /* Bits of ucp_am_handler_param_field. */
  unsigned id;               /* From 0 to 65535. Required. */
  uint32_t flags;            /* Bits of ucp_am_cb_flags. */
  ucp_am_recv_callback_t cb; /* Required; NULL removes the handler. */
  void* arg;                 /* Passed to `cb`. */
} ucp_am_handler_param_t;

#pragma GCC visibility push(default)

/* Sets or replaces the handler of one id. A message whose id has no handler is dropped. */
ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker, const ucp_am_handler_param_t* param);

/* Sends a message, with ucp_send_am_flags in param->flags. The header, of up to ucp_worker_attr_t.max_am_header
 * bytes, and the buffer must both last until completion, which comes through cb.send. */
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void* header, size_t header_length, const void* buffer,
                                 size_t count, const ucp_request_param_t* param);

/* Receives a payload into `buffer`, and consumes `data_desc`: the `data` of a handler that got the RNDV or the DATA
 * flag. Completes through cb.recv_am, or returns NULL and fills param->recv_info.length if that is given. */
ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void* data_desc, void* buffer, size_t count,
                                      const ucp_request_param_t* param);

/* Gives back the `data` that a handler kept by returning UCS_INPROGRESS. A payload not yet fetched is dropped. */
void ucp_am_data_release(ucp_worker_h worker, void* data);

#pragma GCC visibility pop

END_C_DECLS

#endif
