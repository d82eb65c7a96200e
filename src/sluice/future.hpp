// Future: the outcome of a remote call, a bulk transfer or a coroutine, which one consumer waits for or co_awaits.
#pragma once

#include <sluice/status.hpp>

#include <atomic>
#include <coroutine>

#pragma GCC visibility push(default)
namespace sluice {

template <typename T = void>
class Future;

namespace detail {

// Where a producer and a consumer on any two threads meet. A producer that needs driving overrides the virtuals.
class Completion {
 public:
  virtual ~Completion() = default;

  bool ready() const { return (flags_.load(std::memory_order_acquire) & kReady) != 0; }
  bool sleep_until(Deadline deadline);
  // False if it is ready. Otherwise the coroutine belongs to the producer, and may already be running.
  bool park(std::coroutine_handle<> coroutine);
  // Returns the coroutine that the caller must resume, if any. The consumer may destroy this object meanwhile.
  std::coroutine_handle<> publish();

  virtual bool wait_until(Deadline deadline) { return sleep_until(deadline); }
  // The consumer will wait without helping.
  virtual void hand_over() {}
  virtual void cancel() {}
  // The consumer has left, and its buffers are about to go.
  virtual void abandon() {}

 private:
  static constexpr uint32_t kReady = 1, kSleeping = 2, kParked = 4;

  std::atomic<uint32_t> flags_{0};
  std::coroutine_handle<> parked_;
};

template <typename T>
struct Slot : Completion {
  std::optional<Outcome<T>> outcome;
};

// Meanwhile, the destructors of its parameters can learn from coroutine_failure() what the coroutine threw.
void destroy_frame(std::coroutine_handle<> coroutine, Status thrown);
Status coroutine_failure();

template <typename T>
struct Returner {
  void return_value(Result<T> result) { slot->outcome.emplace(std::move(result)); }
  std::shared_ptr<Slot<T>> slot = std::make_shared<Slot<T>>();
};

template <>
struct Returner<void> {
  void return_void() const { slot->outcome.emplace(); }
  std::shared_ptr<Slot<void>> slot = std::make_shared<Slot<void>>();
};

template <typename T>
struct Promise : Returner<T> {
  // The frame goes first, so that whoever sees the outcome also sees the parameters destroyed.
  struct Ending : std::suspend_always {
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> self) noexcept {
      const auto slot = std::move(self.promise().slot);
      destroy_frame(self, self.promise().thrown);
      const std::coroutine_handle<> next = slot->publish();
      return next ? next : std::noop_coroutine();
    }
  };

  Future<T> get_return_object() { return Future<T>(this->slot); }
  std::suspend_never initial_suspend() noexcept { return {}; }
  Ending final_suspend() noexcept { return {}; }
  void unhandled_exception() { this->slot->outcome.emplace(thrown = current_failure()); }

  Status thrown;
};

Status empty_future();

}  // namespace detail

// A coroutine that returns a Future starts at once, and runs to its end even if the Future is dropped. An exception
// that escapes it becomes the Future's status.
template <typename T>
class [[nodiscard]] Future {
 public:
  using promise_type = detail::Promise<T>;

  Future() = default;
  explicit Future(std::shared_ptr<detail::Slot<T>> slot) : slot_(std::move(slot)) {}
  Future(Future&&) noexcept = default;
  Future& operator=(Future other) noexcept { return slot_.swap(other.slot_), *this; }
  ~Future() {
    if (!ready()) slot_->abandon();
  }

  bool ready() const { return !slot_ || slot_->ready(); }

  // Takes the outcome, which empties the Future. If the timeout comes first, the status is UCS_ERR_TIMED_OUT and the
  // Future is still not ready().
  Outcome<T> wait(Duration timeout = kForever) {
    if (!slot_) return detail::empty_future();
    if (!slot_->ready() && !slot_->wait_until(detail::deadline_after(timeout))) return Status(UCS_ERR_TIMED_OUT);
    return std::move(*std::exchange(slot_, nullptr)->outcome);
  }

  // Ends a remote call with UCS_ERR_CANCELED. It has no effect on a transfer or a coroutine.
  void cancel() {
    if (!ready()) slot_->cancel();
  }

  auto operator co_await() {
    struct Awaiter {
      bool await_ready() const { return future.ready(); }
      bool await_suspend(std::coroutine_handle<> coroutine) { return future.slot_->park(coroutine); }
      Outcome<T> await_resume() { return future.wait(); }
      Future& future;
    };
    return Awaiter{*this};
  }

 private:
  std::shared_ptr<detail::Slot<T>> slot_;
};

}  // namespace sluice
#pragma GCC visibility pop
