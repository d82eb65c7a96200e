/* The handles and callback types that the other UCP headers share. */
#ifndef UCP_DEF_H_
#define UCP_DEF_H_

#include <stddef.h>
#include <stdint.h>
#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/status.h>

/* The size of an object's name, with its terminating null. A longer name is cut. */
#define UCP_ENTITY_NAME_MAX 32

/* Placeholders for "no remote address" and "no remote key". */
#define UCP_REMOTE_ADDR_INVALID UINT64_MAX
#define UCP_RKEY_INVALID NULL

typedef struct ucp_config ucp_config_t;              /* Settings from which contexts are made. */
typedef struct ucp_context* ucp_context_h;           /* An instance of the library. */
typedef struct ucp_worker* ucp_worker_h;             /* A unit of communication and progress. */
typedef struct ucp_address ucp_address_t;            /* Bytes that let a peer reach a worker. */
typedef struct ucp_ep* ucp_ep_h;                     /* A worker's connection to one peer. */
typedef struct ucp_listener* ucp_listener_h;         /* A socket address at which clients connect. */
typedef struct ucp_conn_request* ucp_conn_request_h; /* A client that waits to be accepted or rejected. */
typedef struct ucp_mem* ucp_mem_h;                   /* A mapped region of local memory. */
typedef struct ucp_rkey* ucp_rkey_h;                 /* The right to access a peer's mapped region. */
typedef struct ucp_recv_desc* ucp_tag_message_h;     /* A tagged message that a probe found. */

/* Lists of memory for UCP_FEATURE_DEVICE. No call here makes or takes one. */
typedef struct ucp_device_local_mem_list* ucp_device_local_mem_list_h;
typedef struct ucp_device_remote_mem_list* ucp_device_remote_mem_list_h;

typedef uint64_t ucp_tag_t;      /* The label by which a message finds its receive. */
typedef uint64_t ucp_datatype_t; /* How a buffer is laid out; see ucp_datatype.h. */

/* What a tagged receive or a probe matched. */
typedef struct ucp_tag_recv_info {
  ucp_tag_t sender_tag; /* The whole tag that was sent. */
  size_t length;        /* The message's size in bytes. */
} ucp_tag_recv_info_t;

/* What an active-message handler is told besides the header and data. */
typedef struct ucp_am_recv_param {
  uint64_t recv_attr; /* Bits of ucp_am_recv_attr_t. */
  ucp_ep_h reply_ep;  /* An endpoint to the sender, with UCP_AM_RECV_ATTR_FIELD_REPLY_EP. */
} ucp_am_recv_param_t;

/* Prepares the user area of a pooled request. Runs once for each slot, not on each reuse. */
typedef void (*ucp_request_init_callback_t)(void* request);

/* Undoes that, once for each slot, when the pool is destroyed. */
typedef void (*ucp_request_cleanup_callback_t)(void* request);

/* A send, put, get, atomic, flush or close has finished. */
typedef void (*ucp_send_nbx_callback_t)(void* request, ucs_status_t status, void* user_data);

/* A tagged receive has finished. `tag_info` is set on success and on truncation, and lasts for this call. */
typedef void (*ucp_tag_recv_nbx_callback_t)(void* request, ucs_status_t status, const ucp_tag_recv_info_t* tag_info,
                                            void* user_data);

/* A stream receive has finished, with `length` bytes on success. */
typedef void (*ucp_stream_recv_nbx_callback_t)(void* request, ucs_status_t status, size_t length, void* user_data);

/* ucp_am_recv_data_nbx() has finished, with `length` bytes on success. */
typedef void (*ucp_am_recv_data_nbx_callback_t)(void* request, ucs_status_t status, size_t length, void* user_data);

/* The completion callbacks of the calls in ucp_compat.h: as above, without user data. */
typedef void (*ucp_send_callback_t)(void* request, ucs_status_t status);
typedef void (*ucp_tag_recv_callback_t)(void* request, ucs_status_t status, ucp_tag_recv_info_t* info);
typedef void (*ucp_stream_recv_callback_t)(void* request, ucs_status_t status, size_t length);

/* An active message has arrived. `header` lasts for this call. What `data` is depends on param->recv_attr:
 * - neither flag: the payload, for this call only. Return UCS_OK.
 * - UCP_AM_RECV_ATTR_FLAG_DATA: the payload. Return UCS_OK, or UCS_INPROGRESS to keep it until it is passed to
 *   ucp_am_data_release() or ucp_am_recv_data_nbx().
 * - UCP_AM_RECV_ATTR_FLAG_RNDV: a descriptor of `length` bytes that are still at the sender. Fetch them with
 *   ucp_am_recv_data_nbx(), now or after returning UCS_INPROGRESS. Returning anything else without fetching drops
 *   them, and the send completes with the status returned. */
typedef ucs_status_t (*ucp_am_recv_callback_t)(void* arg, const void* header, size_t header_length, void* data,
                                               size_t length, const ucp_am_recv_param_t* param);

/* The handler of ucp_worker_set_am_handler(). `reply_ep` is NULL unless the sender asked for a reply. If `flags`
 * has UCP_CB_PARAM_FLAG_DATA, returning UCS_INPROGRESS keeps `data` until ucp_am_data_release(). */
typedef ucs_status_t (*ucp_am_callback_t)(void* arg, void* data, size_t length, ucp_ep_h reply_ep, unsigned flags);

/* An endpoint has failed. Runs at most once. The endpoint must still be closed, which may be done here. */
typedef void (*ucp_err_handler_cb_t)(void* arg, ucp_ep_h ep, ucs_status_t status);

typedef struct ucp_err_handler {
  ucp_err_handler_cb_t cb;
  void* arg; /* Passed to `cb`, unless the endpoint is given user data, which takes its place. */
} ucp_err_handler_t;

/* A client has reached a listener. Pass the request, now or later, to ucp_ep_create() or ucp_listener_reject(). */
typedef void (*ucp_listener_conn_callback_t)(ucp_conn_request_h conn_request, void* arg);

typedef struct ucp_listener_conn_handler {
  ucp_listener_conn_callback_t cb;
  void* arg; /* Passed to `cb`. */
} ucp_listener_conn_handler_t;

/* A listener has accepted a client by itself. The application now owns `ep`. */
typedef void (*ucp_listener_accept_callback_t)(ucp_ep_h ep, void* arg);

typedef struct ucp_listener_accept_handler {
  ucp_listener_accept_callback_t cb;
  void* arg; /* Passed to `cb`. */
} ucp_listener_accept_handler_t;

#endif
