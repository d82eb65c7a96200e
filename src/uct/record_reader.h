// Records as a stream of bytes: each is a RecordHeader and its payload, with no padding.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "uct/lane.h"

namespace uct {

struct [[gnu::packed]] RecordHeader {
  uint32_t kind : 8;
  uint32_t size : 24;
  uint64_t word;
};

static_assert(sizeof(RecordHeader) == 12);

// Puts records together again from a stream that is cut anywhere. It keeps memory only while one is partly here, and
// passes on a kBulk record that is longer than `max_record` piece by piece.
class RecordReader {
 public:
  RecordReader(size_t max_record, size_t max_bulk) : max_record_(max_record), max_bulk_(max_bulk) {}

  // False at a malformed record. `owner` is looked at before each record, and delivery stops if a callback makes it
  // null.
  [[nodiscard, gnu::always_inline]] bool read(ucs::Bytes bytes, LaneOwner* const& owner) {
    if (is_in_record_) [[unlikely]]
      return read_in_parts(bytes, owner);
    while (owner != nullptr && !bytes.empty()) {
      if (bytes.size() < sizeof(RecordHeader)) return read_in_parts(bytes, owner);
      const auto header = ucs::load<RecordHeader>(bytes.data());
      const ucs::Bytes rest = bytes.subspan(sizeof header);
      if (header.size > rest.size() || !is_valid(header)) return read_in_parts(bytes, owner);
      bytes = rest.subspan(header.size);
      owner->on_record(header.kind, header.word, rest.first(header.size));
    }
    return true;
  }

 private:
  bool is_valid(const RecordHeader& header) const {
    return header.kind - 1U < kLastKind &&
           (header.size <= max_record_ || (header.kind == kBulk && header.size <= max_bulk_));
  }

  [[gnu::noinline]] bool read_in_parts(ucs::Bytes bytes, LaneOwner* const& owner) {
    const auto take = [&](size_t most) {
      const ucs::Bytes part = bytes.first(std::min(most, bytes.size()));
      bytes = bytes.subspan(part.size());
      return part;
    };
    while (owner != nullptr && !bytes.empty()) {
      is_in_record_ = true;
      if (header_held_ < sizeof header_) {
        const ucs::Bytes part = take(sizeof header_ - header_held_);
        std::memcpy(reinterpret_cast<std::byte*>(&header_) + header_held_, part.data(), part.size());
        if ((header_held_ += part.size()) < sizeof header_) break;
        if (!is_valid(header_)) return false;
        missing_ = header_.size;
      }
      const ucs::Bytes part = take(missing_);
      missing_ -= part.size();
      if (missing_ == 0) {
        header_held_ = 0;
        is_in_record_ = false;
      }
      pass_on(part, *owner);
    }
    return true;
  }

  void pass_on(ucs::Bytes part, LaneOwner& owner) {
    if (part.size() == header_.size || (header_.size > max_record_ && !part.empty())) {
      return owner.on_record(header_.kind, header_.word, part);
    }
    if (part.empty()) return;
    partial_.reserve(header_.size);
    ucs::append(partial_, part);
    if (missing_ == 0) owner.on_record(header_.kind, header_.word, std::exchange(partial_, {}));
  }

  size_t max_record_, max_bulk_;
  bool is_in_record_ = false;
  RecordHeader header_{};
  size_t header_held_ = 0;
  size_t missing_ = 0;  // Of the payload.
  std::vector<std::byte> partial_;
};

}  // namespace uct
