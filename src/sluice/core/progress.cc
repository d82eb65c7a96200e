// A worker's progress: handlers, waiters, sleep, and taking requests back.
#include <poll.h>
#include <sluice/worker.hpp>

#include <cstdio>

#include "sluice/core/failure.h"
#include "sluice/core/system.h"

namespace sluice::detail {
namespace {

constexpr std::chrono::microseconds kSpinBeforeSleep{100};
// How long a destructor lets a slow peer take before it gives up on the data.
constexpr std::chrono::seconds kGrace{1};

}  // namespace

void Owner::destroy() { delete this; }

void Waiter::listen(WorkerCore& worker, void* request) {
  worker_ = &worker;
  area_ = static_cast<Waiter**>(request);
  *area_ = this;
}

void Waiter::notify(void* request, ucs_status_t /*status*/, void* /*user_data*/) {
  Waiter* waiter = *static_cast<Waiter**>(request);
  if (waiter == nullptr) return;
  waiter->stop_listening();
  waiter->worker_->defer(*waiter);
}

void notify_received(void* request, ucs_status_t status, const ucp_tag_recv_info_t* /*info*/, void* user_data) {
  Waiter::notify(request, status, user_data);
}

bool Pacer::pause() {
  const Deadline now = Clock::now();
  const bool first = deadline_ == Deadline();
  if (first) deadline_ = deadline_after(timeout_);
  if (timeout_ <= Duration::zero() || now >= deadline_) return false;
  effort_ = 0;
  if (std::exchange(events_, 0) != 0 || first) sleep_at_ = now + kSpinBeforeSleep;
  if (now >= sleep_at_ && worker_.arm()) worker_.sleep(deadline_);
  return true;
}

WorkerCore::WorkerCore(std::shared_ptr<ucp_context> context, bool may_sleep)
    : Owner(*this), context_(std::move(context)) {
  ucp_worker_params_t wanted{};
  wanted.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  wanted.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  require(ucp_worker_create(context_.get(), &wanted, &handle), "create a worker");
  if (may_sleep) ucp_worker_get_efd(handle, &event_fd_);
  params.cb.send = Waiter::notify;
}

WorkerCore::~WorkerCore() {
  run_quietly_until([this] { return backlog == 0; }, kGrace);
  ucp_worker_destroy(handle);
}

bool WorkerCore::run_quietly_until(const std::function<bool()>& done, Duration timeout) {
  for (Pacer pacer(*this, timeout); !done();) {
    if (in_handler_) return false;
    const unsigned events = ucp_worker_progress(handle);
    if (!done() && !pacer.carry_on(events)) return false;
  }
  return true;
}

bool WorkerCore::arm() { return event_fd_ >= 0 && due_.alone() && ucp_worker_arm(handle) == UCS_OK; }

void WorkerCore::sleep(Deadline deadline) const {
  pollfd wanted{.fd = event_fd_, .events = POLLIN, .revents = 0};
  const timespec left = time_until(deadline);
  ppoll(&wanted, 1, &left, nullptr);
}

void WorkerCore::signal() const {
  if (event_fd_ >= 0) ucp_worker_signal(handle);
}

void WorkerCore::defer(Deferred& work) {
  due_.push_back(work);
  attention_ = true;
}

bool WorkerCore::watch(Waiter& waiter, void* request, bool notifies) {
  if (closed_) return waiter.abandon(), false;
  params.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK;
  if (notifies) waiter.listen(*this, request);
  (notifies ? listening_ : polled_).push_back(waiter);
  attention_ |= !notifies;
  return true;
}

unsigned WorkerCore::run_deferred() {
  if (in_handler_) return 0;
  const Ref<WorkerCore> held(*this);
  if (escaped_) std::rethrow_exception(std::exchange(escaped_, nullptr));
  for (Link* link = polled_.next(); link != &polled_;) {
    auto& waiter = static_cast<Waiter&>(*std::exchange(link, link->next()));
    if (waiter.finished()) due_.push_back(waiter);
  }
  unsigned count = 0;
  for (; !due_.alone(); ++count) {
    auto& work = static_cast<Deferred&>(*due_.next());
    work.unlink();
    work.run();
  }
  attention_ = !polled_.alone() || escaped_;
  return count;
}

ucs_status_t WorkerCore::set_handler(uint16_t id, std::function<void(const Message&)> handler) {
  if (in_handler_) return UCS_ERR_BUSY;
  Handler& entry = handlers_[id] = {this, std::move(handler)};
  ucp_am_handler_param_t wanted{};
  wanted.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
  wanted.id = id;
  wanted.cb = on_message;
  wanted.arg = &entry;
  return ucp_worker_set_am_recv_handler(handle, &wanted);
}

ucs_status_t WorkerCore::on_message(void* arg, const void* header, size_t header_length, void* data, size_t length,
                                    const ucp_am_recv_param_t* param) {
  const Handler& handler = *static_cast<Handler*>(arg);
  if ((param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0 || !handler.function) return UCS_ERR_UNSUPPORTED;
  WorkerCore& self = *handler.worker;
  ucp_ep_h sender = (param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) != 0 ? param->reply_ep : nullptr;
  self.in_handler_ = true;
  try {
    handler.function(Message(self, sender, {header, header_length}, {data, length}));
  } catch (...) {
    if (!self.escaped_) self.escaped_ = std::current_exception();
    self.attention_ = true;
  }
  self.in_handler_ = false;
  return UCS_OK;
}

void WorkerCore::close() {
  closed_ = true;
  for (auto& [id, handler] : handlers_) handler.function = nullptr;
  for (Link* list : {&polled_, &listening_}) {
    while (!list->alone()) {
      auto& waiter = static_cast<Waiter&>(*list->next());
      waiter.stop_listening();
      defer(waiter);
      waiter.abandon();
    }
  }
  while (!due_.alone() && !in_handler_) shielded("a callback of a closing worker", [this] { run_deferred(); });
}

void take_back(Owner& owner, void* request, Kind kind) noexcept {
  if (kind == Kind::kWithoutBuffer) return;
  WorkerCore& worker = owner.worker();
  const auto done = [request] { return ucp_request_check_status(request) != UCS_INPROGRESS; };
  ucp_request_cancel(worker.handle, request);
  if (worker.run_quietly_until(done, kind == Kind::kWithBuffer ? kGrace : Duration::zero())) return;
  const bool aborted = owner.abort();
  if (worker.run_quietly_until(done, kForever) || aborted) return;
  std::fputs("sluice: a message handler destroyed a receive whose buffer is being filled\n", stderr);
  std::terminate();
}

}  // namespace sluice::detail
