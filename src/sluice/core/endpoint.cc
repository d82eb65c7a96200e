#include <sluice/endpoint.hpp>

#include "sluice/core/blob.h"
#include "sluice/core/failure.h"

namespace sluice {
namespace detail {
namespace {

// A posted message that has to wait.
class Parcel {
 public:
  Parcel(WorkerCore& worker, std::shared_ptr<size_t> backlog, Bytes data)
      : worker_(worker), backlog_(std::move(backlog)), data_(data.text()) {}
  Parcel(const Parcel&) = delete;
  ~Parcel() {
    worker_.backlog -= weight_;
    if (backlog_) *backlog_ -= weight_;
  }

  ucs_status_ptr_t send(ucp_ep_h to, uint16_t id, Bytes header) {
    constexpr size_t kBookkeeping = 512;
    weight_ = kBookkeeping + header.size() + data_.size();
    worker_.backlog += weight_;
    if (backlog_) *backlog_ += weight_;
    ucp_request_param_t params{};
    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    params.flags = kMessageFlags;
    params.user_data = this;
    params.cb.send = [](void* request, ucs_status_t /*status*/, void* self) {
      ucp_request_free(request);
      delete static_cast<Parcel*>(self);
    };
    return ucp_am_send_nbx(to, id, header.data(), header.size(), data_.data(), data_.size(), &params);
  }

 private:
  WorkerCore& worker_;
  std::shared_ptr<size_t> backlog_;
  std::string data_;
  size_t weight_ = 0;
};

void close_endpoint(ucp_ep_h handle, uint32_t flags) {
  ucp_request_param_t params{};
  params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  params.flags = flags;
  ucs_status_ptr_t request = ucp_ep_close_nbx(handle, &params);
  if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
}

}  // namespace

ucs_status_t post_copy(WorkerCore& worker, ucp_ep_h to, const std::shared_ptr<size_t>& backlog, uint16_t id,
                       Bytes header, Bytes data) {
  auto* parcel = new Parcel(worker, backlog, data);
  ucs_status_ptr_t posted = parcel->send(to, id, header);
  if (UCS_PTR_IS_PTR(posted)) return UCS_OK;
  delete parcel;
  return UCS_PTR_RAW_STATUS(posted);
}

EndpointCore::EndpointCore(WorkerCore& worker, ucp_ep_params_t params) : Owner(worker), held_(worker) {
  params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  params.err_handler.arg = this;
  params.err_handler.cb = [](void* arg, ucp_ep_h /*handle*/, ucs_status_t cause) {
    auto& self = *static_cast<EndpointCore*>(arg);
    self.status = cause;
    self.worker().defer(self);
  };
  require(ucp_ep_create(worker.handle, &params, &handle), "create an endpoint");
}

EndpointCore::~EndpointCore() {
  unlink();
  if (handle != nullptr) close_endpoint(handle, status == UCS_OK ? 0 : UCP_EP_CLOSE_FLAG_FORCE);
}

bool EndpointCore::abort() {
  if (status == UCS_OK) status = UCS_ERR_CANCELED;
  if (handle != nullptr) close_endpoint(std::exchange(handle, nullptr), UCP_EP_CLOSE_FLAG_FORCE);
  return true;
}

void EndpointCore::set_failure_handler(std::function<void(Status)> handler) {
  on_failure_.swap(handler);
  if (on_failure_ && status != UCS_OK && handle != nullptr) worker().defer(*this);
}

void EndpointCore::run() {
  if (const auto handler = std::exchange(on_failure_, nullptr)) handler(status);
}

RemoteCore::~RemoteCore() {
  if (key != nullptr) ucp_rkey_destroy(key);
}

}  // namespace detail

Receive Endpoint::read_stream(MutableBytes buffer, uint32_t flags) {
  if (!open()) return Receive(UCS_ERR_NOT_CONNECTED);
  ucp_request_param_t params;
  params.op_attr_mask = core_->worker().params.op_attr_mask | UCP_OP_ATTR_FIELD_FLAGS;
  params.flags = flags;
  params.cb.recv_stream = [](void* request, ucs_status_t status, size_t /*length*/, void* user_data) {
    detail::Waiter::notify(request, status, user_data);
  };
  size_t size = 0;
  Receive request(ucp_stream_recv_nbx(core_->handle, buffer.data(), buffer.size(), &size, &params), *core_,
                  detail::Kind::kStreamReceive);
  request.received_.length = size;
  return request;
}

Result<RemoteMemory> Endpoint::attach(Bytes key) {
  using namespace detail;
  if (!open()) return Status(UCS_ERR_NOT_CONNECTED);
  if (key.size() <= sizeof(KeyHead)) return failure(UCS_ERR_INVALID_ADDR, "{} bytes are no memory key", key.size());
  return attempt([&] {
    const auto head = Bytes(key.first(sizeof(KeyHead))).as<KeyHead>().value();
    RemoteMemory memory;
    memory.core_ = Ref(*new RemoteCore(*core_));
    memory.base_ = head.base;
    memory.size_ = head.size;
    require(ucp_ep_rkey_unpack(core_->handle, padded(key.subspan(sizeof head), "memory key"), &memory.core_->key),
            "read a memory key");
    memory.endpoint_ = HandleView(*core_);
    memory.params_ = &core_->worker().params;
    memory.key_ = memory.core_->key;
    return memory;
  });
}

}  // namespace sluice
