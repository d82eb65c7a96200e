// Memory that peers may access, and a peer's view of it.
#pragma once

#include <sluice/bytes.hpp>
#include <sluice/request.hpp>

#pragma GCC visibility push(default)
namespace sluice {

// What peers may do.
enum class Access : uint8_t { kRead, kWrite, kReadWrite };

// Comes from a Context, and may be used on any thread. Once it is destroyed, peers' accesses are refused.
class Memory {
 public:
  Memory() = default;

  MutableBytes bytes() const { return handle_ ? bytes_ : MutableBytes(); }
  // For a peer's Endpoint::attach(). Whoever has it has the access.
  std::string key() const;

 private:
  friend class Context;

  struct Unmap {
    void operator()(ucp_mem_h handle) const;
    std::shared_ptr<ucp_context> context;
  };

  std::unique_ptr<ucp_mem, Unmap> handle_;
  MutableBytes bytes_;
};

// Comes from Endpoint::attach(), and keeps that connection open. An access past the end gives UCS_ERR_INVALID_ADDR.
class RemoteMemory {
 public:
  RemoteMemory() = default;

  size_t size() const { return core_ ? size_ : 0; }

  // When it is ready the buffer is free. The data has arrived after Endpoint::flush().
  [[gnu::always_inline]] Request put(size_t offset, Bytes data) {
    if (!open()) [[unlikely]]
      return Request(UCS_ERR_NOT_CONNECTED);
    return track(ucp_put_nbx(endpoint_.get(), data.data(), data.size(), base_ + offset, key_, params_));
  }

  [[gnu::always_inline]] Request get(size_t offset, MutableBytes buffer) {
    if (!open()) [[unlikely]]
      return Request(UCS_ERR_NOT_CONNECTED);
    return track(ucp_get_nbx(endpoint_.get(), buffer.data(), buffer.size(), base_ + offset, key_, params_));
  }

  // On an aligned word. `previous` is the request's buffer.
  Request fetch_add(size_t offset, uint64_t addend, uint64_t& previous) {
    return atomic(UCP_ATOMIC_OP_ADD, offset, addend, previous);
  }

  Request compare_swap(size_t offset, uint64_t expected, uint64_t desired, uint64_t& previous) {
    previous = desired;
    return atomic(UCP_ATOMIC_OP_CSWAP, offset, expected, previous);
  }

 private:
  friend class Endpoint;

  bool open() const { return endpoint_.get() != nullptr; }
  [[gnu::always_inline]] Request track(ucs_status_ptr_t posted) { return {posted, *core_, detail::Kind::kWithBuffer}; }

  Request atomic(ucp_atomic_op_t operation, size_t offset, uint64_t operand, uint64_t& reply) {
    if (!open()) return Request(UCS_ERR_NOT_CONNECTED);
    ucp_request_param_t params;
    params.cb = params_->cb;
    params.op_attr_mask = params_->op_attr_mask | UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    params.datatype = ucp_dt_make_contig(sizeof operand);
    params.reply_buffer = &reply;
    return track(ucp_atomic_op_nbx(endpoint_.get(), operation, &operand, 1, base_ + offset, key_, &params));
  }

  detail::Ref<detail::RemoteCore> core_;
  // What each access needs, near at hand.
  detail::HandleView endpoint_;
  const ucp_request_param_t* params_ = nullptr;
  ucp_rkey_h key_ = nullptr;
  uint64_t base_ = 0, size_ = 0;
};

}  // namespace sluice
#pragma GCC visibility pop
