// Contexts, workers and listeners.
#pragma once

#include <sluice/endpoint.hpp>
#include <sluice/future.hpp>

#include <vector>

#pragma GCC visibility push(default)
namespace sluice {

class Worker;

namespace detail {

class ListenerCore;

std::string address_of(const WorkerCore& worker);
// Throws.
Endpoint connect_to_worker(WorkerCore& worker, Bytes address);

}  // namespace detail

// Where clients connect by socket address. Destroying it rejects those that are waiting.
class Listener {
 public:
  Listener(Listener&&) noexcept;
  Listener& operator=(Listener&&) noexcept;
  ~Listener();

  // "host:port", with the port that was really taken.
  std::string address() const;
  uint16_t port() const;

  // Progresses the worker until there is a client.
  Result<Endpoint> accept(Duration timeout = kForever);
  // Gives a waiting client to any worker. UCS_ERR_NO_ELEM if there is none.
  Result<Endpoint> accept_on(Worker& worker);
  // Runs from progress for each client, which it may then accept without waiting.
  void on_client(std::function<void()> handler);

 private:
  friend class Worker;

  explicit Listener(std::unique_ptr<detail::ListenerCore> core);
  Result<Endpoint> accept_next(detail::WorkerCore& worker);

  std::unique_ptr<detail::ListenerCore> core_;
};

// A worker, and all that comes from it, belongs to one thread at a time. Handlers and coroutines run inside its
// progress() and its waits, which also rethrow what a handler throws.
class Worker {
 public:
  Worker(Worker&&) noexcept = default;
  Worker& operator=(Worker other) noexcept { return std::swap(core_, other.core_), *this; }
  // Requests that are being awaited are taken back, and their coroutines and callbacks run.
  ~Worker() {
    if (core_) core_->close();
  }

  // `address` is "host:port". Port 0 picks a free one, and an empty host is every IPv4 address.
  Result<Listener> listen(std::string_view address);
  // To a Listener. It waits only to resolve the name; Endpoint::flush() tells whether the server has accepted.
  Result<Endpoint> connect(std::string_view address);

  // Bytes for a peer's connect_to_worker(). Whoever has them can connect.
  std::string address() const;
  Result<Endpoint> connect_to_worker(Bytes address);

  // The next message, from any peer, whose tag agrees with `tag` in the bits of `mask`.
  [[gnu::always_inline]] Receive receive(MutableBytes buffer, Tag tag, Tag mask = ~Tag{0}) {
    detail::WorkerCore& core = *core_;
    return {ucp_tag_recv_nbx(core.handle, buffer.data(), buffer.size(), tag, mask, &core.tag_params), core};
  }

  // Sets the handler for Endpoint::post(). A handler may send, but can neither wait nor set a handler.
  template <std::invocable<const Message&> Handler>
  Status on_message(uint16_t id, Handler handler) {
    using Bound = detail::WorkerCore::Handler<Handler>;
    return core_->set_handler(id, std::make_shared<Bound>(Bound{*core_, std::move(handler)}),
                              detail::WorkerCore::on_message<Handler>);
  }

  // Returns 0 if there was nothing to do.
  unsigned progress() { return core_->progress(); }

  // Progresses until `done()`, sleeping when idle. Another thread that makes it true must call signal().
  template <typename Condition>
  [[gnu::always_inline]] Status run_until(Condition done, Duration timeout = kForever) {
    return done() || core_->spin_until(std::ref(done)) ? UCS_OK : core_->wait_until(std::ref(done), timeout);
  }

  // Waits for a coroutine that this worker's progress drives.
  template <typename T>
  Outcome<T> run(Future<T> coroutine) {
    // It may also end on another thread, which does not signal.
    for (Status status = UCS_ERR_TIMED_OUT; !status.ok();) {
      status = run_until([&] { return coroutine.ready(); }, std::chrono::milliseconds(20));
      if (status.code() == UCS_ERR_BUSY) return status;
    }
    return coroutine.wait();
  }

  // Ends the current or the next sleep. Any thread may call it.
  void signal() { core_->signal(); }

  // Endpoint::flush() for every endpoint.
  Request flush() {
    return {ucp_worker_flush_nbx(core_->handle, &core_->params), *core_, detail::Kind::kWithoutBuffer};
  }
  // On each endpoint, earlier puts, gets and atomics take effect before later ones.
  Status fence() { return ucp_worker_fence(core_->handle); }

  ucp_worker_h handle() const { return core_->handle; }

 private:
  friend class Context;
  friend class Listener;
  friend detail::WorkerCore& core_of(Worker& worker) { return *worker.core_; }

  explicit Worker(detail::WorkerCore& core) : core_(core) {}

  detail::Ref<detail::WorkerCore> core_;
};

// These override the environment, and are named without "UCX_": {{"TLS", "tcp"}}.
using Settings = std::vector<std::pair<std::string, std::string>>;

struct ContextOptions {
  // Whether a wait sleeps once it has been idle for 100 us. Without this it spins, and peers send a little faster.
  bool sleep = true;
  Settings settings{};
};

// Any thread may use a context.
class Context {
 public:
  static Result<Context> create(const ContextOptions& options = {});
  Context(Context&&) noexcept = default;
  Context& operator=(Context&&) noexcept = default;

  Result<Worker> create_worker() const;

  // Peers on this host reach allocated memory fastest, and without this side's progress.
  Result<Memory> allocate(size_t size, Access access = Access::kReadWrite) const;
  // The bytes must outlive the Memory.
  Result<Memory> map(MutableBytes bytes, Access access = Access::kReadWrite) const;
  Result<Memory> map_read_only(Bytes bytes) const;

  ucp_context_h handle() const { return handle_.get(); }

 private:
  Context() = default;
  Result<Memory> make_memory(const void* address, size_t size, Access access, unsigned flags) const;

  std::shared_ptr<ucp_context> handle_;
  bool may_sleep_ = false;
};

}  // namespace sluice
#pragma GCC visibility pop
