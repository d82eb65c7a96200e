/* Tagged messages.
 *
 * A message matches a receive when their tags agree in every bit of the receive's mask. It goes to the earliest
 * posted receive that matches, and the messages of one endpoint match in the order sent, whatever their sizes.
 */
#ifndef UCP_TAG_H_
#define UCP_TAG_H_

#include <ucp/api/ucp_request.h>

BEGIN_C_DECLS

#pragma GCC visibility push(default)

/* Sends a message. Completion, through cb.send, means that `buffer` may be reused; it may wait for a match. */
ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t* param);

/* The same, but completes only after a receive has matched the message. */
ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t* param);

/* Receives a message from any peer. Completes through cb.recv, or returns NULL and fills param->recv_info.tag_info
 * if that is given. A message too long for the buffer is consumed, with UCS_ERR_MESSAGE_TRUNCATED. */
ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_t tag, ucp_tag_t tag_mask,
                                  const ucp_request_param_t* param);

/* Looks for a matching message that has already arrived, without progress, and fills `info` or returns NULL.
 * With `remove`, the message is taken out of matching and must be passed to ucp_tag_msg_recv_nbx(). Without it,
 * the result is good only for comparing with NULL. */
ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask, int remove,
                                   ucp_tag_recv_info_t* info);

/* Receives a message that a probe removed, and consumes the handle. Completes as ucp_tag_recv_nbx() does. */
ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void* buffer, size_t count, ucp_tag_message_h message,
                                      const ucp_request_param_t* param);

/* ucp_request_check_status() for a tagged receive, which also fills `info` once it has completed. */
ucs_status_t ucp_tag_recv_request_test(void* request, ucp_tag_recv_info_t* info);

#pragma GCC visibility pop

END_C_DECLS

#endif
