/* Puts, gets and atomics on a peer's mapped memory. All complete through cb.send.
 *
 * `remote_addr` is an address in the peer's process, within the region of `rkey`. Operations may take effect in any
 * order unless a fence or a flush parts them. The peer may have to progress its worker for them to finish.
 */
#ifndef UCP_RMA_H_
#define UCP_RMA_H_

#include <ucp/api/ucp_request.h>

BEGIN_C_DECLS

/* What an atomic does to the remote word. */
typedef enum {
  UCP_ATOMIC_OP_ADD,   /* Adds the operand. */
  UCP_ATOMIC_OP_SWAP,  /* Stores the operand. Needs a reply buffer. */
  UCP_ATOMIC_OP_CSWAP, /* If the word equals the operand, stores the value that the reply buffer held. */
  UCP_ATOMIC_OP_AND,   /* Bitwise and with the operand. */
  UCP_ATOMIC_OP_OR,    /* Bitwise or. */
  UCP_ATOMIC_OP_XOR,   /* Bitwise exclusive or. */
  UCP_ATOMIC_OP_LAST   /* The number of operations. */
} ucp_atomic_op_t;

#pragma GCC visibility push(default)

/* Writes to the peer. Completion means that `buffer` may be reused; a flush means that the data has arrived. */
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void* buffer, size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                             const ucp_request_param_t* param);

/* Reads from the peer. On completion the data is in `buffer`. */
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void* buffer, size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                             const ucp_request_param_t* param);

/* Updates one naturally aligned word. `buffer` holds the operand, which is copied; `count` is 1; param->datatype is
 * ucp_dt_make_contig(4) or (8). With param->reply_buffer, the old value is there on completion. Without it, only a
 * flush tells that the update has happened. */
ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer, size_t count,
                                   uint64_t remote_addr, ucp_rkey_h rkey, const ucp_request_param_t* param);

#pragma GCC visibility pop

END_C_DECLS

#endif
