// One thread of a server, with its clients' connections and calls. Public members take the lock.
#pragma once

#include <sluice/rpc.hpp>

#include <list>

#include "sluice/rpc/loop.h"
#include "sluice/rpc/recycler.h"
#include "sluice/rpc/wire.h"

namespace sluice::detail {

// What a server's threads share.
struct Service {
  rpc::Methods methods;
  rpc::ServerOptions options;
};

struct Connection;

struct InConnection : Link {};
struct InStream : Link {};

// It is recycled once it has been answered, and its job is over.
struct ServedCall final : Job, InConnection, InStream {
  // What the job found, for retire().
  enum class Verdict : uint8_t { kHandled, kRefused, kPostponed };

  ServedCall(ServerLoop& owner, size_t /*index*/) : loop(owner) {}
  void run() noexcept override;
  void retire() override;

  bool is_cancelled() const {
    return cancelled.load(std::memory_order_relaxed) || (deadline != kNever && Clock::now() >= deadline);
  }
  std::string_view method() const { return std::string_view(header).substr(sizeof head, head.name_size); }
  std::string_view input_key() const {
    return std::string_view(header).substr(sizeof head + head.name_size, head.input_key_size);
  }
  std::string_view output_key() const { return std::string_view(header).substr(header.size() - head.output_key_size); }

  // These do not change during a call.
  ServerLoop& loop;
  Connection* connection = nullptr;
  wire::Request head{};
  Deadline deadline;
  std::string header, request;

  // These belong to the job.
  Verdict verdict{};
  Status thrown;

  std::atomic<bool> cancelled = false;
  uint64_t uses = 0;
  bool begun = false, in_job = false, dropped = false, answered = false;
  std::function<void()> on_cancel;
  RemoteMemory input, output;
  size_t transfers = 0;
  std::optional<Result<std::string>> delayed_answer;
};

struct Connection {
  uint64_t number = 0;
  Endpoint endpoint;
  bool closed = false;
  // While its replies pile up unread, no handler starts.
  std::atomic<bool> congested = false;
  std::vector<ServedCall*> postponed;
  size_t window_used = 0;
  // Unanswered calls are indexed only when one has to be found.
  Link unindexed;
  std::unordered_multimap<uint64_t, ServedCall*> by_ticket;
  std::unordered_map<uint64_t, Link> streams;  // The first of each has been started.
  size_t transfers = 0;
  Deadline stalled_at;
  size_t calls = 0;
};

class ServerLoop final : public Loop, public std::enable_shared_from_this<ServerLoop> {
 public:
  ServerLoop(const Context& context, std::shared_ptr<const Service> service);

  // Before any loop starts. New clients go to this loop and the others in turn. Returns the address.
  std::string listen(std::string_view address, std::vector<std::shared_ptr<ServerLoop>> others);

  void answer(ServedCall& call, const Status& status, Bytes reply);
  void drop(ServedCall& call);
  void set_cancel_handler(ServedCall& call, std::function<void()> handler);
  Future<> transfer(ServedCall& call, bool writing, size_t offset, MutableBytes buffer);

 private:
  friend struct ServedCall;

  void on_turn() override;
  void on_alarm() override;
  void on_stop() override;
  void on_exit() override;
  void on_request(const Message& message);
  void on_cancel(const Message& message);

  void accept(Listener& listener, uint64_t number);
  void disconnect(Connection& connection, bool gracefully);
  void begin(ServedCall& call);
  void retire(ServedCall& call);
  void cancel(ServedCall& call);
  void conclude(ServedCall& call, const Status& status, Bytes reply);
  void advance_stream(ServedCall& call);
  void release(ServedCall& call);
  Request post_transfer(ServedCall& call, bool writing, size_t offset, MutableBytes buffer);
  void end_transfer(ServedCall& call, Slot<void>& slot, const Status& status);

  std::shared_ptr<const Service> service_;  // Only the loop's thread uses it.
  const Duration transfer_timeout_;
  std::optional<Listener> listener_;
  std::vector<std::shared_ptr<ServerLoop>> others_;
  uint64_t accepted_ = 0;
  std::list<Connection> connections_;
  std::unordered_map<PeerId, Connection*> open_;
  std::vector<Connection*> congested_;
  Recycler<ServedCall> calls_;
};

}  // namespace sluice::detail
