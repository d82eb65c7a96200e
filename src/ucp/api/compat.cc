// The older C entry points, each in terms of its successor.
#include <array>

#include "ucp/api/shell.h"

using namespace ucp;

namespace {

// An older callback has no user data, so that field carries the callback itself to one of these.
void call_send(void* request, ucs_status_t status, void* callback) {
  reinterpret_cast<ucp_send_callback_t>(callback)(request, status);
}

void call_tag_receive(void* request, ucs_status_t status, const ucp_tag_recv_info_t* info, void* callback) {
  ucp_tag_recv_info_t writable = *info;
  reinterpret_cast<ucp_tag_recv_callback_t>(callback)(request, status, &writable);
}

void call_stream_receive(void* request, ucs_status_t status, size_t length, void* callback) {
  reinterpret_cast<ucp_stream_recv_callback_t>(callback)(request, status, length);
}

// Builds the parameters for one call.
class Param {
 public:
  explicit Param(ucp_datatype_t datatype = kBytes) {
    param_.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
    param_.datatype = datatype;
  }

  operator const ucp_request_param_t*() const { return &param_; }

  Param& callback(ucp_send_callback_t older) { return relay(older, {.send = call_send}); }
  Param& callback(ucp_tag_recv_callback_t older) { return relay(older, {.recv = call_tag_receive}); }
  Param& callback(ucp_stream_recv_callback_t older) { return relay(older, {.recv_stream = call_stream_receive}); }
  Param& flags(uint32_t flags) { return set(UCP_OP_ATTR_FIELD_FLAGS, param_.flags, flags); }
  Param& request(void* request) { return set(UCP_OP_ATTR_FIELD_REQUEST, param_.request, request); }
  Param& reply(void* buffer) { return set(UCP_OP_ATTR_FIELD_REPLY_BUFFER, param_.reply_buffer, buffer); }
  Param& always_request() {
    param_.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    return *this;
  }

 private:
  template <typename T>
  Param& set(uint32_t bit, T& field, T value) {
    param_.op_attr_mask |= bit;
    field = value;
    return *this;
  }

  template <typename Older>
  Param& relay(Older older, decltype(ucp_request_param_t::cb) newer) {
    if (older == nullptr) return *this;
    set(UCP_OP_ATTR_FIELD_USER_DATA, param_.user_data, reinterpret_cast<void*>(older));
    return set(UCP_OP_ATTR_FIELD_CALLBACK, param_.cb, newer);
  }

  ucp_request_param_t param_;  // A field is read only if its bit is set.
};

// Lets an operation run on unwatched.
ucs_status_t detach(ucs_status_ptr_t result) {
  if (UCS_PTR_IS_PTR(result)) ucp_request_free(result);
  return UCS_PTR_STATUS(result);
}

// Progresses the worker until the operation that `start` posts has completed.
template <typename Start>
ucs_status_t block(const char* call, ucp_worker_h worker, Start start) {
  const ucs_status_t allowed = locked(call, worker, [](const Worker& self) {
    if (self.in_callback()) throw ucs::Error(UCS_ERR_BUSY, "a blocking call cannot be made from a callback");
    return UCS_OK;
  });
  if (allowed != UCS_OK) return allowed;
  ucs_status_ptr_t result = start();
  if (!UCS_PTR_IS_PTR(result)) return UCS_PTR_STATUS(result);
  ucs_status_t status = UCS_OK;
  while ((status = ucp_request_check_status(result)) == UCS_INPROGRESS) ucp_worker_progress(worker);
  ucp_request_free(result);
  return status;
}

ucp_worker_h owner(ucp_ep_h ep) { return ep != nullptr ? &Endpoint::of(ep).worker() : nullptr; }

// The operand is the low `size` bytes of `value`.
ucs_status_ptr_t atomic(ucp_ep_h ep, ucp_atomic_op_t opcode, uint64_t value, size_t size, uint64_t address,
                        ucp_rkey_h rkey, const ucp_request_param_t* param) {
  const auto narrow = static_cast<uint32_t>(value);
  return ucp_atomic_op_nbx(ep, opcode, size == 4 ? static_cast<const void*>(&narrow) : &value, 1, address, rkey, param);
}

template <typename Word>
ucs_status_t fetch_and_wait(const char* call, ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, Word value, Word replacement,
                            uint64_t address, ucp_rkey_h rkey, Word* result) {
  if (result != nullptr) *result = replacement;
  return block(call, owner(ep),
               [&] { return ucp_atomic_fetch_nb(ep, opcode, value, result, sizeof value, address, rkey, nullptr); });
}

template <size_t N>
ucp_atomic_op_t translate(const std::array<ucp_atomic_op_t, N>& opcodes, unsigned older) {
  return older < N ? opcodes[older] : UCP_ATOMIC_OP_LAST;
}

}  // namespace

int ucp_request_is_completed(void* request) { return ucp_request_check_status(request) != UCS_INPROGRESS ? 1 : 0; }

ucs_status_t ucp_request_test(void* request, ucp_tag_recv_info_t* info) {
  const bool tagged = UCS_PTR_IS_PTR(request) && Request::of(request).style() == Request::Style::kTagReceive;
  return ucp_tag_recv_request_test(request, tagged ? info : nullptr);
}

ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t** address_p, size_t* address_length_p) {
  return guarded(__func__, [&] {
    required(address_p, "address_p");
    required(address_length_p, "address_length_p");
    ucp_worker_attr_t attr{};
    attr.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS;
    const ucs_status_t status = ucp_worker_query(worker, &attr);
    *address_p = attr.address;
    *address_length_p = attr.address_length;
    return status;
  });
}

ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, unsigned /*flags*/, ucp_send_callback_t cb) {
  return ucp_worker_flush_nbx(worker, Param().callback(cb));
}

ucs_status_t ucp_worker_flush(ucp_worker_h worker) {
  return block(__func__, worker, [&] { return ucp_worker_flush_nbx(worker, Param()); });
}

ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, unsigned /*flags*/, ucp_send_callback_t cb) {
  return ucp_ep_flush_nbx(ep, Param().callback(cb));
}

ucs_status_t ucp_ep_flush(ucp_ep_h ep) {
  return block(__func__, owner(ep), [&] { return ucp_ep_flush_nbx(ep, Param()); });
}

ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned mode) {
  return ucp_ep_close_nbx(ep, Param().flags(mode == UCP_EP_CLOSE_MODE_FORCE ? UCP_EP_CLOSE_FLAG_FORCE : 0));
}

ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep) { return ucp_ep_close_nbx(ep, Param()); }

void ucp_ep_destroy(ucp_ep_h ep) {
  if (ep != nullptr && Endpoint::of(ep).worker().context().inherited()) return;
  bool in_callback = false;
  locked(__func__, ep, [&](const Endpoint& endpoint) { in_callback = endpoint.worker().in_callback(); });
  const auto close = [ep] { return ucp_disconnect_nb(ep); };
  if (ep != nullptr) in_callback ? detach(close()) : block(__func__, owner(ep), close);
}

ucs_status_t ucp_rkey_pack(ucp_context_h /*context*/, ucp_mem_h memh, void** rkey_buffer_p, size_t* size_p) {
  const ucp_memh_pack_params_t params{};
  return ucp_memh_pack(memh, &params, rkey_buffer_p, size_p);
}

void ucp_rkey_buffer_release(void* rkey_buffer) { ucp_memh_buffer_release(rkey_buffer, nullptr); }

ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void* buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
                                 ucp_send_callback_t cb) {
  return ucp_tag_send_nbx(ep, buffer, count, tag, Param(datatype).callback(cb));
}

ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void* buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
                              void* req) {
  ucs_status_ptr_t result = ucp_tag_send_nbx(ep, buffer, count, tag, Param(datatype).request(req));
  return UCS_PTR_STATUS(result);
}

ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep, const void* buffer, size_t count, ucp_datatype_t datatype,
                                      ucp_tag_t tag, ucp_send_callback_t cb) {
  return ucp_tag_send_sync_nbx(ep, buffer, count, tag, Param(datatype).callback(cb));
}

ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void* buffer, size_t count, ucp_datatype_t datatype,
                                 ucp_tag_t tag, ucp_tag_t tag_mask, ucp_tag_recv_callback_t cb) {
  return ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, Param(datatype).callback(cb).always_request());
}

ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void* buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
                              ucp_tag_t tag_mask, void* req) {
  ucs_status_ptr_t result =
      ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, Param(datatype).request(req).always_request());
  return UCS_PTR_IS_ERR(result) ? UCS_PTR_RAW_STATUS(result) : UCS_OK;
}

ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void* buffer, size_t count, ucp_datatype_t datatype,
                                     ucp_tag_message_h message, ucp_tag_recv_callback_t cb) {
  return ucp_tag_msg_recv_nbx(worker, buffer, count, message, Param(datatype).callback(cb).always_request());
}

ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void* buffer, size_t count, ucp_datatype_t datatype,
                                ucp_send_callback_t cb, unsigned flags) {
  const uint32_t eager = (flags & UCP_AM_SEND_FLAG_REPLY) | UCP_AM_SEND_FLAG_EAGER;
  return ucp_am_send_nbx(ep, id, nullptr, 0, buffer, count, Param(datatype).callback(cb).flags(eager));
}

ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void* buffer, size_t count, ucp_datatype_t datatype,
                                    ucp_send_callback_t cb, unsigned /*flags*/) {
  return ucp_stream_send_nbx(ep, buffer, count, Param(datatype).callback(cb));
}

ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void* buffer, size_t count, ucp_datatype_t datatype,
                                    ucp_stream_recv_callback_t cb, size_t* length, unsigned flags) {
  return ucp_stream_recv_nbx(ep, buffer, count, length, Param(datatype).callback(cb).flags(flags));
}

ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey,
                            ucp_send_callback_t cb) {
  return ucp_put_nbx(ep, buffer, length, remote_addr, rkey, Param().callback(cb));
}

ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey) {
  return detach(ucp_put_nbx(ep, buffer, length, remote_addr, rkey, Param()));
}

ucs_status_t ucp_put(ucp_ep_h ep, const void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey) {
  return block(__func__, owner(ep), [&] { return ucp_put_nbx(ep, buffer, length, remote_addr, rkey, Param()); });
}

ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey,
                            ucp_send_callback_t cb) {
  return ucp_get_nbx(ep, buffer, length, remote_addr, rkey, Param().callback(cb));
}

ucs_status_t ucp_get_nbi(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey) {
  return detach(ucp_get_nbx(ep, buffer, length, remote_addr, rkey, Param()));
}

ucs_status_t ucp_get(ucp_ep_h ep, void* buffer, size_t length, uint64_t remote_addr, ucp_rkey_h rkey) {
  return block(__func__, owner(ep), [&] { return ucp_get_nbx(ep, buffer, length, remote_addr, rkey, Param()); });
}

ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode, uint64_t value, size_t op_size,
                             uint64_t remote_addr, ucp_rkey_h rkey) {
  constexpr std::array kOpcodes{UCP_ATOMIC_OP_ADD, UCP_ATOMIC_OP_AND, UCP_ATOMIC_OP_OR, UCP_ATOMIC_OP_XOR};
  return detach(
      atomic(ep, translate(kOpcodes, opcode), value, op_size, remote_addr, rkey, Param(ucp_dt_make_contig(op_size))));
}

ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value, void* result,
                                     size_t op_size, uint64_t remote_addr, ucp_rkey_h rkey, ucp_send_callback_t cb) {
  constexpr std::array kOpcodes{UCP_ATOMIC_OP_ADD, UCP_ATOMIC_OP_SWAP, UCP_ATOMIC_OP_CSWAP,
                                UCP_ATOMIC_OP_AND, UCP_ATOMIC_OP_OR,   UCP_ATOMIC_OP_XOR};
  return atomic(ep, translate(kOpcodes, opcode), value, op_size, remote_addr, rkey,
                Param(ucp_dt_make_contig(op_size)).reply(result).callback(cb));
}

ucs_status_t ucp_atomic_add32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey) {
  return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof add, remote_addr, rkey);
}

ucs_status_t ucp_atomic_add64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey) {
  return ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, add, sizeof add, remote_addr, rkey);
}

ucs_status_t ucp_atomic_fadd32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey, uint32_t* result) {
  return fetch_and_wait<uint32_t>(__func__, ep, UCP_ATOMIC_FETCH_OP_FADD, add, 0, remote_addr, rkey, result);
}

ucs_status_t ucp_atomic_fadd64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey, uint64_t* result) {
  return fetch_and_wait<uint64_t>(__func__, ep, UCP_ATOMIC_FETCH_OP_FADD, add, 0, remote_addr, rkey, result);
}

ucs_status_t ucp_atomic_swap32(ucp_ep_h ep, uint32_t swap, uint64_t remote_addr, ucp_rkey_h rkey, uint32_t* result) {
  return fetch_and_wait<uint32_t>(__func__, ep, UCP_ATOMIC_FETCH_OP_SWAP, swap, 0, remote_addr, rkey, result);
}

ucs_status_t ucp_atomic_swap64(ucp_ep_h ep, uint64_t swap, uint64_t remote_addr, ucp_rkey_h rkey, uint64_t* result) {
  return fetch_and_wait<uint64_t>(__func__, ep, UCP_ATOMIC_FETCH_OP_SWAP, swap, 0, remote_addr, rkey, result);
}

ucs_status_t ucp_atomic_cswap32(ucp_ep_h ep, uint32_t compare, uint32_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                                uint32_t* result) {
  return fetch_and_wait(__func__, ep, UCP_ATOMIC_FETCH_OP_CSWAP, compare, swap, remote_addr, rkey, result);
}

ucs_status_t ucp_atomic_cswap64(ucp_ep_h ep, uint64_t compare, uint64_t swap, uint64_t remote_addr, ucp_rkey_h rkey,
                                uint64_t* result) {
  return fetch_and_wait(__func__, ep, UCP_ATOMIC_FETCH_OP_CSWAP, compare, swap, remote_addr, rkey, result);
}
