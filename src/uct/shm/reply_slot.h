// One cache line that carries small records in both directions, so that a reply travels in the line
// that brought the request.
//
// The line belongs to one side at a time. Writing a record passes the turn to the other side, so the
// slot needs no acknowledgement, and only the side without the turn polls it. Each record names the
// ring position at which it was sent, which keeps it in order with the records in the ring.
#pragma once

#include <array>
#include <atomic>

#include "ucs/sys/cpu.h"
#include "uct/lookout.h"
#include "uct/shm/poll_tuner.h"

namespace uct::shm {

struct alignas(ucs::kApart) SlotLine {
  static constexpr size_t kMaxPayload = ucs::kCacheLine - 16;

  // Packed by arithmetic, which keeps it in a register.
  class Control {
   public:
    explicit Control(uint64_t bits = 0) : bits_(bits) {}
    // `by_leader` is who wrote last. The leader has the first turn.
    Control(uint8_t by_leader, Kind kind, uint8_t size, uint8_t poll_style, uint64_t position)
        : bits_(by_leader | uint64_t{kind} << 8 | uint64_t{size} << 16 | uint64_t{poll_style} << 24 | position << 32) {}

    uint64_t bits() const { return bits_; }
    uint8_t by_leader() const { return static_cast<uint8_t>(bits_); }
    Kind kind() const { return static_cast<Kind>(bits_ >> 8); }
    uint8_t size() const { return static_cast<uint8_t>(bits_ >> 16); }
    uint8_t poll_style() const { return static_cast<uint8_t>(bits_ >> 24); }
    bool is_at(uint64_t position) const { return bits_ >> 32 == static_cast<uint32_t>(position); }

   private:
    uint64_t bits_;
  };

  struct Content {
    uint64_t word;
    std::array<std::byte, kMaxPayload> payload;
  };

  std::atomic<uint64_t> control;
  Content content;
};

class ReplySlot {
 public:
  // `sign` shows whenever poll() is worth calling.
  explicit ReplySlot(Sign& sign) : sign_(sign) {}

  // Until this is called, the slot takes and yields nothing.
  void attach(SlotLine& line, bool leader) {
    line_ = &line;
    leader_ = leader;
    state_ = leader ? State::kMyTurn : State::kWaiting;
    if (!leader) sign_.watch(line.control, written_);
  }
  void detach() {
    state_ = State::kDetached;
    sign_.lower();
  }

  bool takes(size_t size) const { return state_ == State::kMyTurn && size <= SlotLine::kMaxPayload; }
  std::byte* payload() const { return line_->content.payload.data(); }

  [[gnu::always_inline]] void commit(Kind kind, uint64_t word, size_t size, uint64_t position) {
    line_->content.word = word;
    const uint64_t control = SlotLine::Control(leader_, kind, size, style_, position).bits();
    line_->control.store(control, std::memory_order_release);
    state_ = State::kWaiting;
    sent_ ^= 1;
    if (style_ == PollTuner::kWatch) {
      sign_.watch(line_->control, control);
    } else {
      grabs_left_ = kMaxGrabs;
      written_ = control;
      sign_.raise();  // A load before the grab would move the line once more.
    }
    if (leader_) style_ = tuner_.count_trip();
  }

  // Each flips with every record. One bit will do, since only one record can be under way.
  uint8_t sent_parity() const { return sent_; }
  uint8_t received_parity() const { return received_; }

  // Whether a record has come that belongs at this position of the peer's ring.
  [[gnu::always_inline]] bool poll(uint64_t position, SlotLine::Control& control) {
    if (state_ != State::kWaiting) return false;
    control = SlotLine::Control(grabs_left_ == 0 ? line_->control.load(std::memory_order_acquire) : grab());
    return control.by_leader() != leader_ && control.is_at(position);
  }

  // Hands over the record that poll() saw, whose size the caller has checked.
  [[gnu::always_inline]] void deliver(SlotLine::Control control, LaneOwner& owner) {
    const SlotLine::Content content = line_->content;  // The owner may reply before it has read it all.
    state_ = State::kMyTurn;
    received_ ^= 1;
    grabs_left_ = 0;
    sign_.lower();
    if (!leader_) style_ = std::min<uint8_t>(control.poll_style(), PollTuner::kStyles - 1);
    owner.on_record(control.kind(), content.word, {content.payload.data(), control.size()});
  }

 private:
  enum class State : uint8_t { kDetached, kMyTurn, kWaiting };

  // After this many empty polls the reply is not a quick one.
  static constexpr uint8_t kMaxGrabs = 32;

  uint64_t grab() {
    if (grabs_left_-- == kMaxGrabs) PollTuner::hold_back(style_);
    if (grabs_left_ == 0) sign_.watch(line_->control, written_);
    // An addition of zero would do, but compilers may turn that into a plain load.
    uint64_t never = UINT64_MAX;
    line_->control.compare_exchange_strong(never, never, std::memory_order_acquire);
    return never;
  }

  Sign& sign_;
  SlotLine* line_ = nullptr;
  uint64_t written_ = 0;  // The control word that grabs wait to see replaced.
  State state_ = State::kDetached;
  uint8_t leader_ = 0;
  uint8_t sent_ = 0;
  uint8_t received_ = 0;
  uint8_t grabs_left_ = 0;
  uint8_t style_ = PollTuner::kWatch;
  PollTuner tuner_;
};

}  // namespace uct::shm
