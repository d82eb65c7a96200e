// One completion thread, with the connections and calls of its clients. Public members take the lock.
#pragma once

#include <sluice/rpc.hpp>

#include <list>

#include "sluice/rpc/loop.h"
#include "sluice/rpc/recycler.h"

namespace sluice::detail {

struct Channel;

// The state of a call's future.
struct CallSlot final : Slot<std::string> {
  explicit CallSlot(std::shared_ptr<ClientLoop> owner) : loop(std::move(owner)) {}
  bool wait_until(Deadline deadline) override;
  void hand_over() override;
  void cancel() override;
  void abandon() override;

  std::shared_ptr<ClientLoop> loop;
  uint64_t ticket = 0;
  bool has_bulk = false;
};

struct InChannel : Link {};
struct InQueue : Link {};

struct PendingCall final : Job, InChannel, InQueue {
  // A call may wait for its predecessors in a context, and then for room in the window.
  enum class Stage : uint8_t { kEnded, kBehind, kHeld, kSent };

  PendingCall(ClientLoop& owner, size_t index) : loop(owner), ticket(index) {}
  void run() noexcept override;
  void retire() override;

  ClientLoop& loop;
  uint64_t ticket;  // The number of uses, over the index.
  Stage stage = Stage::kEnded;
  bool is_duty = false;
  Channel* channel = nullptr;
  std::optional<uint64_t> context;
  Deadline deadline;
  size_t cost = 0;
  std::string header;
  std::string bytes;  // The request while it waits, and then the reply for the callback.
  Status status;
  Memory input, output;
  rpc::Callback callback;
  std::shared_ptr<CallSlot> slot;
};

// A client's connection.
struct Channel {
  struct Stream {
    Status broken;
    size_t ahead = 0;  // The cost of its calls that are held or sent.
    Link behind;
  };

  std::string target, resolved;
  Endpoint endpoint;
  size_t window_used = 0;
  Link calls, held;  // In the order of their making.
  std::unordered_map<uint64_t, Stream> streams;
  Status failure;
  Deadline reconnect_at{};
  size_t holders = 1;  // The client, and each call until its callback has returned.
};

class ClientLoop final : public Loop {
 public:
  ClientLoop(std::shared_ptr<const Context> context, rpc::ClientOptions options);

  Channel& open(std::string target, std::string resolved);
  void close(Channel& channel);

  // Exactly one of `slot` and `callback` is set. Returns the ticket.
  uint64_t call(Channel& channel, std::string_view method, Bytes request, const rpc::CallOptions& options,
                std::shared_ptr<CallSlot> slot, rpc::Callback callback);
  void cancel(uint64_t ticket);
  void close_context(Channel& channel, uint64_t context);
  void take_on(uint64_t ticket);

 private:
  friend struct PendingCall;

  struct Bulk;

  void on_alarm() override;
  void on_stop() override;
  void on_reply(const Message& message);

  PendingCall* find(uint64_t ticket);
  Status connect(Channel& channel);
  void disconnect(Channel& channel, const Status& cause);
  void enqueue(PendingCall& call, Bytes request);
  void send(PendingCall& call, Bytes request);
  void send_held(Channel& channel);
  bool has_room(const Channel::Stream& stream) const;
  void recall(PendingCall& call);
  void end(PendingCall& call, const Status& status, Bytes reply = {});
  void release(PendingCall& call);
  void release(Channel& channel);

  const std::shared_ptr<const Context> context_;
  const rpc::ClientOptions options_;
  std::list<Channel> channels_;
  std::unordered_map<PeerId, Channel*> connected_;
  Recycler<PendingCall> calls_;
};

}  // namespace sluice::detail
