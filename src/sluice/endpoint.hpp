// Endpoints, and the active messages that arrive through them.
#pragma once

#include <sluice/memory.hpp>

#pragma GCC visibility push(default)
namespace sluice {

namespace detail {

inline constexpr uint32_t kMessageFlags =
    UCP_AM_SEND_FLAG_REPLY | UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_COPY_HEADER;

ucs_status_t post_copy(WorkerCore& worker, ucp_ep_h to, const std::shared_ptr<size_t>& backlog, uint16_t id,
                       Bytes header, Bytes data);

// Gives UCS_ERR_NO_RESOURCE if post_copy() is needed.
[[gnu::always_inline]] inline ucs_status_t post_at_once(ucp_ep_h to, uint16_t id, Bytes header, Bytes data) {
  static constexpr ucp_request_param_t kAtOnce = [] {
    ucp_request_param_t params{};
    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL;
    params.flags = kMessageFlags;
    return params;
  }();
  return UCS_PTR_RAW_STATUS(ucp_am_send_nbx(to, id, header.data(), header.size(), data.data(), data.size(), &kAtOnce));
}

}  // namespace detail

// Names a connection while it is open.
using PeerId = const void*;

// An active message. It and its bytes last until the handler returns.
class Message {
 public:
  Message(const Message&) = delete;

  Bytes header() const { return header_; }
  Bytes data() const { return data_; }
  // The id() of the endpoint that it came through.
  PeerId sender() const { return sender_; }
  // As Endpoint::post(), to the sender.
  Status reply(uint16_t id, Bytes header, Bytes data = {}) const {
    if (sender_ == nullptr) return UCS_ERR_NOT_CONNECTED;
    const ucs_status_t status = detail::post_at_once(sender_, id, header, data);
    return status == UCS_ERR_NO_RESOURCE ? detail::post_copy(worker_, sender_, nullptr, id, header, data) : status;
  }

 private:
  friend class detail::WorkerCore;

  Message(detail::WorkerCore& worker, ucp_ep_h sender, Bytes header, Bytes data)
      : worker_(worker), sender_(sender), header_(header), data_(data) {}

  detail::WorkerCore& worker_;
  ucp_ep_h sender_;
  Bytes header_, data_;
};

template <typename Function>
ucs_status_t detail::WorkerCore::on_message(void* arg, const void* header, size_t header_length, void* data,
                                            size_t length, const ucp_am_recv_param_t* param) {
  if ((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0) [[unlikely]]
    return UCS_ERR_UNSUPPORTED;
  auto& handler = *static_cast<Handler<Function>*>(arg);
  WorkerCore& self = handler.worker;
  ucp_ep_h sender = (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) != 0 ? param->reply_ep : nullptr;
  self.in_handler_ = true;
  try {
    handler.function(Message(self, sender, {header, header_length}, {data, length}));
  } catch (...) {
    self.keep_exception();
  }
  self.in_handler_ = false;
  return UCS_OK;
}

// A connection, which may be used before it is established. When the peer dies, its requests fail.
// Destroying it closes the connection once its requests and RemoteMemory are gone, and what was sent has left.
class Endpoint {
 public:
  Endpoint() = default;
  explicit Endpoint(detail::EndpointCore& core) : core_(core), handle_(core), params_(&core.worker().params) {}
  Endpoint(Endpoint&&) noexcept = default;
  Endpoint& operator=(Endpoint other) noexcept {
    std::swap(core_, other.core_);
    handle_ = std::move(other.handle_);
    params_ = other.params_;
    return *this;
  }
  ~Endpoint() {
    if (core_) core_->set_failure_handler(nullptr);
  }

  // A tagged message, for Worker::receive().
  [[gnu::always_inline]] Request send(Bytes data, Tag tag) {
    if (!open()) return Request(UCS_ERR_NOT_CONNECTED);
    return track(ucp_tag_send_nbx(handle(), data.data(), data.size(), tag, params_));
  }

  // The byte stream. read() fills the buffer, and read_some() takes at least one byte.
  Request write(Bytes data) {
    if (!open()) return Request(UCS_ERR_NOT_CONNECTED);
    return track(ucp_stream_send_nbx(handle(), data.data(), data.size(), params_));
  }
  Receive read(MutableBytes buffer) { return read_stream(buffer, UCP_STREAM_RECV_FLAG_WAITALL); }
  Receive read_some(MutableBytes buffer) { return read_stream(buffer, 0); }

  // An active message, for Worker::on_message(). It never waits: what cannot leave at once is copied.
  [[gnu::always_inline]] Status post(uint16_t id, Bytes header, Bytes data = {}) {
    if (!open()) return UCS_ERR_NOT_CONNECTED;
    const ucs_status_t status = detail::post_at_once(handle(), id, header, data);
    if (status == UCS_OK) [[likely]]
      return {};
    if (status != UCS_ERR_NO_RESOURCE) return status;
    return detail::post_copy(core_->worker(), handle(), core_->backlog, id, header, data);
  }
  // The memory that those copies take.
  size_t backlog() const { return core_ ? *core_->backlog : 0; }

  // Takes a peer's Memory::key().
  Result<RemoteMemory> attach(Bytes key);

  // Ready once the connection is established, messages have left, and puts have arrived.
  Request flush() {
    if (!open()) return Request(UCS_ERR_NOT_CONNECTED);
    return {ucp_ep_flush_nbx(handle(), params_), *core_, detail::Kind::kWithoutBuffer};
  }
  // Flushes, and leaves this object empty.
  Request close() { return Endpoint(std::move(*this)).flush(); }
  // Cuts the connection now. Its requests end with UCS_ERR_CANCELED.
  void abort() {
    if (core_) core_->abort();
  }

  // An error once the connection has ended.
  Status status() const { return core_ ? core_->status : UCS_ERR_NOT_CONNECTED; }
  // Runs once, from progress, if the peer closes, dies or cannot be reached. It may destroy the endpoint.
  void on_failure(std::function<void(Status)> handler) {
    if (core_) core_->set_failure_handler(std::move(handler));
  }

  PeerId id() const { return handle(); }
  ucp_ep_h handle() const { return handle_.get(); }

 private:
  bool open() const { return __builtin_expect(handle() != nullptr, 1); }
  [[gnu::always_inline]] Request track(ucs_status_ptr_t posted) { return {posted, *core_, detail::Kind::kWithBuffer}; }
  Receive read_stream(MutableBytes buffer, uint32_t flags);

  detail::Ref<detail::EndpointCore> core_;
  // What each send needs, near at hand.
  detail::HandleView handle_;
  const ucp_request_param_t* params_ = nullptr;
};

}  // namespace sluice
#pragma GCC visibility pop
