// A single-writer, single-reader ring of packed records, in memory that may be shared with a peer.
//
// A record is a header, a word and a payload. It commits through its own header, so the reader never
// loads the writer's cursor, and a writer killed in mid-record leaves nothing to repair. The writer
// clears the following header first, so stale bytes are never taken for one. A record never wraps:
// one that starts near the end runs on into the slack behind the ring.
#pragma once

#include <array>
#include <atomic>

#include "ucs/sys/cpu.h"
#include "uct/lane.h"

namespace uct {

struct Ring {
  static constexpr size_t kSize = size_t{256} << 10;
  static constexpr size_t kMaxPayload = (size_t{32} << 10) + 128;
  static constexpr size_t kPrefix = 16;  // Header and word.
  // What a record can take beyond its payload: the prefix, padding and the cleared next header.
  static constexpr size_t kMaxOverhead = UINT8_MAX + ucs::kCacheLine + 8;
  static constexpr size_t kAlignedFrom = 512;
  // The reader returns space in steps of this size, so that the writer's copy of `consumed` stays cached.
  static constexpr size_t kReturnStep = kSize / 4;
  static_assert(kReturnStep + kMaxPayload + kMaxOverhead <= kSize, "a drained ring has room for any record");

  struct Header {
    Kind kind;  // Zero: no record yet.
    uint8_t mark;
    uint8_t prefix;  // From the header to the payload.
    uint32_t size;

    // In arithmetic, which keeps it in a register.
    uint64_t packed() const { return kind | uint64_t{mark} << 8 | uint64_t{prefix} << 16 | uint64_t{size} << 32; }
    static Header of(uint64_t bits) {
      return {static_cast<Kind>(bits), static_cast<uint8_t>(bits >> 8), static_cast<uint8_t>(bits >> 16),
              static_cast<uint32_t>(bits >> 32)};
    }
  };

  // A long payload starts on a cache line, where copies run fastest.
  static uint8_t prefix_at(uint64_t start, size_t room) {
    return room < kAlignedFrom ? kPrefix : ucs::round_up(start + kPrefix, ucs::kCacheLine) - start;
  }
  // Small records share cache lines. A longer one ends on a line boundary, so that the next does not
  // pull a line away from the reader.
  static uint64_t end_of(uint64_t start, Header header) {
    const uint64_t end = start + header.prefix + header.size;
    return header.size <= ucs::kShortCopy ? ucs::round_up(end, 8) : ucs::round_up(end, ucs::kCacheLine);
  }

  std::byte* at(uint64_t position) { return bytes.data() + position % kSize; }
  std::atomic_ref<uint64_t> header_at(uint64_t position) {
    return std::atomic_ref(*reinterpret_cast<uint64_t*>(at(position)));
  }

  alignas(ucs::kApart) std::atomic<uint64_t> consumed;
  alignas(ucs::kApart) std::array<std::byte, kSize + kMaxPayload + kMaxOverhead> bytes;
};

class RingWriter {
 public:
  explicit RingWriter(Ring& ring) : ring_(&ring) {}

  // A closed writer has no room.
  void set_open(bool open) {
    open_ = open;
    limit_ = 0;
  }

  uint64_t position() const { return position_; }

  // As far as it knew when it last looked at the reader's cursor.
  bool had_room(size_t size) const { return position_ + size + Ring::kMaxOverhead <= limit_; }
  bool has_room(size_t size) {
    if (had_room(size)) [[likely]]
      return true;
    // Acquire: the reader has finished with what it returned.
    if (open_) limit_ = ring_->consumed.load(std::memory_order_acquire) + Ring::kSize;
    return had_room(size);
  }

  // For a payload of up to `room` bytes. commit() is given the same `room`.
  std::byte* payload(size_t room) const { return ring_->at(position_) + Ring::prefix_at(position_, room); }

  // `mark` is a spare bit or two that the reader gets back with the record.
  [[gnu::always_inline]] void commit(Kind kind, uint8_t mark, uint64_t word, size_t size, size_t room) {
    Ring& ring = *ring_;
    const uint64_t start = position_;
    const Ring::Header header{kind, mark, Ring::prefix_at(start, room), static_cast<uint32_t>(size)};
    const uint64_t end = Ring::end_of(start, header);
    position_ = end;
    ucs::store(ring.at(start) + sizeof(uint64_t), word);
    ring.header_at(end).store(0, std::memory_order_relaxed);
    // Release: the payload and the cleared header go first.
    ring.header_at(start).store(header.packed(), std::memory_order_release);
  }

 private:
  Ring* ring_;
  uint64_t position_ = 0;
  uint64_t limit_ = 0;
  bool open_ = false;
};

class RingReader {
 public:
  RingReader() = default;
  explicit RingReader(Ring& ring) : ring_(&ring) {}

  uint64_t position() const { return position_; }

  Ring::Header peek() const { return Ring::Header::of(ring_->header_at(position_).load(std::memory_order_acquire)); }

  // Hands the record that peek() saw, whose size the caller has checked, to `owner`.
  [[gnu::always_inline]] void deliver(Ring::Header header, LaneOwner& owner) {
    const std::byte* record = ring_->at(position_);
    position_ = Ring::end_of(position_, header);
    __builtin_prefetch(ring_->at(position_));  // This miss then overlaps the payload's.
    owner.on_record(header.kind, ucs::load<uint64_t>(record + sizeof(uint64_t)), {record + header.prefix, header.size});
  }

  // Tells whether the writer got any room back.
  bool return_space() {
    if (position_ - returned_ < Ring::kReturnStep) [[likely]]
      return false;
    returned_ = position_;
    ring_->consumed.store(position_, std::memory_order_release);
    return true;
  }

 private:
  Ring* ring_ = nullptr;
  uint64_t position_ = 0;
  uint64_t returned_ = 0;
};

}  // namespace uct
