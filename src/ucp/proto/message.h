// Messages that have arrived before their receive, and the budget that bounds them.
#pragma once

#include <forward_list>
#include <memory>

#include "ucp/proto/wire.h"
#include "ucs/async/callback_queue.h"
#include "ucs/memory/pool.h"

struct ucp_recv_desc {};

namespace ucp {

class Endpoint;
class Message;
class MessageStore;
class Worker;
struct Throttled;

// A message's place in one of the tag matcher's indexes.
struct IndexEntry : ucs::Link<> {
  Message* message;
  size_t index;
};

// One block holds this object, the header, a pointer back to this object, and then the body if it is here.
class Message : public ucp_recv_desc, public ucs::Link<>, ucs::Pinned {
 public:
  enum class State : uint8_t {
    kHere,     // The body is complete.
    kOffered,  // The body is still with the sender.
    kFilling,  // The body is on its way into this block.
  };

  struct Deleter {
    void operator()(Message* message) const;
  };

  // The message whose body(), or whose handle_at(), the user was given.
  static Message& of_data(void* data) { return *ucs::load<Message*>(static_cast<std::byte*>(data) - sizeof(void*)); }
  // A pointer into the body that of_data() will know. It overwrites bytes before `offset`.
  void* handle_at(size_t offset) {
    ucs::store(body_ + offset - sizeof(void*), this);
    return body_ + offset;
  }

  size_t length() const { return offer.length; }
  ucs::Bytes header() const { return ucs::bytes_at(this + 1, header_length_); }
  std::span<std::byte> body() const { return {body_, state == State::kOffered ? 0 : length()}; }

  Worker& worker() const;
  uint64_t sender_id() const { return sender_id_; }
  // Null if that endpoint has ended.
  Endpoint* sender() const;
  // Lets the sender's request complete, if it is waiting to hear.
  void acknowledge(ucs_status_t status);

  wire::Offer offer;
  uint64_t word;
  wire::Kind kind;
  State state;
  bool lent = false;        // The user has a handle to it.
  bool in_handler = false;  // An active message's handler is looking at it.
  bool spent = false;       // It was received or released from inside that handler.
  std::forward_list<IndexEntry> index_entries;

 private:
  friend class MessageStore;

  Message() = default;

  MessageStore* store_;
  uint64_t sender_id_;
  std::byte* body_;
  size_t block_size_;  // Its footprint in the pool.
  uint32_t header_length_;
};

using MessagePtr = std::unique_ptr<Message, Message::Deleter>;

// Owns what is on it.
class MessageList : public ucs::List<Message> {
 public:
  MessageList() = default;
  ~MessageList() { release_all(); }

  Message& adopt(MessagePtr message) {
    push_back(*message);
    return *message.release();
  }
  static MessagePtr take(Message& message) {
    message.unlink();
    return MessagePtr(&message);
  }
  void release_all() { clear_and_dispose(Message::Deleter{}); }
};

class MessageStore final : ucs::Callback {
 public:
  MessageStore(Worker& worker, size_t budget, size_t am_alignment);
  ~MessageStore() { pressure_ = 0; }  // There is nobody left to tell.

  // Has room for the body unless `state` is kOffered.
  MessagePtr make(Endpoint& sender, wire::Kind kind, uint64_t word, const wire::Offer& offer, ucs::Bytes header,
                  Message::State state);
  MessagePtr copy(Endpoint& sender, wire::Kind kind, uint64_t word, ucs::Bytes header, ucs::Bytes body);
  // The same, compiled for the commonest kind.
  MessagePtr copy_tagged(Endpoint& sender, uint64_t tag, ucs::Bytes body);

  // Keeps a message that the user has a handle to, until MessageList::take.
  Message& lend(MessagePtr message) {
    message->lent = true;
    return lent_.adopt(std::move(message));
  }

  // Fetches an offered active message, and delivers it anew, once the others are within the budget. So at most one goes
  // beyond it, and none waits for room that there will never be. Refuses one that is over UCX_MAX_EAGER_AM.
  void assemble_in_turn(MessagePtr offered);

  bool has_room(size_t size) const { return all_bytes_ <= budget_ && size <= budget_ - all_bytes_; }
  const size_t& bytes() const { return all_bytes_; }
  size_t am_alignment() const { return am_alignment_; }

 private:
  friend class Message;

  inline MessagePtr build(Endpoint& sender, wire::Kind kind, uint64_t word, const wire::Offer& offer, ucs::Bytes header,
                          Message::State state);
  void release(Message& message);
  bool may_assemble() const { return !waiting_.empty() && am_bytes_ - waiting_bytes_ <= budget_; }
  void run() override;
  void update_pressure();
  void tell(Endpoint& sender);

  Worker& worker_;
  size_t budget_;
  size_t am_alignment_;
  size_t all_bytes_ = 0;
  size_t am_bytes_ = 0;
  uint8_t pressure_ = 0;
  ucs::List<ucs::Link<Throttled>, Throttled> throttled_;  // Endpoints.
  MessageList lent_, waiting_;
  size_t waiting_bytes_ = 0;
};

// Hands a message to the tag matcher, an active message handler or a stream.
void deliver(Endpoint& from, MessagePtr message);

}  // namespace ucp
