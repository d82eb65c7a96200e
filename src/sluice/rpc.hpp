// Remote procedure calls. Servers and clients run on threads of their own, and any thread may use them.
#pragma once

#include <sluice/sluice.hpp>

#include <map>

#pragma GCC visibility push(default)
namespace sluice {

namespace detail {

class ClientCache;
class ClientLoop;
class ClientState;
class ServerLoop;
struct ServedCall;

}  // namespace detail

namespace rpc {

// For a request or a reply. Bulk arguments have no limit.
inline constexpr size_t kMaxMessage = size_t{4} << 20;
inline constexpr size_t kMaxMethodName = 255;

// A call at the server. It may be kept, moved to another thread and answered later. Answering empties it, and
// destroying it unanswered fails it.
class Call {
 public:
  Call() = default;
  Call(Call&& other) noexcept : loop_(std::move(other.loop_)), call_(std::exchange(other.call_, nullptr)) {}
  Call& operator=(Call other) noexcept { return loop_.swap(other.loop_), std::swap(call_, other.call_), *this; }
  ~Call() {
    if (call_ != nullptr) drop();
  }

  // Lasts until the call is answered.
  Bytes request() const;
  // Numbers the connection, from 1, and is never reused by this server.
  uint64_t client() const;
  std::optional<uint64_t> context() const;

  // Whether the caller has stopped waiting: it cancelled, died or ran out of time, or the server is stopping.
  bool cancelled() const;
  // Runs once when that happens: on the server's thread, or now if it has happened.
  // It does not start after the call has been answered on the server's thread.
  void on_cancel(std::function<void()> handler);

  // The caller's bulk arguments. read() takes from its input and write() fills its output, with no copy in between.
  // The buffer must last until the future is ready, for which its destructor waits.
  size_t input_size() const;
  size_t output_size() const;
  Future<> read(size_t offset, MutableBytes buffer);
  Future<> write(size_t offset, Bytes data);

  // The answer leaves after the call's transfers, and is an error if one of those that it waited for failed.
  void reply(Bytes response = {});
  void fail(const Status& error);

 private:
  friend struct detail::ServedCall;

  Call(std::shared_ptr<detail::ServerLoop> loop, detail::ServedCall& call) : loop_(std::move(loop)), call_(&call) {}
  void drop() noexcept;

  std::shared_ptr<detail::ServerLoop> loop_;
  detail::ServedCall* call_ = nullptr;
};

// A handler may be a coroutine that returns Future<>. What it throws becomes the call's error.
using Handler = std::function<void(Call)>;
using Methods = std::map<std::string, Handler, std::less<>>;

struct ServerOptions {
  // New clients go to the threads in turn, and each client's handlers run on its thread.
  unsigned threads = 1;
  // The longest that a thread polls after its last work, before it sleeps.
  Duration spin = std::chrono::microseconds(100);
  // A client that lets none of its transfers finish for this long is disconnected.
  Duration transfer_timeout = std::chrono::seconds(60);
  // Runs on the client's thread, after the last of its handlers has started.
  std::function<void(uint64_t client)> on_disconnect{};
  Settings settings{};
};

class Server {
 public:
  // `address` is as for Worker::listen().
  static Result<Server> start(std::string_view address, Methods methods, ServerOptions options = {});
  Server(Server&&) noexcept = default;
  Server& operator=(Server other) noexcept;
  // Sends the answers that were given, cancels the other calls, and waits for running handlers other than the caller.
  ~Server();

  const std::string& address() const { return address_; }
  uint16_t port() const;

 private:
  Server() = default;

  std::vector<std::shared_ptr<detail::ServerLoop>> loops_;
  std::string address_;
};

struct CallOptions {
  // Instead of ClientOptions::timeout.
  std::optional<Duration> timeout{};
  // A client's calls with one context id are executed one at a time, and answered, in the order of their making.
  std::optional<uint64_t> context{};
  // Bulk arguments, which the server reads and writes in place. They must last until the call has ended.
  Bytes input{};
  MutableBytes output{};
};

// The reply lasts until the callback returns.
using Callback = std::function<void(Result<Bytes>)>;

// Names a call that has a callback. It may be dropped or kept for any time.
class Ticket {
 public:
  Ticket() = default;
  // Ends the call with UCS_ERR_CANCELED, unless it has ended. Its bulk arguments are free on return.
  void cancel() const;

 private:
  friend class Client;

  std::weak_ptr<detail::ClientLoop> loop_;
  uint64_t number_ = 0;
};

// A shared handle to one connection, which is made on first use and again after a failure. The connection lasts
// while there is a handle, a call or a running callback.
class Client {
 public:
  // The request is copied. Dropping the future cancels the call only if that has bulk arguments.
  Future<std::string> call(std::string_view method, Bytes request = {}, const CallOptions& options = {}) const;
  // The callback runs exactly once, on this client's completion thread, as does a coroutine that awaits a call.
  Ticket call(std::string_view method, Bytes request, const CallOptions& options, Callback callback) const;

  // Cancels the context's calls and forgets it. A context that has lost its connection fails every call until then.
  void close_context(uint64_t context) const;

  bool operator==(const Client&) const = default;
  // There is no empty client, so a move copies.
  Client(const Client&) = default;
  Client& operator=(const Client&) = default;

 private:
  friend class detail::ClientCache;

  explicit Client(std::shared_ptr<detail::ClientState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ClientState> state_;
};

struct ClientOptions {
  // Completion threads. New targets go to them in turn.
  unsigned threads = 2;
  Duration timeout = std::chrono::seconds(60);
  // If false, a call in a context is not sent until the one before it has ended. By default SLUICE_RPC_STREAMING, or
  // true.
  std::optional<bool> streaming{};
  // For this long after a connection fails, calls fail at once instead of connecting again.
  Duration reconnect_delay = std::chrono::milliseconds(100);
  // The longest that a thread polls after its last work, before it sleeps.
  Duration spin = std::chrono::microseconds(100);
  Settings settings{};
};

// The cache of clients by target, and their completion threads.
class Clients {
 public:
  static Result<Clients> create(const ClientOptions& options = {});
  Clients(Clients&&) noexcept;
  Clients& operator=(Clients&&) noexcept;
  // Cancels every call, and waits for the callbacks other than the caller. Later calls fail on the thread that makes
  // them.
  ~Clients();

  // `target` is "host:port". The name is resolved when the client is made.
  Result<Client> get(std::string_view target) const;
  // Takes the target's client out of the cache. Its calls go on.
  void drop(std::string_view target) const;

 private:
  explicit Clients(std::unique_ptr<detail::ClientCache> cache);

  std::unique_ptr<detail::ClientCache> cache_;
};

}  // namespace rpc
}  // namespace sluice
#pragma GCC visibility pop
