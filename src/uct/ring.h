// A single-writer, single-reader ring of packed records, in memory that may be shared with a peer.
//
// A record is a header, a word and a payload. It commits through its own header, so the reader never
// loads the writer's cursor, and a writer killed in mid-record leaves nothing to repair. The writer
// clears the following header first, so stale bytes are never taken for one.
//
// The writer decides where each lap ends, and says so in the lap's last header. Short laps leave most
// of the ring's pages untouched. Long ones outgrow the reader's cache, which makes long records faster:
// the writer no longer has to take each line away from it.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "ucs/sys/cpu.h"
#include "uct/lane.h"

namespace uct {

struct Ring {
  static constexpr size_t kSize = size_t{4} << 20;  // What a position gains in one lap, however short.
  static constexpr size_t kMaxPayload = (size_t{32} << 10) + 128;
  static constexpr uint8_t kPrefix = 16;  // Header and word.
  // From this size a record is followed by a gap of this size, which keeps the reader's hardware prefetcher
  // out of the one that is being written.
  static constexpr size_t kSpacedRecord = 2048;
  // What a record can take beyond its payload: the prefix, padding and the cleared next header.
  static constexpr size_t kMaxOverhead = UINT8_MAX + ucs::kCacheLine + kSpacedRecord + 8;
  static constexpr size_t kShortLap = size_t{256} << 10;
  static constexpr size_t kLongLap = kSize - kMaxPayload - kMaxOverhead;
  // From this size a payload starts on a cache line, where copies run fastest.
  static constexpr size_t kLongRecord = 512;
  // The reader returns space in steps of this size, so that the writer's copy of `consumed` stays cached.
  static constexpr size_t kReturnStep = kShortLap / 4;
  static_assert(kReturnStep + kMaxPayload + kMaxOverhead <= kShortLap, "a drained ring has room for any record");

  // Packed by arithmetic, which keeps it in a register.
  class Header {
   public:
    explicit constexpr Header(uint64_t bits) : bits_(bits) {}
    // `mark` is the lane's own. `prefix` is the distance to the payload.
    constexpr Header(Kind kind, uint8_t mark, size_t size, uint8_t prefix = kPrefix, bool ends_lap = false)
        : bits_(kind | uint64_t{mark} << 8 | uint64_t{prefix} << 16 | uint64_t{ends_lap} << 24 | size << 32) {}

    constexpr uint64_t bits() const { return bits_; }
    Kind kind() const { return static_cast<Kind>(bits_); }  // Zero: no record yet.
    uint8_t mark() const { return static_cast<uint8_t>(bits_ >> 8); }
    uint8_t prefix() const { return static_cast<uint8_t>(bits_ >> 16); }
    bool ends_lap() const { return (bits_ >> 24 & 1) != 0; }
    size_t size() const { return bits_ >> 32; }

   private:
    uint64_t bits_;
  };

  // Small records share cache lines. A longer one ends on a line boundary, so that the next does not
  // pull a line away from the reader.
  static std::byte* after(std::byte* payload, size_t size) {
    if (size <= ucs::kShortCopy) return payload + ucs::round_up(size, 8);
    if (size >= kSpacedRecord) size += kSpacedRecord;
    return reinterpret_cast<std::byte*>(ucs::round_up(reinterpret_cast<uintptr_t>(payload) + size, ucs::kCacheLine));
  }
  static std::atomic_ref<uint64_t> header_at(std::byte* record) {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(record));
  }

  alignas(ucs::kApart) std::atomic<uint64_t> consumed;
  alignas(ucs::kApart) std::array<std::byte, kSize> bytes;
};

// Where one side is in the ring.
class RingCursor {
 public:
  uint64_t position() const { return reinterpret_cast<uintptr_t>(next_) + to_position_; }

 protected:
  RingCursor() = default;
  RingCursor(Ring* ring, std::byte* start)
      : next_(start), ring_(ring), to_position_(-reinterpret_cast<uintptr_t>(start)) {}

  size_t offset() const { return next_ - ring_->bytes.data(); }
  void move_to(size_t offset, bool ends_lap) {
    next_ = ring_->bytes.data() + (ends_lap ? 0 : offset);
    if (ends_lap) to_position_ += Ring::kSize;
  }

  std::byte* next_ = nullptr;
  std::byte* express_end_ = nullptr;  // Short records that start before this need no further check.
  uint64_t express_header_ = 0;       // Theirs, but for kind and size.
  Ring* ring_ = nullptr;
  uint64_t to_position_ = 0;
};

class RingWriter : public RingCursor {
 public:
  // Belongs to no ring, and never has room.
  RingWriter() = default;
  explicit RingWriter(Ring& ring) : RingCursor(&ring, ring.bytes.data()) {}

  // The express way, which the lane's owner takes without calling the lane: where a payload shorter than
  // Ring::kLongRecord goes, or null if the lane must be asked.
  [[gnu::always_inline]] std::byte* express_payload(size_t size) const {
    const bool open = size <= ucs::kShortCopy ? next_ < express_end_
                                              : medium_end_ - next_ > static_cast<ptrdiff_t>(Ring::kPrefix + size);
    return open && !detour_->load(std::memory_order_relaxed) ? next_ + Ring::kPrefix : nullptr;
  }
  [[gnu::always_inline]] void express_commit(std::byte* payload, Kind kind, uint64_t word, size_t size) {
    const uint64_t header = express_header_ | kind | size << 32;
    std::byte* const next = Ring::after(payload, size);
    next_ = next;
    publish(payload - Ring::kPrefix, next, header, word);
    size <= ucs::kShortCopy ? ucs::prefetch_for_write(next + kWriteAhead) : claim_lines(next, size);
  }

  // Opens the express way as far as the known room goes, and for as long as `detour` is down.
  void open_express(uint8_t mark, const std::atomic<bool>& detour) {
    const auto to_limit = static_cast<ptrdiff_t>(limit_ - position());
    const ptrdiff_t room = std::min(to_limit, static_cast<ptrdiff_t>(lap_ - offset())) - ptrdiff_t{kShortReach};
    medium_end_ = next_ + std::max<ptrdiff_t>(room, 0);
    express_end_ = medium_end_;
    express_header_ = Ring::Header(0, mark, 0).bits();
    detour_ = &detour;
  }
  void close_express() {
    express_end_ = medium_end_ = next_;
    bypassed_ = false;
  }
  // The lane has a better place for the next short record, and promises to take it.
  void bypass() {
    express_end_ = next_;
    bypassed_ = true;
  }
  bool bypassed() const { return bypassed_; }

  // A closed writer has no room.
  void set_open(bool open) {
    open_ = open;
    limit_ = 0;
    close_express();
  }
  void lengthen_laps() { lap_ = Ring::kLongLap; }
  bool has_short_laps() const { return lap_ == Ring::kShortLap; }

  bool has_room(size_t size) {
    const size_t reach = size + Ring::kMaxOverhead;
    // The last record of a lap clears the first header of the next.
    const uint64_t needed = position() + (offset() + reach < lap_ ? reach : Ring::kSize - offset() + 8);
    // Acquire: the reader has finished with what it returned.
    if (needed > limit_ && open_) limit_ = ring_->consumed.load(std::memory_order_acquire) + Ring::kSize;
    return needed <= limit_;
  }

  // For a payload of up to `room` bytes. commit() is given the same `room`.
  std::byte* payload(size_t room) const { return next_ + prefix_for(room); }

  void commit(Kind kind, uint8_t mark, uint64_t word, size_t size, size_t room) {
    std::byte* record = next_;
    const uint8_t prefix = prefix_for(room);
    const size_t end = Ring::after(record + prefix, size) - ring_->bytes.data();
    move_to(end, end >= lap_);
    close_express();
    publish(record, next_, Ring::Header(kind, mark, size, prefix, end >= lap_).bits(), word);
    if (size < Ring::kSpacedRecord) claim_lines(next_, size);
  }

  // Takes the lines for a payload of this size from the reader's cache, ahead of need. That many prefetches would be
  // dropped.
  void claim(size_t size) {
    if (has_room(size)) std::memset(payload(size), 0, size);
  }

 private:
  static constexpr size_t kWriteAhead = 4 * ucs::kCacheLine;
  static constexpr int64_t kShortReach = Ring::kPrefix + ucs::kShortCopy + 8;

  uint8_t prefix_for(size_t room) const {
    return room < Ring::kLongRecord ? Ring::kPrefix
                                    : ucs::round_up(offset() + Ring::kPrefix, ucs::kCacheLine) - offset();
  }

  // For the next record, if it is like the last: the reader's cache still has those lines from the lap before.
  [[gnu::always_inline]] static void claim_lines(const std::byte* next, size_t size) {
    for (size_t line = 0; line <= size; line += ucs::kCacheLine) ucs::prefetch_for_write(next + ucs::kCacheLine + line);
  }

  [[gnu::always_inline]] static void publish(std::byte* record, std::byte* next, uint64_t header, uint64_t word) {
    ucs::store(record + sizeof header, word);
    Ring::header_at(next).store(0, std::memory_order_relaxed);
    Ring::header_at(record).store(header, std::memory_order_release);  // After the payload and the cleared header.
  }

  const std::atomic<bool>* detour_ = nullptr;
  std::byte* medium_end_ = nullptr;
  uint64_t limit_ = 0;
  size_t lap_ = Ring::kShortLap;
  bool open_ = false;
  bool bypassed_ = false;
};

class RingReader : public RingCursor {
 public:
  // Belongs to no ring, and never has a record.
  RingReader() : RingCursor(nullptr, reinterpret_cast<std::byte*>(&no_header_)) {}
  explicit RingReader(Ring& ring) : RingCursor(&ring, ring.bytes.data()) {}

  Ring::Header peek() const { return Ring::Header(Ring::header_at(next_).load(std::memory_order_acquire)); }

  // Worth it for a lone record. In a stream, it would pull lines away from the writer.
  void prefetch(Ring::Header header) const {
    const size_t end = std::min<size_t>(header.size(), 4096);
    for (size_t line = ucs::kCacheLine; line < end; line += ucs::kCacheLine) __builtin_prefetch(next_ + line);
    __builtin_prefetch(Ring::after(next_ + header.prefix(), header.size()));  // The next header.
  }

  // Hands the record that peek() saw, whose size the caller has checked, to `owner`. Returns the memory that it took.
  std::span<std::byte> deliver(Ring::Header header, LaneOwner& owner) {
    std::byte* record = next_;
    const size_t prefix = header.prefix() & ~7U;  // Whatever it says, headers stay aligned.
    const size_t end = Ring::after(record + prefix, header.size()) - ring_->bytes.data();
    move_to(end, header.ends_lap() || end >= Ring::kLongLap);  // Whatever the header says, it stays inside.
    owner.on_record(header.kind(), word_of(record), {record + prefix, header.size()});
    return {record, prefix + header.size()};
  }

  // Lets the owner take the run of short records with this mark that comes next. Returns the memory of those that it
  // took.
  std::span<std::byte> deliver_express(uint8_t mark, LaneOwner& owner) {
    std::byte* const before = next_;
    express_end_ = ring_->bytes.data() + std::min(offset() + kExpressRun, Ring::kLongLap - 2 * Ring::kLongRecord);
    express_header_ = Ring::Header(0, mark, 0).bits();
    owner.on_express(*this);
    return {before, next_};
  }

  // For LaneOwner::on_express: gives `take` each record's word and payload for as long as the records are of this
  // kind, have at most ucs::kShortCopy bytes, and it returns true. It must not throw or ask the lane what has arrived.
  template <typename Take>
  [[gnu::always_inline]] void take_short(Kind kind, Take take) {
    const uint32_t expected = express_header_ | kind;
    next_ = take_while<ucs::kShortCopy>(
        UINT32_MAX, expected, [&](Kind /*kind*/, std::byte * record, size_t size) __attribute__((always_inline)) {
          return take(word_of(record), ucs::Bytes(record + Ring::kPrefix, size));
        });
  }
  // The same for records shorter than Ring::kLongRecord, of this kind or of any. `take` also gets the kind, and may
  // do anything.
  template <Kind kKind = 0, typename Take>
  [[gnu::always_inline]] void take_any(Take take) {
    const auto take_at = [&](Kind kind, std::byte * record, size_t size) __attribute__((always_inline)) {
      next_ = record;
      return take(kKind != 0 ? kKind : kind, word_of(record), ucs::Bytes(record + Ring::kPrefix, size));
    };
    next_ =
        take_while<Ring::kLongRecord - 1>(kKind != 0 ? UINT32_MAX : UINT32_MAX << 8, express_header_ | kKind, take_at);
  }

  // Stores into each cache line that ends within what was delivered, before that space is returned. See shm::Pacer.
  static void soil(std::span<std::byte> delivered) {
    const size_t to_line_end = ~reinterpret_cast<uintptr_t>(delivered.data()) % ucs::kCacheLine;
    for (size_t at = to_line_end; at < delivered.size(); at += ucs::kCacheLine) delivered[at] = {};
  }

  // Tells whether the writer got any room back.
  bool return_space() {
    if (position() - returned_ < Ring::kReturnStep) [[likely]]
      return false;
    returned_ = position();
    ring_->consumed.store(returned_, std::memory_order_release);
    return true;
  }

 private:
  static constexpr size_t kExpressRun = 4096;

  // Returns where it stopped. A header that matches is not zero, since it has a prefix.
  template <size_t kMaxSize, typename Take>
  [[gnu::always_inline]] std::byte* take_while(uint32_t mask, uint32_t expected, Take take) {
    const std::byte* const end = express_end_;
    std::byte* record = next_;
    for (Ring::Header header = peek(); (header.bits() & mask) == expected && header.size() <= kMaxSize;) {
      // While the headers repeat, the processor need not wait for one to find the next.
      const Ring::Header alike = header;
      do {
        if (record >= end || !take(alike.kind(), record, alike.size())) return record;
        record = Ring::after(record + Ring::kPrefix, alike.size());
        header = Ring::Header(Ring::header_at(record).load(std::memory_order_acquire));
      } while (header.bits() == alike.bits());
    }
    return record;
  }

  static uint64_t word_of(const std::byte* record) { return ucs::load<uint64_t>(record + sizeof(uint64_t)); }

  static inline uint64_t no_header_ = 0;

  uint64_t returned_ = 0;
};

}  // namespace uct
