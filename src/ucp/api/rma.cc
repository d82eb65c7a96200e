// The C entry points for put, get and atomics.
#include "ucp/api/shell.h"
#include "ucp/core/flush.h"
#include "ucp/rma/origin.h"

using namespace ucp;

namespace {

// One contiguous part of a put or get.
struct Piece {
  std::span<std::byte> local;
  ucp_rkey_h rkey;
  uint64_t address;
};

std::span<std::byte> span_at(const void* data, size_t size) {
  return {static_cast<std::byte*>(const_cast<void*>(data)), size};
}

Target target_of(Endpoint& endpoint, ucp_rkey_h rkey, uint64_t address) {
  return {endpoint, RemoteKey::of(&required(rkey, "the key")), address};
}

// Runs `attempt` on the target, if the handles and the feature are there and the lock is to be had cheaply.
template <typename Attempt>
[[gnu::always_inline]] inline bool try_at(ucp_ep_h ep, uint64_t feature, ucp_rkey_h rkey, uint64_t address, size_t size,
                                          Attempt attempt) noexcept {
  if (ep == nullptr || rkey == nullptr) [[unlikely]]
    return false;
  const Target target{Endpoint::of(ep), RemoteKey::of(rkey), address};
  return target.endpoint.worker().quickly(
      feature, [&]() __attribute__((always_inline)) {
        if (!attempt(target)) return false;
        target.endpoint.rma().accesses.add(size);
        return true;
      });
}

// Gives `access` the mapped memory, if a short plain access to it may be made now. Makes no call.
template <typename Access>
[[gnu::always_inline]] inline bool try_in_place(ucp_ep_h ep, uint64_t feature, ucp_rkey_h rkey, uint64_t address,
                                                size_t size, uint64_t rights, Access access) {
  return size <= ucs::kShortCopy &&
         try_at(
             ep, feature, rkey, address, size, [&](const Target& target) __attribute__((always_inline)) {
               if (!target.plainly_open(size, rights)) [[unlikely]]
                 return false;
               access(target.place());
               return true;
             });
}

// If a request is to be had and `ask` gets a task under way, returns the handle by which it will report.
template <typename Ask>
[[gnu::always_inline]] inline void* try_asking(const Target& target, const ucp_request_param_t& param, Ask ask) {
  RequestPool& requests = target.endpoint.worker().requests();
  Task* task = requests.can_acquire(param) && !has(param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) ? ask() : nullptr;
  if (task == nullptr) return nullptr;
  Request& request = requests.acquire_available(param, Request::Style::kSend);
  task->report_to(request);
  return request.handle();
}

std::vector<Piece> pieces_of_iov(UserData data, ucp_rkey_h rkey, uint64_t address) {
  if (class_of(data.datatype) == UCP_DATATYPE_GENERIC) {
    throw ucs::Error(UCS_ERR_UNSUPPORTED, "put and get do not take generic datatypes");
  }
  Buffer buffer;
  buffer.open(data, Buffer::Use::kPack);
  std::vector<Piece> pieces;
  while (buffer.left() != 0) {
    pieces.push_back({buffer.window(), rkey, address + buffer.done()});
    buffer.skip(pieces.back().local.size());
  }
  return pieces;
}

std::vector<Piece> pieces_of_sgl(UserData data, const ucp_request_param_t& param) {
  constexpr uint32_t kFields = UCP_OP_ATTR_FIELD_REMOTE_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE;
  constexpr uint64_t kLocal = UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS;
  constexpr uint64_t kRemote = UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS | UCP_DT_REMOTE_SGL_FIELD_RKEYS;
  const auto require = [](bool condition, const char* what) {
    if (!condition) throw ucs::Error(UCS_ERR_INVALID_PARAM, "a scatter-gather list needs {}", what);
  };
  require((param.op_attr_mask & kFields) == kFields && param.remote_datatype == ucp_dt_make_sgl(), "a remote list too");
  require(!has(param, UCP_OP_ATTR_FIELD_REMOTE_COUNT) || param.remote_count == data.count,
          "equal counts on both sides");
  const auto& local = required(static_cast<const ucp_dt_local_sgl_t*>(data.data), "the local list");
  const auto& remote = required(static_cast<const ucp_dt_remote_sgl_t*>(param.remote), "the remote list");
  require((local.field_mask & kLocal) == kLocal && (remote.field_mask & kRemote) == kRemote,
          "buffers, lengths, remote addresses and keys");
  std::vector<Piece> pieces;
  for (size_t i = 0; i < data.count; ++i) {
    const size_t length = local.lengths[i];
    const size_t blocks = has(local, UCP_DT_LOCAL_SGL_FIELD_COUNTS) ? local.counts[i] : 1;
    const size_t stride = has(local, UCP_DT_LOCAL_SGL_FIELD_STRIDES) ? local.strides[i] : length;
    require(!has(remote, UCP_DT_REMOTE_SGL_FIELD_LENGTHS) || remote.lengths[i] == blocks * length,
            "equal lengths on both sides");
    for (size_t block = 0; block < blocks && length != 0; ++block) {
      pieces.push_back({span_at(static_cast<std::byte*>(local.buffers[i]) + block * stride, length), remote.rkeys[i],
                        remote.remote_addrs[i] + block * length});
    }
  }
  return pieces;
}

// Starts every piece, but only if all are allowed. If any is still under way, `follow` sees to the request.
template <typename Attempt, typename Make, typename Follow>
ucs_status_t start_pieces(Endpoint& endpoint, const std::vector<Piece>& pieces, uint64_t rights, Request& request,
                          Attempt attempt, Make make, Follow follow) {
  for (const Piece& piece : pieces)
    target_of(endpoint, piece.rkey, 0).key.require(piece.address, piece.local.size(), rights);
  bool waiting = false;
  try {
    for (const Piece& piece : pieces) {
      const Target target = target_of(endpoint, piece.rkey, piece.address);
      endpoint.rma().accesses.add(piece.local.size());
      if (attempt(target, piece.local)) continue;
      const ucs_status_t status = launch(endpoint, make(target, piece.local), nullptr);
      if (UCS_STATUS_IS_ERR(status)) return waiting ? endpoint.end_with(request, status) : status;
      waiting = waiting || status == UCS_INPROGRESS;
    }
    return waiting ? follow() : UCS_OK;
  } catch (...) {
    if (!waiting) throw;
    return endpoint.end_with(request, ucs::report_exception("starting a put or get"));
  }
}

ucs_status_t put_pieces(Endpoint& endpoint, const std::vector<Piece>& pieces, Request& request) {
  return start_pieces(endpoint, pieces, Extent::kWrite, request, try_put, make_put,
                      [&] { return launch(endpoint, make_marker(endpoint), &request); });
}

ucs_status_t get_pieces(Endpoint& endpoint, const std::vector<Piece>& pieces, Request& request) {
  return start_pieces(endpoint, pieces, Extent::kRead, request, try_get, make_get,
                      [&] { return flush_endpoint(endpoint, request); });
}

// Does an access at once if it can, and otherwise through the operation that `make` returns.
template <typename Attempt, typename Make>
ucs_status_t start(const Target& target, size_t size, const ucp_request_param_t& param, Request* request,
                   Attempt attempt, Make make) {
  if (target.endpoint.status() != UCS_OK) return target.endpoint.status();
  if (!target.key.mapped() && target.endpoint.lane() == nullptr) target.endpoint.connect();
  if (!target.key.mapped()) target.endpoint.outbox().wake();
  target.endpoint.rma().accesses.add(size);
  if (attempt()) return UCS_OK;
  return launch(target.endpoint, make(), request, !has(param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL));
}

[[gnu::noinline]] ucs_status_ptr_t put_slowly(ucp_ep_h ep, const void* buffer, size_t count, uint64_t address,
                                              ucp_rkey_h rkey, const ucp_request_param_t* param) noexcept {
  return locked("ucp_put_nbx", ep, [&](Endpoint& endpoint) {
    Worker& worker = endpoint.worker();
    return with_request(worker, checked(worker, UCP_FEATURE_RMA, param), Request::Style::kSend, [&](Request& request) {
      const UserData data = user_data(buffer, count, *param);
      size_t size = 0;
      if (!data.contiguous(size)) {
        const bool sgl = data.datatype == ucp_dt_make_sgl();
        const auto pieces = sgl ? pieces_of_sgl(data, *param) : pieces_of_iov(data, rkey, address);
        return has(*param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) ? UCS_ERR_NO_RESOURCE
                                                            : put_pieces(endpoint, pieces, request);
      }
      if (size == 0) return UCS_OK;
      const Target to = target_of(endpoint, rkey, address);
      const ucs::Bytes bytes = ucs::bytes_at(buffer, size);
      return start(
          to, size, *param, &request, [&] { return try_put(to, bytes); },
          [&]() -> Operation& { return make_put(to, bytes); });
    });
  });
}

[[gnu::noinline]] ucs_status_ptr_t put_longer(ucp_ep_h ep, const void* buffer, size_t count, uint64_t address,
                                              ucp_rkey_h rkey, const ucp_request_param_t* param) noexcept {
  size_t size = 0;
  const auto attempt = [&](const Target& to) __attribute__((always_inline)) {
    if (!to.plainly_open(size, Extent::kWrite)) return try_put(Target(to), ucs::bytes_at(buffer, size));
    std::memcpy(to.place(), buffer, size);
    return true;
  };
  if (is_plain(buffer, count, param, size) && size != 0 && try_at(ep, UCP_FEATURE_RMA, rkey, address, size, attempt))
    return nullptr;
  return put_slowly(ep, buffer, count, address, rkey, param);
}

[[gnu::always_inline]] inline ucs_status_ptr_t put_short(ucp_ep_h ep, const void* buffer, size_t count,
                                                         uint64_t address, ucp_rkey_h rkey,
                                                         const ucp_request_param_t* param) {
  size_t size = 0;
  const auto attempt = [&](const Target& to) __attribute__((always_inline)) {
    if (!to.key.mapped()) return size != 0 && try_put_express(to, ucs::bytes_at(buffer, size));
    if (!to.plainly_open(size, Extent::kWrite)) return false;
    if (size == sizeof(uint64_t) && to.endpoint.worker().has_feature_without_lock(UCP_FEATURE_RMA))
      to.endpoint.rma().set_takes_words(true);
    ucs::copy_short(to.place(), ucs::bytes_at(buffer, size));
    return true;
  };
  if (is_plain(buffer, count, param, size) && size <= ucs::kShortCopy &&
      try_at(ep, UCP_FEATURE_RMA, rkey, address, size, attempt)) [[likely]]
    return nullptr;
  return put_longer(ep, buffer, count, address, rkey, param);
}

// The compiler takes this for a rare path, and would leave even the smallest functions as calls.
[[gnu::noinline, gnu::flatten]] ucs_status_ptr_t any_put(ucp_ep_h ep, const void* buffer, size_t count,
                                                         uint64_t address, ucp_rkey_h rkey,
                                                         const ucp_request_param_t* param) {
  return specialised<put_short>(is_bare(ep, UCP_FEATURE_RMA, buffer, param), ep, buffer, count, address, rkey, param);
}

[[gnu::noinline]] ucs_status_ptr_t get_slowly(ucp_ep_h ep, void* buffer, size_t count, uint64_t address,
                                              ucp_rkey_h rkey, const ucp_request_param_t* param) noexcept {
  return locked("ucp_get_nbx", ep, [&](Endpoint& endpoint) {
    Worker& worker = endpoint.worker();
    return with_request(worker, checked(worker, UCP_FEATURE_RMA, param), Request::Style::kSend, [&](Request& request) {
      const UserData data = user_data(buffer, count, *param);
      size_t size = 0;
      if (!data.contiguous(size)) {
        const auto pieces = pieces_of_iov(data, rkey, address);
        return has(*param, UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) ? UCS_ERR_NO_RESOURCE
                                                            : get_pieces(endpoint, pieces, request);
      }
      const auto into = span_at(buffer, size);
      if (into.empty()) return UCS_OK;
      const Target from = target_of(endpoint, rkey, address);
      return start(
          from, size, *param, &request, [&] { return try_get(from, into); },
          [&]() -> Operation& { return make_get(from, into); });
    });
  });
}

[[gnu::always_inline]] inline ucs_status_ptr_t get_soon(ucp_ep_h ep, void* buffer, size_t count, uint64_t address,
                                                        ucp_rkey_h rkey, const ucp_request_param_t* param) noexcept {
  size_t length = 0;
  void* handle = nullptr;
  const auto attempt = [&](const Target& from) __attribute__((always_inline)) {
    handle = try_asking(from, *param, [&] { return try_get_express(from, span_at(buffer, length)); });
    return handle != nullptr || try_get(Target(from), span_at(buffer, length));
  };
  if (is_plain(buffer, count, param, length) && try_at(ep, UCP_FEATURE_RMA, rkey, address, length, attempt))
    return handle;
  return get_slowly(ep, buffer, count, address, rkey, param);
}

[[gnu::noinline]] ucs_status_ptr_t any_get(ucp_ep_h ep, void* buffer, size_t count, uint64_t address, ucp_rkey_h rkey,
                                           const ucp_request_param_t* param) {
  return specialised<get_soon>(is_bare(ep, UCP_FEATURE_RMA, buffer, param), ep, buffer, count, address, rkey, param);
}

// Zero unless the datatype is contiguous.
size_t width_of(const ucp_request_param_t& param) {
  const bool contiguous = has(param, UCP_OP_ATTR_FIELD_DATATYPE) && class_of(param.datatype) == UCP_DATATYPE_CONTIG;
  return contiguous ? param.datatype >> UCP_DATATYPE_SHIFT : 0;
}

// The result is not well_formed() if the arguments are bad.
[[gnu::always_inline]] inline wire::Atomic atomic_of(ucp_atomic_op_t opcode, const void* buffer, size_t count,
                                                     size_t width, uint64_t address, const ucp_request_param_t& param) {
  const bool fetch = has(param, UCP_OP_ATTR_FIELD_REPLY_BUFFER);
  const bool swaps = opcode == UCP_ATOMIC_OP_SWAP || opcode == UCP_ATOMIC_OP_CSWAP;
  if ((width != 8 && width != 4) || count != 1 || buffer == nullptr || (fetch ? param.reply_buffer == nullptr : swaps))
      [[unlikely]] {
    return {};
  }
  return {address,
          load_word(buffer, width),
          opcode == UCP_ATOMIC_OP_CSWAP ? load_word(param.reply_buffer, width) : 0,
          static_cast<uint32_t>(opcode),
          static_cast<uint16_t>(width),
          fetch};
}

uint64_t feature_for(const wire::Atomic& atomic) { return atomic.size == 8 ? UCP_FEATURE_AMO64 : UCP_FEATURE_AMO32; }

[[gnu::noinline]] ucs_status_ptr_t atomic_slowly(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer, size_t count,
                                                 uint64_t address, ucp_rkey_h rkey,
                                                 const ucp_request_param_t* param) noexcept {
  return locked("ucp_atomic_op_nbx", ep, [&](Endpoint& endpoint) {
    required(param, "the parameter struct");
    const wire::Atomic atomic = atomic_of(opcode, buffer, count, width_of(*param), address, *param);
    if (!well_formed(atomic)) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM,
                       "an atomic needs a known opcode, one operand with a contiguous datatype of 4 or 8 bytes, "
                       "an address aligned to that size and, to swap, a reply buffer");
    }
    Worker& worker = endpoint.worker();
    const Target to = target_of(endpoint, rkey, address);
    void* result = atomic.fetch != 0 ? param->reply_buffer : nullptr;
    return with_request(worker, checked(worker, feature_for(atomic), param), Request::Style::kSend,
                        [&](Request& request) {
                          // One that fetches nothing has all it needs by now, so it is complete even while it waits in
                          // line.
                          const ucs_status_t status = start(
                              to, atomic.size, *param, atomic.fetch != 0 ? &request : nullptr,
                              [&] { return try_atomic(to, atomic, result); },
                              [&]() -> Operation& { return make_atomic(to, atomic, result); });
                          return status == UCS_INPROGRESS && atomic.fetch == 0 ? UCS_OK : status;
                        });
  });
}

// For a call that names its datatype and has no unusual attribute.
bool is_plain_atomic(const ucp_request_param_t* param) {
  constexpr uint32_t kTelling =
      UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_DATATYPE;
  return param != nullptr && (param->op_attr_mask & kTelling) == UCP_OP_ATTR_FIELD_DATATYPE;
}

// For one that is well formed. Sets `handle` if it is under way.
[[gnu::always_inline]] inline bool try_atomic_at(ucp_ep_h ep, ucp_rkey_h rkey, const wire::Atomic& atomic,
                                                 const ucp_request_param_t& param, void*& handle) {
  const auto attempt = [&](const Target& to) __attribute__((always_inline)) {
    if (atomic.fetch == 0 || to.key.mapped()) return try_atomic(Target(to), wire::Atomic(atomic), param.reply_buffer);
    handle = try_asking(
        to, param, [&]() __attribute__((always_inline)) { return try_fetch_now(to, atomic, param.reply_buffer); });
    return handle != nullptr;
  };
  return try_at(ep, feature_for(atomic), rkey, atomic.address, atomic.size, attempt);
}

[[gnu::noinline]] ucs_status_ptr_t any_atomic(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer, size_t count,
                                              uint64_t address, ucp_rkey_h rkey, const ucp_request_param_t* param) {
  if (is_plain_atomic(param)) {
    const wire::Atomic atomic = atomic_of(opcode, buffer, count, width_of(*param), address, *param);
    if (void* handle = nullptr; well_formed(atomic) && try_atomic_at(ep, rkey, atomic, *param, handle)) return handle;
  }
  return atomic_slowly(ep, opcode, buffer, count, address, rkey, param);
}

// The arguments are good.
[[gnu::noinline]] ucs_status_ptr_t fetch_and_add(ucp_ep_h ep, const void* buffer, uint64_t address, ucp_rkey_h rkey,
                                                 const ucp_request_param_t* param) {
  const wire::Atomic atomic{address, ucs::load<uint64_t>(buffer), 0, UCP_ATOMIC_OP_ADD, 8, true};
  if (void* handle = nullptr; try_atomic_at(ep, rkey, atomic, *param, handle)) return handle;
  return atomic_slowly(ep, UCP_ATOMIC_OP_ADD, buffer, 1, address, rkey, param);
}

}  // namespace

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void* buffer, size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                             const ucp_request_param_t* param) {
  // One word into mapped memory needs so few registers that the arguments stay in theirs.
  const auto otherwise = [&]() __attribute__((always_inline)) {
    return any_put(ep, buffer, count, remote_addr, rkey, param);
  };
  if (count != sizeof(uint64_t) || ep == nullptr) [[unlikely]]
    return otherwise();
  RmaOrder& order = Endpoint::of(ep).rma();
  if (!order.takes_words() || rkey == nullptr || !RemoteKey::of(rkey).allows_storing_word(remote_addr)) [[unlikely]]
    return otherwise();
  if (!is_bare(buffer, param)) [[unlikely]]
    return otherwise();
  ucs::store(RemoteKey::of(rkey).local(remote_addr), ucs::load<uint64_t>(buffer));
  ++order.words_taken;
  return nullptr;
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void* buffer, size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                             const ucp_request_param_t* param) {
  if (rkey == nullptr || !RemoteKey::of(rkey).mapped()) return any_get(ep, buffer, count, remote_addr, rkey, param);
  size_t size = 0;
  const auto get = [&](const std::byte* place) __attribute__((always_inline)) {
    ucs::copy_short(buffer, {place, size});
  };
  if (is_plain(buffer, count, param, size) &&
      try_in_place(ep, UCP_FEATURE_RMA, rkey, remote_addr, size, Extent::kRead, get)) [[likely]]
    return nullptr;
  return any_get(ep, buffer, count, remote_addr, rkey, param);
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void* buffer, size_t count,
                                   uint64_t remote_addr, ucp_rkey_h rkey, const ucp_request_param_t* param) {
  // Adding to a 64-bit counter gets a path of its own, in which most of the checks fold away.
  if (opcode == UCP_ATOMIC_OP_ADD && is_plain_atomic(param) && param->datatype == ucp_dt_make_contig(8) && count == 1 &&
      buffer != nullptr && remote_addr % 8 == 0) [[likely]] {
    const bool fetch = has(*param, UCP_OP_ATTR_FIELD_REPLY_BUFFER);
    const auto add = [&](std::byte * place) __attribute__((always_inline)) {
      const uint64_t before =
          std::atomic_ref(*reinterpret_cast<uint64_t*>(place)).fetch_add(ucs::load<uint64_t>(buffer));
      if (fetch) ucs::store(param->reply_buffer, before);
    };
    if ((!fetch || param->reply_buffer != nullptr) &&
        try_in_place(ep, UCP_FEATURE_AMO64, rkey, remote_addr, 8, Extent::kRead | Extent::kWrite, add)) [[likely]]
      return nullptr;
    if (fetch && param->reply_buffer != nullptr) return fetch_and_add(ep, buffer, remote_addr, rkey, param);
  }
  return any_atomic(ep, opcode, buffer, count, remote_addr, rkey, param);
}
