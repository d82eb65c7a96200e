/* Preloaded under ucx_perftest, this damages what it sends, to show that --verify notices. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <ucp/api/ucp.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static const void* damaged(const void* buffer, size_t size) {
  if (size > 0) {
    ((unsigned char*)buffer)[size / 2] ^= 1;
  }
  return buffer;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t* param) {
  return REAL(ucp_tag_send_nbx)(ep, damaged(buffer, count), count, tag, param);
}

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void* buffer, size_t count, const ucp_request_param_t* param) {
  return REAL(ucp_stream_send_nbx)(ep, damaged(buffer, count), count, param);
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void* header, size_t header_length, const void* buffer,
                                 size_t count, const ucp_request_param_t* param) {
  return REAL(ucp_am_send_nbx)(ep, id, header, header_length, damaged(buffer, count), count, param);
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void* buffer, size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                             const ucp_request_param_t* param) {
  return REAL(ucp_put_nbx)(ep, damaged(buffer, count), count, remote_addr, rkey, param);
}

/* Leaves out the last byte. */
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void* buffer, size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                             const ucp_request_param_t* param) {
  return REAL(ucp_get_nbx)(ep, buffer, count - 1, remote_addr, rkey, param);
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer, size_t count,
                                   uint64_t remote_addr, ucp_rkey_h rkey, const ucp_request_param_t* param) {
  static const uint64_t wrong = 7;
  (void)buffer;
  return REAL(ucp_atomic_op_nbx)(ep, opcode, &wrong, count, remote_addr, rkey, param);
}
