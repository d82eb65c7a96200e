// One RC queue pair, with the work that is queued on it. It counts its own send slots and the peer's credits.
#pragma once

#include <endian.h>

#include <string>

#include "ucs/sys/cpu.h"
#include "uct/ib/paths.h"
#include "uct/ib/remains.h"
#include "uct/ib/verbs/chunk_pool.h"

namespace uct::ib {

class ChannelGroup;
class RcLane;
struct Closing;
struct Transfer;

// The longest send, which is the size of a receive buffer.
inline constexpr size_t kMaxSend = Chunk::kSize / 2;

struct alignas(ucs::kCacheLine) Work {
  enum class Op : uint8_t {
    kSend,    // Whole records, or nothing but credits.
    kWrite,   // Of a record, all but the first `prefix` bytes; or of the user's memory.
    kRead,    // Into a chunk, or into the user's memory.
    kMarker,  // Reads the peer's probe, and so ends only when all before it is in the peer's memory.
  };

  Slice local;  // Without a chunk, it is the user's memory.
  uint64_t remote_address = 0;
  Transfer* transfer = nullptr;  // If set, the end of this work is the end of that part of it.
  uint32_t local_key = 0;        // For the user's memory.
  uint32_t remote_key = 0;
  uint32_t prefix = 0;
  Op op = Op::kSend;
};

class ChannelOwner {
 public:
  // Work with a transfer has ended. If it failed, the adapter has done with it all the same.
  virtual void on_part_ended(const Work& work, bool succeeded) = 0;
  virtual void on_retired() = 0;
  // The owner must close it.
  virtual void on_broken(std::string reason) = 0;
  // It was closed, its queue pair is gone, and all that it received has been passed on.
  virtual void on_drained() = 0;

 protected:
  ~ChannelOwner() = default;
};

class Channel : public ucs::Link<Closing>, ucs::Pinned {
 public:
  // Send slots. The last is kept for closing.
  static constexpr uint32_t kDepth = 64;

  // It can receive only after start(). Both throw. `recipient` takes its records, if it has any.
  Channel(ChannelGroup& group, ChannelOwner& owner, RcLane* recipient);
  ~Channel();
  void start(const Path& path, const Terms& peer, const ucs::Settings& settings);

  Terms terms() const;
  const Device& device() const;
  ChannelGroup& group() const { return group_; }
  unsigned peer_slot() const { return peer_.slot; }
  size_t max_message() const;

  // Whether one more record or transfer may be queued.
  bool has_slots() const { return queued_ - retired_ <= kDepth - kReserved; }
  bool has_room() const { return has_slots() && credits_ != 0; }

  // These only queue. The first adds to the last send if that has not been posted.
  [[gnu::always_inline]] void send(const ChunkRef& chunk, std::byte* data, size_t size) {
    Work& last = at(queued_ - 1);
    if (posted_ != queued_ && last.op == Work::Op::kSend && last.local.is_followed_by(chunk, data) &&
        last.local.size + size <= kMaxSend) {
      last.local.size += size;
      return;
    }
    push_send(chunk, data, size);
  }
  void add(Work work);
  // The position that must be reached for all that is queued to be in the peer's hands, or in its memory if written.
  uint64_t confirm();
  // Makes sure that the peer's adapter has something to answer.
  void probe();

  // send() and post() in one, for a short record, if it is_clear().
  bool is_clear() const { return posted_ == queued_ && has_room(); }
  [[gnu::always_inline]] void post_short(const ChunkRef& chunk, std::byte* data, size_t size) {
    push_send(chunk, data, size);
    short_part_ = {reinterpret_cast<uintptr_t>(data), static_cast<uint32_t>(size), chunk->key};
    short_request_.wr_id = id_of(posted_ = queued_);
    short_request_.imm_data = htobe32(std::exchange(credits_owed_, 0));
    short_request_.send_flags = size <= max_inline_ ? IBV_SEND_INLINE : 0;
    if (posted_ - signalled_ >= kSignalEvery) signal(short_request_);
    ring(short_request_);
  }
  Slice* growing_slice() {
    Work& last = at(queued_ - 1);
    return posted_ != queued_ && last.op == Work::Op::kSend && last.local.size < kMaxSend / 2 ? &last.local : nullptr;
  }

  // Whether waiting for more would save little.
  bool has_plenty() const { return queued_ - posted_ >= kSignalEvery || unposted_send() >= kMaxSend / 2; }
  void post();

  bool has_reached(uint64_t position) const { return retired_ >= position; }
  bool is_confirmed() const { return !unconfirmed_write_ && has_reached(needed_); }
  bool has_unconfirmed_write() const { return unconfirmed_write_ || !has_reached(writes_confirmed_at_); }
  size_t parts_in_flight() const { return parts_in_flight_; }
  bool is_idle() const { return retired_ == queued_; }

  // Records of so many sends have been consumed. Tells whether post() should follow.
  bool give_credits(uint32_t sends) { return (credits_owed_ += sends) >= credits_per_return_; }

  // Once it is drained.
  void hold_unacknowledged(StreamRemains& remains);

  // From now on the peer cannot reach this process's memory through it. ChannelOwner::on_drained follows.
  void close();
  bool is_drained() const { return !pair_; }

  // For its group.
  RcLane* on_receive(uint32_t credits) {
    credits_ += credits;
    return recipient_;
  }
  void on_completion(const ibv_wc& completion);
  void report(std::string reason);
  bool is_broken() const { return events_.broken; }
  // Whether the adapter has made its last completion for it, or has had long enough.
  bool is_quiet(ud::Time now) const;
  void finish_closing();
  void disown() {
    owner_ = nullptr;
    recipient_ = nullptr;
  }

 private:
  // Left for a record that is being built, for markers and for credits.
  static constexpr uint32_t kReserved = 10;
  static constexpr uint32_t kSignalEvery = 16;

  Work& at(uint64_t position) { return work_[position % kDepth]; }
  Work& push(Work::Op op) {
    Work& work = at(queued_++);
    work.op = op;
    return work;
  }
  [[gnu::always_inline]] void push_send(const ChunkRef& chunk, std::byte* data, size_t size) {
    --credits_;
    push(Work::Op::kSend).local.fill(chunk, data, size);
    needed_ = queued_;
  }
  void signal(ibv_send_wr& request) {
    request.send_flags |= IBV_SEND_SIGNALED;
    signalled_ = posted_;
    unsignalled_bytes_ = 0;
  }
  [[gnu::always_inline]] void ring(ibv_send_wr& first) {
    ibv_send_wr* refused;
    if (const int error = ibv_post_send(pair_.get(), &first, &refused); error != 0) [[unlikely]]
      report_refusal(error);
  }
  void report_refusal(int error);
  bool has_spare_slot() const { return queued_ - retired_ < kDepth - 3; }
  size_t unposted_send() const {
    const Work& last = work_[(queued_ - 1) % kDepth];
    return posted_ != queued_ && last.op == Work::Op::kSend ? last.local.size : 0;
  }
  void add_wanted();
  // How many sequence numbers it takes, less one.
  uint32_t extra_packets(size_t size) const { return size > 1 ? (size - 1) >> mtu_shift_ : 0; }
  uint64_t packets_of(const Work& work) const;
  inline void describe(const Work& work, ibv_send_wr& request, ibv_sge& part);
  uint64_t id_of(uint64_t position) const { return serial_ | static_cast<uint32_t>(position << 1); }
  void retire_up_to(uint64_t position);

  ChannelGroup& group_;
  ChannelOwner* owner_;
  RcLane* recipient_;
  PairEvents events_;
  Owned<ibv_qp> pair_;
  uint32_t number_ = 0;
  uint64_t serial_;  // Tells its completions from those of an earlier queue pair with the same number.
  uint32_t first_psn_;
  uint32_t max_inline_ = 0;
  uint32_t mtu_shift_ = 0;
  uint32_t extra_packets_ = 0;           // Of all that was posted.
  uint64_t expected_psn_ = kUnknownPsn;  // When it closed.
  Terms peer_{};
  ibv_sge short_part_{};
  ibv_send_wr short_request_{};

  uint64_t retired_ = 0, posted_ = 0, queued_ = 0;
  uint64_t signalled_ = 0;  // Each of these is the position after some work.
  uint64_t needed_ = 0;
  uint64_t writes_confirmed_at_ = 0;
  size_t unsignalled_bytes_ = 0;
  size_t parts_in_flight_ = 0;
  uint32_t credits_ = 0, credits_owed_ = 0, credits_per_return_;
  bool unconfirmed_write_ = false;  // Of a record, with no marker after it.
  bool marker_wanted_ = false;      // As soon as there is a slot.
  bool started_ = false;
  bool failed_ = false;  // Nothing more will succeed.
  bool flushed_ = false;
  ud::Time closed_at_ = ud::Time::max();
  std::array<Work, kDepth> work_;
};

}  // namespace uct::ib
