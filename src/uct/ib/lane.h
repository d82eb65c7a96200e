// What RC and UD lanes share. Each carries a stream of records, which it builds in registered chunks.
#pragma once

#include "uct/ib/engine.h"
#include "uct/ib/remains.h"

namespace uct::ib {

// Owns itself until the worker has it.
class BasicLane : public Lane, public Connection, public ucs::Link<Attention>, public ucs::Link<PutOff> {
 public:
  ucs_status_t flush(FlushMode mode, Completion& completion) final;
  bool flushed() const final;
  ucs_status_t pending_add(Pending& pending) final;
  std::unique_ptr<Remains> salvage() final;
  bool give_up() final;
  uint64_t identity() const final { return identity_; }

  // For the Engine, under its lock.
  bool is_owned() const { return is_owned_; }
  void hand_over();
  // Whether what arrives may go straight to deliver(). Otherwise it goes to keep().
  bool takes_at_once() const { return takes_at_once_; }
  void keep(ucs::Bytes bytes) noexcept;
  // So many arrivals have been delivered.
  virtual void on_consumed(uint32_t arrivals) = 0;
  virtual void transmit() = 0;
  // Seeks the acknowledgement of all that it has taken. True if there is nothing more to wait for.
  bool hurry();
  // A tick has found it put off.
  void note_stall(ud::Time now);
  void patrol() final;
  // Tells the worker whatever there is to tell, releasing the lock for each callback, and counts those. May destroy it.
  unsigned attend();

  // For the Engine, from the worker's thread and without the lock.
  [[gnu::always_inline]] void deliver(ucs::Bytes bytes) noexcept {
    received_ += bytes.size();
    if (is_deaf_.load(std::memory_order_relaxed)) [[unlikely]]
      return;
    reader_ = &owner();
    try {
      if (!records_.read(bytes, reader_)) fail_to_deliver(false);
    } catch (...) {
      fail_to_deliver(true);
    }
  }

 protected:
  // Under the lock, which the destructor takes by itself.
  BasicLane(Engine& engine, Purpose purpose, LaneKey key, const LaneTraits& traits);
  // The most derived destructor calls this first, under the lock.
  void retire();

  void on_open() override;
  void on_closed() override;
  // Traits are changed only on the worker's thread, some time after it has opened.
  virtual void settle_traits() { own_traits_.device = rail().name(); }

  virtual void keep_alive() = 0;
  // Whether a record of any size may be queued, given memory for it.
  virtual bool has_room() const = 0;
  // Makes sure that the peer will acknowledge all that is queued, and returns a mark for has_reached().
  virtual uint64_t seek_confirmation() = 0;
  virtual bool has_reached(uint64_t mark) const = 0;
  virtual bool is_confirmed() const = 0;
  virtual void hold_unacknowledged(StreamRemains& remains) = 0;
  // For a lane with direct transfers, which are counted from one as they begin and as they are reported.
  virtual unsigned report_transfers() { return 0; }
  virtual bool has_unconfirmed_write() const { return false; }
  uint64_t transfers_begun_ = 0, transfers_reported_ = 0;
  // Whether it has closed, and all that it received is here.
  virtual bool is_quiet() const { return state() == State::kClosed; }

  // There may be more room, or more may have been acknowledged.
  void on_advance() {
    if (is_awaited_) [[unlikely]]
      engine().notify(*this);
  }
  bool waits_for_room() const { return waits_for_room_; }
  // Part of on_open_tick(), for a lane whose owner waits only for memory.
  ud::Time watch_for_chunks(ud::Time now);
  // For a lane with nothing unacknowledged.
  void release_idle_chunk() {
    if (!is_reserved_) cursor_.release();
  }
  // Whether the next record would be one of many since the last progress call.
  [[gnu::always_inline]] bool may_be_in_burst() {
    if (const uint64_t epoch = engine().epoch(); epoch_ != epoch) {
      epoch_ = epoch;
      sends_in_epoch_ = 0;
      return false;
    }
    return sends_in_epoch_ >= sends_before_gathering_;
  }
  void count_send() { ++sends_in_epoch_; }
  // Whether a record of a burst had better wait for more.
  bool follows_closely() const;
  void note_post() { last_post_ = ucs::Clock::now(); }

  LaneTraits own_traits_;
  ChunkCursor cursor_;
  bool is_reserved_ = false;
  uint64_t sent_ = 0;  // Bytes of the stream.

 private:
  // A few sends with no progress in between are no burst, and their sender may be about to compute.
  static constexpr uint64_t kSendsBeforeGathering = 7;

  struct Flush {
    Completion* completion;
    uint64_t mark;
    uint64_t transfers;
    FlushMode mode;
  };

  bool has_memory() {
    return cursor_.left() >= sizeof(RecordHeader) + own_traits_.max_bulk || rail().chunks().has_chunk();
  }
  bool can_send() { return state() == State::kOpen && has_room() && has_memory(); }
  void fail_to_deliver(bool by_exception) noexcept;
  bool waits_for_rival() const;
  void notify_namesakes();
  unsigned deliver_kept();
  unsigned complete_flushes();
  ucs_status_t outcome_of(const Flush& flush) const;

  Switchboard::LaneIndex::iterator index_entry_;
  RecordReader records_;
  LaneOwner* reader_ = nullptr;  // The owner, during deliver() and until the lane is cancelled.
  std::atomic<bool> is_deaf_ = false;
  uint64_t received_ = 0;
  std::vector<std::byte> kept_;
  uint32_t arrivals_kept_ = 0;
  std::vector<Flush> flushes_;
  uint64_t identity_ = 0;
  uint64_t epoch_ = 0, sends_in_epoch_ = 0;
  uint64_t sends_before_gathering_ = kSendsBeforeGathering;
  ud::Time last_post_;
  bool is_owned_ = false;
  bool takes_at_once_ = false;
  bool is_awaited_ = false;
  bool waits_for_room_ = false;
  bool is_cancelled_ = false;
  bool failure_told_ = false;
};

inline void Engine::put_off(BasicLane& lane) {
  if (!lane.ucs::Link<PutOff>::is_linked()) put_off_.push_back(lane);
  has_chores_.store(true, std::memory_order_relaxed);
}

// The data path, with no virtual call. Self has:
//   make_room(), queue(data, size)     for any record, which transmit() then posts;
//   has_plenty()                       if waiting for more would save little;
//   is_clear(), post_short(data, size) for a short record that has nothing to wait for;
//   growing_slice()                    what is queued and will wait even with a short record more, or null.
template <typename Self>
class RecordLane : public BasicLane {
 public:
  bool send(Kind kind, uint64_t word, ucs::Bytes payload) final {
    if (payload.size() <= ucs::kShortCopy && send_short(kind, word, payload)) [[likely]]
      return true;
    return send_any(kind, word, payload);
  }

  std::byte* reserve(size_t size) final {
    const std::lock_guard held(engine().lock());
    std::byte* record = make_room(size);
    is_reserved_ = record != nullptr;
    return is_reserved_ ? record + sizeof(RecordHeader) : nullptr;
  }

  // If it has closed since, the record is still queued, to be salvaged.
  void commit(Kind kind, uint64_t word, size_t size) final {
    const std::lock_guard held(engine().lock());
    finish_record(kind, word, size);
  }

 protected:
  using BasicLane::BasicLane;

  // Writes the header of the record at the cursor, and moves past the record.
  [[gnu::always_inline]] std::byte* seal_record(Kind kind, uint64_t word, size_t size) {
    std::byte* record = cursor_.next();
    // A RecordHeader, which the compiler would store byte by byte.
    ucs::store(record, static_cast<uint32_t>(kind | size << 8));
    ucs::store(record + offsetof(RecordHeader, word), word);
    cursor_.advance(sizeof(RecordHeader) + size);
    is_reserved_ = false;
    return record;
  }

  [[gnu::always_inline]] void transmit_or_gather() {
    const bool may_be_burst = may_be_in_burst();
    count_send();
    if (may_be_burst && follows_closely() && !self().has_plenty()) {
      engine().put_off(*this);
      return engine().tick_soon();
    }
    self().transmit();
    if (may_be_burst) note_post();
  }

 private:
  Self& self() { return static_cast<Self&>(*this); }

  [[gnu::always_inline]] bool send_short(Kind kind, uint64_t word, ucs::Bytes payload) {
    const std::lock_guard held(engine().lock());
    if (state() != State::kOpen || cursor_.left() < kShortRecord) [[unlikely]]
      return false;
    Slice* growing = nullptr;
    if (may_be_in_burst()) {
      growing = self().growing_slice();
      if (growing == nullptr || !growing->is_followed_by(cursor_.chunk(), cursor_.next())) return false;
    } else if (!self().is_clear()) [[unlikely]] {
      return false;
    }
    const size_t size = sizeof(RecordHeader) + payload.size();
    std::byte* record = seal_record(kind, word, payload.size());
    ucs::copy_short(record + sizeof(RecordHeader), payload);
    sent_ += size;
    count_send();
    growing != nullptr ? void(growing->size += size) : self().post_short(record, size);
    return true;
  }

  [[gnu::noinline]] bool send_any(Kind kind, uint64_t word, ucs::Bytes payload) {
    const std::lock_guard held(engine().lock());
    std::byte* record = make_room(payload.size());
    if (record == nullptr) [[unlikely]]
      return false;
    ucs::copy(record + sizeof(RecordHeader), payload);
    finish_record(kind, word, payload.size());
    return true;
  }

  [[gnu::always_inline]] std::byte* make_room(size_t size) {
    return state() == State::kOpen && self().make_room() ? cursor_.fit(sizeof(RecordHeader) + size, rail().chunks())
                                                         : nullptr;
  }

  [[gnu::always_inline]] void finish_record(Kind kind, uint64_t word, size_t size) {
    self().queue(seal_record(kind, word, size), sizeof(RecordHeader) + size);
    sent_ += sizeof(RecordHeader) + size;
    transmit_or_gather();
  }
};

}  // namespace uct::ib
