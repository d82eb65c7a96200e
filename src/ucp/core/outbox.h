// An endpoint's way onto its lane: at once if nothing stands in line, otherwise through two queues.
// The user's operations keep their order in one. Replies to the peer have the other, so that two
// endpoints that each wait for a reply cannot block one another.
#pragma once

#include <tuple>

#include "ucp/core/task.h"
#include "ucp/monitor/counters.h"
#include "ucp/proto/selection.h"
#include "ucp/proto/wire.h"
#include "ucs/async/callback_queue.h"
#include "uct/ring.h"

namespace ucp {

class Outbox final : uct::Pending, ucs::Callback {
 public:
  explicit Outbox(Endpoint& endpoint) : endpoint_(endpoint) {}

  // Null while there is no lane to use.
  void set_lane(uct::Lane* lane);
  // Shuts every fast way out, so that the next use of the lane puts the endpoint back among those that a worker flush
  // visits. The slow ways call wake().
  void rest();
  void wake() {
    if (resting_) [[unlikely]]
      end_rest();
  }
  ProtocolTable& protocols() { return protocols_; }
  // Brings protocols() up to date with the context's hints.
  void heed_hints() noexcept;

  [[gnu::always_inline]] void count_sent(size_t size) {
    sent_.add(size);
    if (size > ucs::hints::kFloor) [[unlikely]]
      ++sent_by_class_[ucs::hints::class_of(size)];
  }
  const Tally& sent() const { return sent_; }
  const auto& sent_by_class() const { return sent_by_class_; }

  // Whether a message with this much payload may go out on lane() now, as one record.
  bool admit_message(size_t size) {
    return size < fast_below_ && sent_.count < most_sent_ && (allowance_ -= static_cast<long>(size)) >= 0;
  }
  uct::Lane& lane() const { return *lane_; }
  // It has no room unless a short record may go out at once.
  uct::RingWriter& express() const { return *express_; }
  // For a message that was admitted.
  [[gnu::always_inline]] bool send(wire::Kind kind, uint64_t word, ucs::Bytes payload) {
    const auto fill = [&](std::byte * to) __attribute__((always_inline)) {
      std::memcpy(to, payload.data(), payload.size());
    };
    // A shorter one has been refused by the express way already.
    const bool medium = payload.size() > ucs::kShortCopy && payload.size() < uct::Ring::kLongRecord;
    return (medium && send_express(kind, word, payload.size(), fill)) || lane_->send(kind, word, payload);
  }
  // Sends a record shorter than uct::Ring::kLongRecord, which `fill` writes, if that takes no call.
  template <typename Fill>
  [[gnu::always_inline]] bool send_express(wire::Kind kind, uint64_t word, size_t size, Fill fill) {
    uct::RingWriter& ring = *express_;
    std::byte* payload = ring.express_payload(size);
    if (payload == nullptr) return false;
    fill(payload);
    ring.express_commit(payload, kind, word, size);
    return true;
  }
  // The same for a reply to the peer, which has its own line to keep.
  [[gnu::always_inline]] bool reply_express(wire::Kind kind, uint64_t word, ucs::Bytes payload) {
    return payload.size() <= ucs::kShortCopy && replies_.empty() &&
           send_express(
               kind, word,
               payload.size(), [&](std::byte * to) __attribute__((always_inline)) { ucs::copy_short(to, payload); });
  }
  // For a short message. The second also uses a place that the lane has promised, which takes a call.
  [[gnu::always_inline]] bool add_to_ring(wire::Kind kind, uint64_t word, ucs::Bytes payload) {
    const auto fill = [&](std::byte * to) __attribute__((always_inline)) {
      sent_.add(payload.size());
      ucs::copy_short(to, payload);
    };
    return admits_short(payload.size()) && send_express(kind, word, payload.size(), fill);
  }
  [[gnu::always_inline]] bool send_message_express(wire::Kind kind, uint64_t word, ucs::Bytes payload) {
    if (add_to_ring(kind, word, payload)) [[likely]]
      return true;
    if (!admits_short(payload.size()) || !express_->bypassed()) return false;
    // Since it cannot be refused, the caller need not keep its arguments.
    sent_.add(payload.size());
    std::ignore = lane_->send(kind, word, payload);
    return true;
  }

  // The lane, if no operation is waiting for it.
  uct::Lane* free_lane() const { return operations_.empty() && holds_ == 0 ? lane_ : nullptr; }

  // Starts an operation or puts it in line. Returns UCS_INPROGRESS, or its final status, in which case
  // the caller disposes of it.
  ucs_status_t submit(Operation& operation);

  // Puts an operation that had given up its place back at the head of the line, or behind the others that are back.
  void resubmit(Operation& operation);
  void resubmit_last(Operation& operation);

  // While a put or a long eager active message moves outside the lane's order of records, later operations wait for it.
  void hold();
  void end_hold();

  // The lane, if no reply is waiting for it.
  uct::Lane* lane_for_reply() const { return replies_.empty() ? lane_ : nullptr; }
  void queue_reply(Operation& reply);
  // Fails the endpoint if it can neither be sent nor kept.
  void reply(wire::Kind kind, uint64_t word, int64_t value = 0) noexcept;
  // Sends replies on a lane that is ending. False while a sender is yet to hear that its message was received.
  bool send_last_words(uct::Lane& lane);

  // Advances whatever can be advanced. Runs callbacks.
  void pump();
  void pump_soon();

  // An eager message may be sent only if this returns true. Otherwise pump() will follow.
  bool spend_on_eager(size_t size);

  uint8_t pressure() const { return pressure_; }
  void set_pressure(uint8_t pressure);

  bool has_operations() const { return !operations_.empty(); }
  bool has_replies() const { return !replies_.empty(); }
  void abort(ucs_status_t status);

 private:
  using Queue = ucs::List<Operation, Operation>;

  // A sender whose sends all complete at once never calls progress, and so would never hear that its
  // receiver is over budget. After this many bytes or messages, one send waits for a progress call. The bytes of
  // short messages are not charged, which saves them a store.
  static constexpr long kEagerAllowance = long{2} << 20;
  static constexpr uint64_t kMessageAllowance = 8192;

  bool admits_short(size_t size) const { return size <= ucs::kShortCopy && sent_.count < most_sent_; }
  void on_room() override { pump(); }
  void run() override { pump(); }
  bool advance(Queue& queue);
  inline ucs_status_t advance(Operation& operation);
  void put_back(const Queue::iterator& place, Operation& operation);
  void end_rest();
  bool is_held(const Operation& operation) const { return holds_ != 0 && !operation.ignores_hold(); }
  void send_unwatched();
  void wait_for_room();
  void update_fast_path();

  static inline uct::RingWriter no_express_;

  uct::RingWriter* express_ = &no_express_;  // The lane's, whenever a short message may go out at once.
  uct::Lane* lane_ = nullptr;
  size_t fast_below_ = 0;  // Zero whenever a message must take the long way.
  long allowance_ = kEagerAllowance;
  Tally sent_;
  uint64_t most_sent_ = kMessageAllowance;
  Queue operations_, replies_;
  Endpoint& endpoint_;
  ProtocolTable protocols_;
  uint64_t allowance_granted_at_ = 0;  // A count of progress calls.
  size_t holds_ = 0;
  std::array<uint32_t, ucs::hints::kClasses> sent_by_class_{};
  uint8_t pressure_ = 0;
  bool replies_first_ = false;
  bool resting_ = false;
};

}  // namespace ucp
