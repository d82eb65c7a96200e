// What RC and UD lanes share. Each carries a stream of records, which it builds in registered chunks.
#pragma once

#include "uct/ib/engine.h"
#include "uct/ib/remains.h"

namespace uct::ib {

// Owns itself until the worker has it.
class BasicLane : public Lane, public Connection, public ucs::Link<Attention>, public ucs::Link<PutOff> {
 public:
  using Held = std::unique_lock<ucs::BriefLock>;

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
  bool takes_at_once() const { return is_owned_ && kept_.empty(); }
  void keep(ucs::Bytes bytes) noexcept;
  // So many arrivals have been delivered.
  virtual void on_consumed(uint32_t arrivals) = 0;
  virtual void transmit() = 0;
  // A tick has found it put off.
  void note_stall(ud::Time now);
  void patrol() final;
  // Tells the worker whatever there is to tell, releasing the lock for each callback, and counts those. May destroy it.
  unsigned attend(Held& held);

  // For the Engine, from the worker's thread and without the lock.
  [[gnu::always_inline]] void deliver(ucs::Bytes bytes) noexcept {
    received_ += bytes.size();
    reader_ = is_deaf_.load(std::memory_order_relaxed) ? nullptr : &owner();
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
  virtual unsigned report_transfers(Held& /*held*/) { return 0; }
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
  // Whether the record that has just been queued had better wait for more.
  [[gnu::always_inline]] bool is_in_burst() {
    if (const uint64_t epoch = engine().epoch(); std::exchange(epoch_, epoch) != epoch) sends_in_epoch_ = 0;
    return ++sends_in_epoch_ > sends_before_gathering_ && follows_closely();
  }
  [[gnu::always_inline]] void note_post() {
    if (sends_in_epoch_ >= sends_before_gathering_) [[unlikely]]
      last_post_ = ucs::Clock::now();
  }

  LaneTraits own_traits_;
  ChunkCursor cursor_;
  bool is_reserved_ = false;
  uint64_t sent_ = 0;  // Bytes of the stream.

 private:
  // A few sends with no progress in between are no burst, and their sender may be about to compute.
  static constexpr uint64_t kSendsBeforeGathering = 8;

  struct Flush {
    Completion* completion;
    uint64_t mark;
    uint64_t transfers;
    FlushMode mode;
  };

  bool follows_closely() const;
  bool has_memory() {
    return cursor_.left() >= sizeof(RecordHeader) + own_traits_.max_bulk || rail().chunks().has_chunk();
  }
  bool can_send() { return state() == State::kOpen && has_room() && has_memory(); }
  void fail_to_deliver(bool by_exception) noexcept;
  bool waits_for_rival() const;
  void notify_namesakes();
  unsigned deliver_kept(Held& held);
  unsigned complete_flushes(Held& held);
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
  bool is_awaited_ = false;
  bool waits_for_room_ = false;
  bool is_cancelled_ = false;
  bool failure_told_ = false;
};

// The data path, with no virtual call. Self has make_room(), queue(data, size), has_plenty() and transmit().
template <typename Self>
class RecordLane : public BasicLane {
 public:
  bool send(Kind kind, uint64_t word, ucs::Bytes payload) final {
    const std::lock_guard held(engine().lock());
    std::byte* record = make_room(payload.size());
    if (record == nullptr) [[unlikely]]
      return false;
    ucs::copy(record + sizeof(RecordHeader), payload);
    finish_record(kind, word, payload.size());
    return true;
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
    ucs::store(record, RecordHeader{kind, static_cast<uint32_t>(size), word});
    cursor_.advance(sizeof(RecordHeader) + size);
    is_reserved_ = false;
    return record;
  }

  [[gnu::always_inline]] void transmit_or_gather() {
    if (is_in_burst() && !self().has_plenty()) {
      engine().put_off(*this);
      return engine().tick_soon();
    }
    self().transmit();
    note_post();
  }

 private:
  Self& self() { return static_cast<Self&>(*this); }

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
