// Requests: operations that go on as their worker makes progress, and that own their buffers until they are ready.
#pragma once

#include <sluice/detail.hpp>

#include <coroutine>

#pragma GCC visibility push(default)
namespace sluice {

using Tag = uint64_t;

struct Received {
  Tag tag;  // Zero for a stream.
  size_t size;
};

namespace detail {

ucs_status_t await_request(WorkerCore& worker, void* request, Duration timeout);
// Returns once libucp has let go of the request's buffer.
void take_back(Posting posting, void* request) noexcept;
// That, and then it frees the request and releases the owner. It does nothing to a status.
[[gnu::cold]] void discard(Posting posting, void* state) noexcept;

struct Nothing {};

}  // namespace detail

// Destroying a request that is not ready takes its buffer back. A tagged receive is cancelled. A stream receive aborts
// its endpoint, and so does any other operation that has not finished after a second.
template <typename T>
class [[nodiscard]] BasicRequest {
 public:
  BasicRequest() = default;
  BasicRequest(BasicRequest&& other) noexcept { take(other); }
  BasicRequest& operator=(BasicRequest&& other) noexcept {
    if (state_ != nullptr) [[unlikely]]
      detail::discard(posting_, std::exchange(state_, nullptr));
    take(other);
    return *this;
  }
  [[gnu::always_inline]] ~BasicRequest() {
    if (state_ != nullptr) [[unlikely]]
      detail::discard(posting_, state_);
  }

  // Makes no progress.
  [[gnu::always_inline]] bool ready() { return !pending() || poll(); }

  // Progresses the worker until the request is ready. After UCS_ERR_TIMED_OUT it goes on, and may be waited for again.
  // Inside a message handler, a wait that would block gives UCS_ERR_BUSY.
  [[gnu::always_inline]] Outcome<T> wait(Duration timeout = kForever) & {
    if (!ready_soon()) [[unlikely]] {
      const ucs_status_t status = worker().wait_until([this] { return ready(); }, timeout);
      if (status != UCS_OK) return Status(status);
    }
    return outcome();
  }

  // No handler can know of a temporary, so it need not have an address.
  [[gnu::always_inline]] Outcome<T> wait(Duration timeout = kForever) && {
    if (!ready_soon()) [[unlikely]] {
      const ucs_status_t status = detail::await_request(worker(), state_, timeout);
      if (!ready()) return Status(status);
    }
    return outcome();
  }

  // Asks for a tagged receive or send that has not matched to end with UCS_ERR_CANCELED. Others go on.
  void cancel() {
    if (pending()) ucp_request_cancel(worker().handle, state_);
  }

  // Lets the operation go on unobserved. Its buffer must last until a later flush.
  void detach() && {
    if (pending()) finish(UCS_ERR_CANCELED);
  }

  // Calls `callback` with the outcome: now if the request is ready, and otherwise from progress.
  template <typename Callback>
  void then(Callback callback) && {
    struct Continuation final : Watcher {
      Continuation(BasicRequest& from, Callback& to)
          : Watcher(owned), owned(std::move(from)), callback(std::move(to)) {}
      void run() override { std::unique_ptr<Continuation>(this)->callback(owned.wait()); }
      BasicRequest owned;
      Callback callback;
    };
    if (ready()) return void(callback(outcome()));
    auto* continuation = new Continuation(*this, callback);
    if (!continuation->watch()) continuation->run();
  }

  // The coroutine is resumed from progress.
  auto operator co_await() { return Awaiter(*this); }

 private:
  friend class Endpoint;
  friend class RemoteMemory;
  friend class Worker;

  struct Watcher : detail::Waiter {
    explicit Watcher(BasicRequest& watched) : request(watched) {}
    bool watch() { return request.worker().watch(*this, request.state_, request.posting_.notifies()); }
    bool finished() override { return request.ready(); }
    void abandon() override { request.abandon(); }
    BasicRequest& request;
  };

  struct Awaiter final : Watcher {
    using Watcher::Watcher;
    bool await_ready() { return this->finished(); }
    bool await_suspend(std::coroutine_handle<> suspended) { return coroutine = suspended, this->watch(); }
    Outcome<T> await_resume() { return this->request.wait(); }
    void run() override { coroutine.resume(); }
    std::coroutine_handle<> coroutine;
  };

  explicit BasicRequest(ucs_status_t status) : state_(UCS_STATUS_PTR(status)) {}
  [[gnu::always_inline]] BasicRequest(ucs_status_ptr_t posted, detail::Owner& owner, detail::Kind kind)
      : state_(posted) {
    if (!pending()) return;
    posting_ = owner.worker().posting(owner, kind);
    owner.hold();
  }
  // For a tagged receive.
  [[gnu::always_inline]] BasicRequest(ucs_status_ptr_t posted, detail::WorkerCore& worker) : state_(posted) {
    if (pending()) {
      posting_ = worker.tag_posting;
      worker.hold();
    } else {
      received_ = worker.tag_info;
    }
  }

  [[gnu::always_inline]] void take(BasicRequest& other) {
    state_ = std::exchange(other.state_, nullptr);
    pending() ? void(posting_ = other.posting_) : void(received_ = other.received_);
  }

  detail::WorkerCore& worker() const { return posting_.owner().worker(); }

  // Most sends are done at once, and most receives are not.
  [[gnu::always_inline]] bool pending() const {
    if constexpr (std::is_void_v<T>) return __builtin_expect(state_ != nullptr, 0) && UCS_PTR_IS_PTR(state_);
    return __builtin_expect(UCS_PTR_IS_PTR(state_), 1);
  }

  [[gnu::always_inline]] bool ready_soon() {
    return ready() || worker().spin_until([this]() __attribute__((always_inline)) { return ready(); });
  }

  [[gnu::always_inline]] bool poll() {
    ucs_status_t status = UCS_OK;
    if constexpr (std::is_void_v<T>) {
      status = ucp_request_check_status(state_);
    } else if (posting_.kind() == detail::Kind::kTagReceive) [[likely]] {
      status = ucp_tag_recv_request_test(state_, &received_);
    } else {
      received_.sender_tag = 0;
      status = ucp_stream_recv_request_test(state_, &received_.length);
    }
    if (status != UCS_OK) [[unlikely]]
      return status != UCS_INPROGRESS && (finish(status), true);
    finish(UCS_OK);
    return true;
  }

  // The state comes last, so that the compiler still knows it afterwards.
  [[gnu::always_inline]] void finish(ucs_status_t status) {
    ucp_request_free(state_);
    posting_.owner().release();
    state_ = UCS_STATUS_PTR(status);
  }

  [[gnu::cold]] void abandon() noexcept {
    if (ready()) return;
    detail::take_back(posting_, state_);
    if (!ready()) finish(UCS_ERR_CANCELED);
  }

  [[gnu::always_inline]] Outcome<T> success() const {
    if constexpr (std::is_void_v<T>) {
      return {};
    } else {
      return Received{received_.sender_tag, received_.length};
    }
  }

  // Once it is not pending.
  [[gnu::always_inline]] Outcome<T> outcome() const {
    if (state_ == nullptr) [[likely]]
      return success();
    return Status(UCS_PTR_RAW_STATUS(state_));
  }

  ucs_status_ptr_t state_ = nullptr;  // The request while it is pending, and then its status.
  detail::Posting posting_;           // Its owner is held while it is pending.
  [[no_unique_address]] std::conditional_t<std::is_void_v<T>, detail::Nothing, ucp_tag_recv_info_t> received_{};
};

using Request = BasicRequest<void>;
using Receive = BasicRequest<Received>;

}  // namespace sluice
#pragma GCC visibility pop
