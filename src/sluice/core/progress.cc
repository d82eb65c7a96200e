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

WorkerCore::WorkerCore(std::shared_ptr<ucp_context> context, bool may_sleep)
    : Owner(*this), context_(std::move(context)) {
  ucp_worker_params_t wanted{};
  wanted.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  wanted.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  require(ucp_worker_create(context_.get(), &wanted, &handle), "create a worker");
  if (may_sleep) ucp_worker_get_efd(handle, &event_fd_);
  params.cb.send = Waiter::notify;
  tag_params.op_attr_mask = UCP_OP_ATTR_FIELD_RECV_INFO;
  tag_params.recv_info.tag_info = &tag_info;
  tag_params.cb.recv = [](void* request, ucs_status_t status, const ucp_tag_recv_info_t* /*info*/, void* user_data) {
    Waiter::notify(request, status, user_data);
  };
}

WorkerCore::~WorkerCore() {
  run_quietly_until([this] { return backlog == 0; }, kGrace);
  ucp_worker_destroy(handle);
}

ucs_status_t WorkerCore::wait_until(const std::function<bool()>& done, Duration timeout) {
  const Ref<WorkerCore> held(*this);
  return pace(done, timeout, false);
}

bool WorkerCore::run_quietly_until(const std::function<bool()>& done, Duration timeout) {
  return done() || pace(done, timeout, true) == UCS_OK;
}

ucs_status_t WorkerCore::pace(const std::function<bool()>& done, Duration timeout, bool quietly) {
  if (in_handler_) return done() ? UCS_OK : UCS_ERR_BUSY;
  const Deadline deadline = deadline_after(timeout);
  for (Deadline sleep_at = kNever;;) {
    unsigned events = 0, all_events = 0;
    Effort effort;
    do {
      all_events |= events = quietly ? ucp_worker_progress(handle) : progress();
      if (done()) return UCS_OK;
    } while (!effort.is_spent_after(events));
    const Deadline now = Clock::now();
    if (now >= deadline) return UCS_ERR_TIMED_OUT;
    if (all_events != 0 || sleep_at == kNever) sleep_at = now + kSpinBeforeSleep;
    if (now >= sleep_at && arm()) sleep(deadline);
  }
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
  tag_params.op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK;
  tag_posting = {*this, Kind::kTagReceive, true};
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

ucs_status_t WorkerCore::set_handler(uint16_t id, std::shared_ptr<void> handler, ucp_am_recv_callback_t deliver) {
  if (in_handler_) return UCS_ERR_BUSY;
  std::shared_ptr<void>& entry = handlers_[id];
  const ucs_status_t status = route(id, deliver, handler.get());
  if (status == UCS_OK) entry.swap(handler);
  return status;
}

ucs_status_t WorkerCore::route(uint16_t id, ucp_am_recv_callback_t deliver, void* arg) const {
  ucp_am_handler_param_t wanted{};
  wanted.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
  wanted.id = id;
  wanted.cb = deliver;
  wanted.arg = arg;
  return ucp_worker_set_am_recv_handler(handle, &wanted);
}

void WorkerCore::keep_exception() {
  if (!escaped_) escaped_ = std::current_exception();
  attention_ = true;
}

void WorkerCore::close() {
  closed_ = true;
  const ucp_am_recv_callback_t refuse = [](auto... /*message*/) { return UCS_ERR_UNSUPPORTED; };
  for (const auto& [id, handler] : handlers_) route(id, refuse, nullptr);
  std::exchange(handlers_, {});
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

void take_back(Posting posting, void* request) noexcept {
  const Kind kind = posting.kind();
  Owner& owner = posting.owner();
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

ucs_status_t await_request(WorkerCore& worker, void* request, Duration timeout) {
  return worker.wait_until([request] { return ucp_request_check_status(request) != UCS_INPROGRESS; }, timeout);
}

void discard(Posting posting, void* state) noexcept {
  if (!UCS_PTR_IS_PTR(state)) return;
  if (ucp_request_check_status(state) == UCS_INPROGRESS) take_back(posting, state);
  ucp_request_free(state);
  posting.owner().release();
}

}  // namespace sluice::detail
