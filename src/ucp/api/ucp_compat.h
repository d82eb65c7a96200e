/* The older calls, which existing programs still use. Each follows the rules of the newer call that it names. */
#ifndef UCP_COMPAT_H_
#define UCP_COMPAT_H_

#include <ucp/api/ucp_endpoint.h>

BEGIN_C_DECLS

/* The modes of ucp_ep_close_nb(). Zero forces here, whereas zero flags flush in ucp_ep_close_nbx(). */
enum ucp_ep_close_mode {
  UCP_EP_CLOSE_MODE_FORCE = 0, /* Cancel outstanding operations. */
  UCP_EP_CLOSE_MODE_FLUSH = 1  /* Finish them first. */
};

/* The operations of ucp_atomic_post(); see ucp_atomic_op_t. */
typedef enum {
  UCP_ATOMIC_POST_OP_ADD,
  UCP_ATOMIC_POST_OP_AND,
  UCP_ATOMIC_POST_OP_OR,
  UCP_ATOMIC_POST_OP_XOR,
  UCP_ATOMIC_POST_OP_LAST
} ucp_atomic_post_op_t;

/* The operations of ucp_atomic_fetch_nb(); see ucp_atomic_op_t. */
typedef enum {
  UCP_ATOMIC_FETCH_OP_FADD,
  UCP_ATOMIC_FETCH_OP_SWAP,
  UCP_ATOMIC_FETCH_OP_CSWAP,
  UCP_ATOMIC_FETCH_OP_FAND,
  UCP_ATOMIC_FETCH_OP_FOR,
  UCP_ATOMIC_FETCH_OP_FXOR,
  UCP_ATOMIC_FETCH_OP_LAST
} ucp_atomic_fetch_op_t;

#pragma GCC visibility push(default)

/* Non-zero once ucp_request_check_status() would no longer give UCS_INPROGRESS. */
int ucp_request_is_completed(void* request);

/* ucp_tag_recv_request_test() for any request; `info` is filled for tagged receives only. */
ucs_status_t ucp_request_test(void* request, ucp_tag_recv_info_t* info);

/* ucp_request_free(), except that the callback of an unfinished operation still runs. */
void ucp_request_release(void* request);

/* Takes a request from the worker's pool, for use as ucp_request_param_t.request, or returns NULL. */
void* ucp_request_alloc(ucp_worker_h worker);

/* ucp_worker_query() for the address. */
ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t** address_p, size_t* address_length_p);

/* ucp_worker_flush_nbx(). `flags` is reserved; pass 0. */
ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, unsigned flags, ucp_send_callback_t cb);

/* ucp_worker_flush_nbx(), progressing the worker until it completes. */
ucs_status_t ucp_worker_flush(ucp_worker_h worker);

/* Changes an endpoint's error handler, user data or name. Its peer and error mode cannot change. */
ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h ep, const ucp_ep_params_t* params);

/* ucp_ep_flush_nbx(). `flags` is reserved; pass 0. */
ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, unsigned flags, ucp_send_callback_t cb);

/* ucp_ep_flush_nbx(), progressing the worker until it completes. */
ucs_status_t ucp_ep_flush(ucp_ep_h ep);

/* ucp_ep_close_nbx() with a ucp_ep_close_mode. */
ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned mode);

/* ucp_ep_close_nbx() with a flush. */
ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep);

/* The same, progressing the worker until it completes. */
void ucp_ep_destroy(ucp_ep_h ep);

/* ucp_tag_send_nbx(). */
ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void* buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
                                 ucp_send_callback_t cb);

/* ucp_tag_send_nbx() with the caller's request `req`. Returns UCS_OK, UCS_INPROGRESS or an error. */
ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void* buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
                              void* req);

/* ucp_tag_send_sync_nbx(). */
ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep, const void* buffer, size_t count, ucp_datatype_t datatype,
                                      ucp_tag_t tag, ucp_send_callback_t cb);

/* ucp_tag_recv_nbx() with UCP_OP_ATTR_FLAG_NO_IMM_CMPL, so `cb` may run inside the call. */
ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void* buffer, size_t count, ucp_datatype_t datatype,
                                 ucp_tag_t tag, ucp_tag_t tag_mask, ucp_tag_recv_callback_t cb);

/* ucp_tag_recv_nbx() with the caller's request `req`. Unless it returns an error, test `req` for the outcome. */
ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void* buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
                              ucp_tag_t tag_mask, void* req);

/* ucp_tag_msg_recv_nbx() with UCP_OP_ATTR_FLAG_NO_IMM_CMPL, so `cb` may run inside the call. */
ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void* buffer, size_t count, ucp_datatype_t datatype,
                                     ucp_tag_message_h message, ucp_tag_recv_callback_t cb);

/* ucp_worker_set_am_recv_handler() for the messages of ucp_am_send_nb(). `flags` are ucp_am_cb_flags. */
ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id, ucp_am_callback_t cb, void* arg,
                                       uint32_t flags);

/* ucp_am_send_nbx() with no header, and eager at any size. `flags` may have UCP_AM_SEND_FLAG_REPLY. */
ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void* buffer, size_t count, ucp_datatype_t datatype,
                                ucp_send_callback_t cb, unsigned flags);

/* ucp_stream_send_nbx(). `flags` is reserved; pass 0. */
ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void* buffer, size_t count, ucp_datatype_t datatype,
                                    ucp_send_callback_t cb, unsigned flags);

/* ucp_stream_recv_nbx(). `flags` are ucp_stream_recv_flags_t. */
ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void* buffer, size_t count, ucp_datatype_t datatype,
                                    ucp_stream_recv_callback_t cb, size_t* length, unsigned flags);

/* ucp_memh_pack(). Free the bytes with ucp_rkey_buffer_release(). */
ucs_status_t ucp_rkey_pack(ucp_context_h context, ucp_mem_h memh, void** rkey_buffer_p, size_t* size_p);

/* ucp_memh_buffer_release(). */
void ucp_rkey_buffer_release(void* rkey_buffer);

/* ucp_put_nbx() and ucp_get_nbx(). */
ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey,
                            ucp_send_callback_t cb);
ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey,
                            ucp_send_callback_t cb);

/* The same without a request: UCS_OK if complete, or UCS_INPROGRESS if `buffer` is in use until a flush. */
ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey);
ucs_status_t ucp_get_nbi(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey);

/* The same, progressing the worker until the operation completes. */
ucs_status_t ucp_put(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey);
ucs_status_t ucp_get(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey);

/* ucp_atomic_op_nbx() with no reply, on a word of `op_size` bytes (4 or 8). */
ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode, uint64_t value, size_t op_size,
                             uint64_t remote_addr, ucp_rkey_h rkey);

/* ucp_atomic_op_nbx() with the reply in `result`. Compare-and-swap compares with `value` and stores `*result`. */
ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value, void* result,
                                     size_t op_size, uint64_t remote_addr, ucp_rkey_h rkey, ucp_send_callback_t cb);

/* ucp_atomic_post() of an addition. */
ucs_status_t ucp_atomic_add32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey);
ucs_status_t ucp_atomic_add64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey);

/* Add, swap, and compare-and-swap, each progressing the worker until the old value is in `*result`. */
ucs_status_t ucp_atomic_fadd32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey, uint32_t* result);
ucs_status_t ucp_atomic_fadd64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey, uint64_t* result);
ucs_status_t ucp_atomic_swap32(ucp_ep_h ep, uint32_t swap, uint64_t remote_addr, ucp_rkey_h rkey, uint32_t* result);
ucs_status_t ucp_atomic_swap64(ucp_ep_h ep, uint64_t swap, uint64_t remote_addr, ucp_rkey_h rkey, uint64_t* result);
ucs_status_t ucp_atomic_cswap32(ucp_ep_h ep, uint32_t compare, uint32_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                                uint32_t* result);
ucs_status_t ucp_atomic_cswap64(ucp_ep_h ep, uint64_t compare, uint64_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                                uint64_t* result);

#pragma GCC visibility pop

END_C_DECLS

#endif
