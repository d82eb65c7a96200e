/* Requests: the parameters and results that all non-blocking calls share.
 *
 * A call that returns ucs_status_ptr_t gives one of three things:
 * - NULL: the operation is done. No callback runs.
 * - An error (UCS_PTR_IS_ERR): it failed. No callback runs.
 * - A request: it goes on as the worker progresses, and owns its buffers until it completes. The callback runs
 *   once, after the call has returned (but see UCP_OP_ATTR_FLAG_NO_IMM_CMPL), and may free the request.
 *
 * A request handle points at a user area of ucp_params_t.request_size bytes, whose contents survive free and reuse.
 */
#ifndef UCP_REQUEST_H_
#define UCP_REQUEST_H_

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

/* The fields of ucp_request_param_t, and the flags that apply to any operation. */
typedef enum {
  UCP_OP_ATTR_FIELD_REQUEST = UCS_BIT(0),
  UCP_OP_ATTR_FIELD_CALLBACK = UCS_BIT(1),
  UCP_OP_ATTR_FIELD_USER_DATA = UCS_BIT(2),
  UCP_OP_ATTR_FIELD_DATATYPE = UCS_BIT(3),
  UCP_OP_ATTR_FIELD_FLAGS = UCS_BIT(4),
  UCP_OP_ATTR_FIELD_REPLY_BUFFER = UCS_BIT(5),
  UCP_OP_ATTR_FIELD_MEMORY_TYPE = UCS_BIT(6),
  UCP_OP_ATTR_FIELD_RECV_INFO = UCS_BIT(7),
  UCP_OP_ATTR_FIELD_MEMH = UCS_BIT(8),
  UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = UCS_BIT(9),
  UCP_OP_ATTR_FIELD_REMOTE = UCS_BIT(10),
  UCP_OP_ATTR_FIELD_REMOTE_COUNT = UCS_BIT(11),

  /* Never return NULL. If the operation is done at once, its callback runs inside the call. */
  UCP_OP_ATTR_FLAG_NO_IMM_CMPL = UCS_BIT(16),
  /* Hint: the caller is waiting, so prefer to release the buffer early. */
  UCP_OP_ATTR_FLAG_FAST_CMPL = UCS_BIT(17),
  /* Fail with UCS_ERR_NO_RESOURCE rather than return a request. */
  UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = UCS_BIT(18),
  /* Hint: more operations follow, so prefer throughput to latency. */
  UCP_OP_ATTR_FLAG_MULTI_SEND = UCS_BIT(19)
} ucp_op_attr_t;

typedef struct {
  uint32_t op_attr_mask; /* Bits of ucp_op_attr_t. */
  uint32_t flags;        /* Flags of the particular call. */

  /* The caller's memory to use as the request: a pointer-aligned address with ucp_context_attr_t.request_size bytes
   * free below it. It needs no initialising and no user area, and must not be passed to ucp_request_free(). */
  void* request;

  /* The completion callback. */
  union {
    ucp_send_nbx_callback_t send;               /* For every call but the receives. */
    ucp_tag_recv_nbx_callback_t recv;           /* For tagged receives. */
    ucp_stream_recv_nbx_callback_t recv_stream; /* For ucp_stream_recv_nbx(). */
    ucp_am_recv_data_nbx_callback_t recv_am;    /* For ucp_am_recv_data_nbx(). */
  } cb;

  ucp_datatype_t datatype;       /* The buffer's layout. By default a count is in bytes. */
  void* user_data;               /* Passed to the callback. */
  void* reply_buffer;            /* Where an atomic stores the old value. */
  ucs_memory_type_t memory_type; /* Hint: where the buffer lives. */

  /* Where a receive that returns NULL reports what it got. */
  union {
    size_t* length;                /* For ucp_am_recv_data_nbx(). */
    ucp_tag_recv_info_t* tag_info; /* For tagged receives. */
  } recv_info;

  ucp_mem_h memh;                 /* Hint: a mapping that covers the buffer. */
  ucp_datatype_t remote_datatype; /* The layout of the target of a put. */
  const void* remote;             /* Its description, such as a ucp_dt_remote_sgl_t. */
  size_t remote_count;            /* Its number of elements. */
} ucp_request_param_t;

/* The fields of ucp_request_attr_t. */
typedef enum {
  UCP_REQUEST_ATTR_FIELD_INFO_STRING = UCS_BIT(0),      /* `debug_string`. */
  UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = UCS_BIT(1), /* `debug_string_size`; goes with the bit above. */
  UCP_REQUEST_ATTR_FIELD_STATUS = UCS_BIT(2),
  UCP_REQUEST_ATTR_FIELD_MEM_TYPE = UCS_BIT(3)
} ucp_req_attr_field;

typedef struct {
  uint64_t field_mask;        /* Bits of ucp_req_attr_field. */
  char* debug_string;         /* The caller's buffer for a description of the operation. */
  size_t debug_string_size;   /* Input: that buffer's size. */
  ucs_status_t status;        /* As from ucp_request_check_status(). */
  ucs_memory_type_t mem_type; /* Where the operation's buffer lives. */
} ucp_request_attr_t;

#pragma GCC visibility push(default)

/* UCS_INPROGRESS, or the status with which the request completed. Makes no progress. */
ucs_status_t ucp_request_check_status(void* request);

/* Describes a request. */
ucs_status_t ucp_request_query(void* request, ucp_request_attr_t* attr);

/* Withdraws a tagged receive that has not matched: it completes with UCS_ERR_CANCELED inside this call. Any other
 * request goes on. Either way it must still be freed. */
void ucp_request_cancel(ucp_worker_h worker, void* request);

/* Gives up a request handle. An unfinished operation goes on, but its callback will not run. */
void ucp_request_free(void* request);

#pragma GCC visibility pop

END_C_DECLS

#endif
