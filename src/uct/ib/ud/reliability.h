// Exactly-once, ordered delivery over datagrams, as two state machines that are given their clock and their packets.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "ucs/util/bytes.h"

namespace uct::ib::ud {

using Time = std::chrono::steady_clock::time_point;
using Duration = std::chrono::nanoseconds;

// A packet's number. It wraps, so only differences mean anything.
using Psn = uint32_t;
inline int32_t distance(Psn from, Psn to) { return static_cast<int32_t>(to - from); }

// How many packets a receiver holds that its user has not consumed.
inline constexpr uint32_t kWindow = 256;

struct Ack {
  Psn next;       // All before it have arrived.
  uint16_t room;  // How many from `next` on may be sent.
};

// Bit i says that packet Ack::next + i has arrived.
using SelectiveAck = std::array<uint64_t, kWindow / 64>;

// How a packet is to be sent.
enum class Urgency : uint8_t {
  kNone,
  kAckNow,  // The sender can send no more until it hears.
  kWake,    // The receiver seems to be away.
};

// The retransmission timeout, after RFC 6298.
class RoundTrip {
 public:
  void measure(Duration sample) {
    variation_ = measured_ ? (3 * variation_ + std::chrono::abs(smoothed_ - sample)) / 4 : sample / 2;
    smoothed_ = measured_ ? (7 * smoothed_ + sample) / 8 : sample;
    measured_ = true;
  }
  Duration timeout(unsigned backoffs) const {
    return std::min<Duration>((smoothed_ + std::max<Duration>(4 * variation_, kLeastSlack)) * (1 << backoffs),
                              kLongest);
  }

 private:
  // Covers a delayed acknowledgement.
  static constexpr std::chrono::milliseconds kLeastSlack{3};
  static constexpr std::chrono::milliseconds kLongest{500};

  Duration smoothed_ = std::chrono::milliseconds(10);
  Duration variation_{};
  bool measured_ = false;
};

// Keeps each Payload until it is acknowledged, and then assigns it an empty one.
template <typename Payload>
class Sender {
 public:
  explicit Sender(Psn first = 0) : acked_(first), sent_(first), queued_(first), limit_(first + kWindow) {}

  // How many more packets push() may be given. The receiver has room for these.
  uint32_t room() const { return limit_ - queued_; }
  // Makes sure that so many calls of push() will not allocate.
  void reserve(uint32_t count) {
    if (queued_ - acked_ + count > capacity_) [[unlikely]]
      grow(queued_ - acked_ + count);
  }
  // The caller fills it in.
  Payload& push() {
    reserve(1);
    return at(queued_++).payload;
  }
  // push() for a packet that the caller sends at once, with no urgency, if it is_clear().
  bool is_clear() const {
    return ((queued_ - sent_) | lost_ | penalty_) == 0 && in_flight_ + 1 < window_ && queued_ - acked_ < capacity_;
  }
  [[gnu::always_inline]] Payload& push_sent(Time now) {
    Entry& entry = at(queued_++);
    note_sent(entry, now);
    return entry.payload;
  }
  // The last packet, if it has never been sent and so may still grow.
  Payload* unsent_tail() { return sent_ != queued_ ? &at(queued_ - 1).payload : nullptr; }

  Psn acked() const { return acked_; }
  Psn queued() const { return queued_; }
  uint32_t unsent() const { return queued_ - sent_; }
  bool idle() const { return acked_ == queued_; }
  const uint64_t& retransmits() const { return retransmits_; }
  uint32_t congestion_window() const { return window_; }
  // For a packet from acked() up to queued().
  const Payload& payload(Psn psn) const { return entries_[psn & (capacity_ - 1)].payload; }

  // Calls `send(psn, payload, urgency)` for each packet that is due, until it returns false. Tells whether all went.
  template <typename Send>
  [[gnu::always_inline]] bool transmit(Time now, Send send) {
    if (lost_ != 0 && !retransmit(send)) [[unlikely]]
      return false;
    while (sent_ != queued_ && in_flight_ < window_) {
      Entry& entry = at(sent_);
      Urgency urgency = in_flight_ + 1 == window_ ? Urgency::kAckNow : Urgency::kNone;
      if (penalty_ != 0 && timed_at_ == kNever) urgency = Urgency::kWake;
      if (!send(sent_, entry.payload, urgency)) return false;
      note_sent(entry, now);
    }
    return true;
  }

  // An old acknowledgement does no harm. False, with nothing changed, for one of packets that were never sent.
  [[gnu::always_inline]] bool on_ack(Ack ack, Time now) {
    if (distance(ack.next, sent_) < 0) [[unlikely]]
      return false;
    if (distance(acked_, ack.next) < 0) [[unlikely]]
      return true;
    if (const Psn limit = ack.next + std::min<uint32_t>(ack.room, kWindow); distance(limit_, limit) > 0) limit_ = limit;
    if (ack.next == acked_) return true;
    if (timed_ - acked_ < ack.next - acked_) [[unlikely]]
      measure(now);
    if (window_ < kMostWindow) widen_window(ack.next - acked_);
    for (; acked_ != ack.next; ++acked_) {
      note_arrival(at(acked_));
      at(acked_).payload = {};
    }
    deadline_ = kNever;
    if (backoffs_ != 0) [[unlikely]]
      end_timeout();
    return true;
  }
  bool on_ack(Ack ack, const SelectiveAck& later, Time now) {
    if (!on_ack(ack, now)) return false;
    if (ack.next != acked_ || later == SelectiveAck{}) return true;
    std::optional<uint32_t> latest;
    for (uint32_t i = 1; i < sent_ - acked_; ++i) {
      if ((later[i / 64] >> (i % 64) & 1) == 0) continue;
      Entry& entry = at(acked_ + i);
      note_arrival(entry);
      if (acked_ + i == timed_) measure(now);
      // There is no telling which copy of a resent packet arrived.
      if (!entry.resent) latest = entry.serial;
    }
    if (latest) declare_lost_before(*latest - kReordering);
    return true;
  }

  // Returns when to call it again, and transmit() should follow. The timer starts with the first call after a send, so
  // the time given to the other calls may be coarse.
  Time on_tick(Time now) {
    if (acked_ == sent_) return kNever;
    if (deadline_ != kNever && now >= deadline_) time_out();
    if (deadline_ == kNever || now >= deadline_) deadline_ = now + round_trip_.timeout(penalty_);
    return deadline_;
  }

  static constexpr Time kNever = Time::max();

 private:
  static constexpr uint32_t kLeastWindow = 2;
  static constexpr uint32_t kMostWindow = kWindow / 2;
  static constexpr uint32_t kReordering = 2;  // A packet is lost when more than this many later ones have passed it.
  static constexpr uint32_t kTimedEvery = 16;
  static constexpr unsigned kMostBackoffs = 8;

  enum class State : uint8_t { kInFlight, kLost, kArrived };

  struct Entry {
    Payload payload{};
    uint32_t serial = 0;  // Orders all transmissions.
    State state = State::kInFlight;
    bool resent = false;
  };

  Entry& at(Psn psn) { return entries_[psn & (capacity_ - 1)]; }

  [[gnu::noinline]] void grow(uint32_t needed) {
    std::vector<Entry> larger(std::bit_ceil(needed));
    for (Psn psn = acked_; psn != queued_; ++psn) larger[psn & (larger.size() - 1)] = std::move(at(psn));
    entries_ = std::move(larger);
    capacity_ = entries_.size();
  }

  // The oldest goes whatever the window says, since everything waits for it.
  template <typename Send>
  [[gnu::noinline]] bool retransmit(Send& send) {
    for (Psn psn = acked_; lost_ != 0 && (psn == acked_ || in_flight_ < window_); ++psn) {
      Entry& entry = at(psn);
      if (entry.state != State::kLost) continue;
      if (!send(psn, entry.payload, backoffs_ != 0 ? Urgency::kWake : Urgency::kAckNow)) return false;
      entry.state = State::kInFlight;
      entry.resent = true;
      ++retransmits_;
      entry.serial = ++serial_;
      --lost_;
      ++in_flight_;
    }
    return true;
  }

  [[gnu::always_inline]] void note_sent(Entry& entry, Time now) {
    entry.state = State::kInFlight;
    entry.resent = false;
    entry.serial = ++serial_;
    if ((sent_ % kTimedEvery == 0 || penalty_ != 0) && timed_at_ == kNever) {
      timed_ = sent_;
      timed_at_ = now;
    }
    ++sent_;
    ++in_flight_;
  }

  [[gnu::always_inline]] void note_arrival(Entry& entry) {
    const State before = std::exchange(entry.state, State::kArrived);
    if (before == State::kInFlight) [[likely]] {
      --in_flight_;
    } else if (before == State::kLost) {
      --lost_;
    }
  }

  // The timed packet has arrived.
  [[gnu::noinline]] void measure(Time now) {
    const Time sent_at = std::exchange(timed_at_, kNever);
    if (sent_at == kNever || at(timed_).resent) return;
    round_trip_.measure(now - sent_at);
    penalty_ = 0;
  }

  // By one for each packet acknowledged up to the threshold, and past it by one for each window.
  void widen_window(uint32_t acknowledged) {
    if (window_ < threshold_) {
      window_ = std::min(window_ + acknowledged, threshold_);
    } else if ((growth_ += acknowledged) >= window_) {
      growth_ = 0;
      ++window_;
    }
  }

  void declare_lost(Entry& entry) {
    entry.state = State::kLost;
    --in_flight_;
    ++lost_;
  }

  void declare_lost_before(uint32_t serial) {
    for (Psn psn = acked_; psn != sent_; ++psn) {
      Entry& entry = at(psn);
      if (entry.state != State::kInFlight || distance(entry.serial, serial) <= 0) continue;
      declare_lost(entry);
      // Losses from one window count as one.
      if (serial_ - entry.serial < serial_ - reduced_at_) halve_window();
    }
  }

  void halve_window() {
    window_ = threshold_ = std::max(window_ / 2, kLeastWindow);
    reduced_at_ = serial_;
  }

  // The first timeout is only a probe, since the receiver may be away and nothing lost.
  void time_out() {
    if (backoffs_ == 0) timed_out_at_ = serial_;
    if (backoffs_ != 0) halve_window();
    backoffs_ = std::min(backoffs_ + 1, kMostBackoffs);
    penalty_ = std::min(penalty_ + 1, kMostBackoffs);
    if (at(acked_).state == State::kInFlight) declare_lost(at(acked_));
  }

  // The receiver is there, so what it still lacks from before the timeout will not come.
  [[gnu::noinline]] void end_timeout() {
    backoffs_ = 0;
    declare_lost_before(timed_out_at_ + 1);
  }

  std::vector<Entry> entries_;
  uint32_t capacity_ = 0;
  Psn acked_, sent_, queued_, limit_;
  uint32_t in_flight_ = 0, lost_ = 0;
  uint32_t window_ = 16, threshold_ = kMostWindow, growth_ = 0;
  uint32_t serial_ = 0, reduced_at_ = 0, timed_out_at_ = 0;
  unsigned backoffs_ = 0;  // Timeouts since the last acknowledgement,
  unsigned penalty_ = 0;   // and since the last measurement.
  Psn timed_ = 0;
  Time timed_at_ = kNever;
  Time deadline_ = kNever;
  RoundTrip round_trip_;
  uint64_t retransmits_ = 0;
};

class Receiver {
 public:
  explicit Receiver(Psn first = 0) : next_(first), told_next_(first), limit_(first + kWindow), told_limit_(limit_) {}

  // Takes the packet if it is simply the next, which the caller then passes on itself.
  [[gnu::always_inline]] bool take_in_order(Psn psn) {
    if (psn != next_ || next_ == limit_ || !early_.empty()) [[unlikely]]
      return false;
    ++next_;
    return true;
  }

  // Takes any packet, and calls `pass_on(bytes)` for each that is now in order. If that throws, it has not taken that
  // one.
  template <typename PassOn>
  void take(Psn psn, ucs::Bytes payload, PassOn pass_on) {
    hurry();
    if (psn - next_ >= limit_ - next_) return;
    early_.try_emplace(psn, payload.begin(), payload.end());
    for (auto first = early_.begin(); first != early_.end() && first->first == next_; first = early_.erase(first)) {
      pass_on(ucs::Bytes(first->second));
      ++next_;
    }
  }

  // The user has done with so many packets.
  void consume(uint32_t count) { limit_ += count; }

  // The sender has asked for an acknowledgement.
  void hurry() { hurried_ = true; }
  // An acknowledgement is owed, which may wait a moment for a packet to ride on...
  bool owes_ack() const { return next_ != told_next_ || ack_is_urgent(); }
  // ...or should not wait.
  bool ack_is_urgent() const {
    return hurried_ || next_ - told_next_ >= kAckEvery || limit_ - told_limit_ >= kWindow / 8;
  }

  Psn next() const { return next_; }
  Ack ack() const { return {next_, static_cast<uint16_t>(limit_ - next_)}; }
  SelectiveAck later() const {
    SelectiveAck bits{};
    for (const auto& [psn, payload] : early_) bits[(psn - next_) / 64] |= uint64_t{1} << ((psn - next_) % 64);
    return bits;
  }
  // ack() has been sent, with later() or without.
  void note_ack_sent(bool selective) {
    told_next_ = next_;
    told_limit_ = limit_;
    hurried_ = hurried_ && !selective && !early_.empty();
  }

 private:
  static constexpr uint32_t kAckEvery = 8;

  // An order among numbers that lie within one window.
  struct Earlier {
    bool operator()(Psn a, Psn b) const { return distance(a, b) > 0; }
  };

  Psn next_, told_next_, limit_, told_limit_;
  bool hurried_ = false;
  std::map<Psn, std::vector<std::byte>, Earlier> early_;
};

}  // namespace uct::ib::ud
