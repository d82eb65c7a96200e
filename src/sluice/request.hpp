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

enum class Kind : uint8_t { kWithoutBuffer, kWithBuffer, kTagReceive, kStreamReceive };

// Returns once libucp has let go of the request's buffer.
void take_back(Owner& owner, void* request, Kind kind) noexcept;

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
    if (pending()) abandon();
    take(other);
    return *this;
  }
  ~BasicRequest() {
    if (pending()) abandon();
  }

  // Makes no progress.
  bool ready() { return !pending() || poll(); }

  // Progresses the worker until the request is ready. After UCS_ERR_TIMED_OUT it goes on, and may be waited for again.
  // Inside a message handler, a wait that would block gives UCS_ERR_BUSY.
  Outcome<T> wait(Duration timeout = kForever) {
    if (!ready()) {
      const ucs_status_t status = owner_->worker().run_until([this] { return ready(); }, timeout);
      if (status != UCS_OK) return Status(status);
    }
    return outcome();
  }

  // Asks for a tagged receive or send that has not matched to end with UCS_ERR_CANCELED. Others go on.
  void cancel() {
    if (pending()) ucp_request_cancel(owner_->worker().handle, state_);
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
      void run() override { std::unique_ptr<Continuation>(this)->callback(owned.outcome()); }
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
    bool watch() { return request.owner_->worker().watch(*this, request.state_, request.notifies_); }
    bool finished() override { return request.ready(); }
    void abandon() override { request.abandon(); }
    BasicRequest& request;
  };

  struct Awaiter final : Watcher {
    using Watcher::Watcher;
    bool await_ready() { return this->finished(); }
    bool await_suspend(std::coroutine_handle<> suspended) { return coroutine = suspended, this->watch(); }
    Outcome<T> await_resume() { return this->request.outcome(); }
    void run() override { coroutine.resume(); }
    std::coroutine_handle<> coroutine;
  };

  explicit BasicRequest(ucs_status_t status) : state_(UCS_STATUS_PTR(status)) {}
  BasicRequest(ucs_status_ptr_t posted, detail::Owner& owner, detail::Kind kind) { adopt(posted, owner, kind); }

  void adopt(ucs_status_ptr_t posted, detail::Owner& owner, detail::Kind kind) {
    state_ = posted;
    if (!pending()) return;
    owner_ = &owner;
    owner.hold();
    kind_ = kind;
    notifies_ = owner.worker().notifying();
  }

  void take(BasicRequest& other) {
    state_ = std::exchange(other.state_, nullptr);
    info_ = other.info_;
    if (!pending()) return;
    owner_ = other.owner_;
    kind_ = other.kind_;
    notifies_ = other.notifies_;
  }

  bool pending() const { return UCS_PTR_IS_PTR(state_); }

  bool poll() {
    ucs_status_t status = UCS_OK;
    if constexpr (std::is_void_v<T>) {
      status = ucp_request_check_status(state_);
    } else {
      status = kind_ == detail::Kind::kTagReceive ? ucp_tag_recv_request_test(state_, &info_)
                                                  : ucp_stream_recv_request_test(state_, &info_.length);
    }
    if (status == UCS_INPROGRESS) return false;
    finish(status);
    return true;
  }

  void finish(ucs_status_t status) {
    ucp_request_free(std::exchange(state_, UCS_STATUS_PTR(status)));
    owner_->release();
  }

  [[gnu::cold]] void abandon() noexcept {
    if (ready()) return;
    detail::take_back(*owner_, state_, kind_);
    if (!ready()) finish(UCS_ERR_CANCELED);
  }

  Outcome<T> outcome() {
    ready();
    if constexpr (!std::is_void_v<T>) {
      if (state_ == nullptr) return Received{info_.sender_tag, info_.length};
    }
    return Status(UCS_PTR_RAW_STATUS(state_));
  }

  ucs_status_ptr_t state_ = nullptr;  // The request while it is pending, and then its status.
  detail::Owner* owner_ = nullptr;    // Held while it is pending.
  detail::Kind kind_{};
  bool notifies_ = false;
  [[no_unique_address]] std::conditional_t<std::is_void_v<T>, detail::Nothing, ucp_tag_recv_info_t> info_{};
};

using Request = BasicRequest<void>;
using Receive = BasicRequest<Received>;

}  // namespace sluice
#pragma GCC visibility pop
