/* Streams: ordered bytes between a pair of endpoints, with no message boundaries. */
#ifndef UCP_STREAM_H_
#define UCP_STREAM_H_

#include <sys/types.h>
#include <ucp/api/ucp_request.h>

BEGIN_C_DECLS

/* The flags of a receive. */
typedef enum {
  UCP_STREAM_RECV_FLAG_WAITALL = UCS_BIT(0) /* Complete only when the buffer is full. */
} ucp_stream_recv_flags_t;

/* An endpoint that has bytes to read. */
typedef struct ucp_stream_poll_ep {
  ucp_ep_h ep;
  void* user_data; /* As given when the endpoint was made. */
  unsigned flags;  /* Reserved. */
  uint8_t reserved[16];
} ucp_stream_poll_ep_t;

#pragma GCC visibility push(default)

/* Appends to the stream. Completion, through cb.send, means that `buffer` may be reused. */
ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, const ucp_request_param_t* param);

/* Receives the next bytes, in whole elements: at least one, or all with UCP_STREAM_RECV_FLAG_WAITALL in
 * param->flags. Completes through cb.recv_stream, or returns NULL with the number of bytes in `*length`. */
ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void* buffer, size_t count, size_t* length,
                                     const ucp_request_param_t* param);

/* Takes the next bytes where they lie. Returns NULL if there are none, an error, or a pointer to `*length` bytes
 * that must be passed to ucp_stream_data_release(). */
ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t* length);

/* Gives back what ucp_stream_recv_data_nb() returned. */
void ucp_stream_data_release(ucp_ep_h ep, void* data);

/* ucp_request_check_status() for a stream receive, which also gives the number of bytes once it has completed. */
ucs_status_t ucp_stream_recv_request_test(void* request, size_t* length_p);

/* Lists up to `max_eps` endpoints on which bytes have arrived, without progress. Returns how many, or a negative
 * status. `flags` is reserved; pass 0. */
ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t* poll_eps, size_t max_eps, unsigned flags);

#pragma GCC visibility pop

END_C_DECLS

#endif
