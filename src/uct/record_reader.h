// Records as a stream of bytes: each is a RecordHeader and its payload, with no padding.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>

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
    while (owner != nullptr && !bytes.empty()) {
      if (header_held_ == 0 && bytes.size() >= sizeof(RecordHeader)) [[likely]] {
        const auto header = ucs::load<RecordHeader>(bytes.data());
        const ucs::Bytes rest = bytes.subspan(sizeof header);
        if (header.size <= rest.size() && is_valid(header)) [[likely]] {
          bytes = rest.subspan(header.size);
          owner->on_record(header.kind, header.word, rest.first(header.size));
          continue;
        }
      }
      const size_t taken = read_part(bytes, *owner);
      if (taken == 0) return false;
      bytes = bytes.subspan(taken);
    }
    return true;
  }

  // Where the stream's next bytes belong, or empty. Those that are received there cost read() no copy.
  // LaneOwner::end_landing must follow if it is not empty and there is bulk_to_come().
  std::span<std::byte> destination(LaneOwner& owner) const {
    if (partial_) return {&partial_[header_.size - missing_], missing_};
    const std::span<std::byte> landing = bulk_to_come() != 0 ? owner.landing(header_.word) : std::span<std::byte>();
    return landing.first(std::min(landing.size(), missing_));
  }
  // What is still missing of a record that is being passed on piece by piece.
  size_t bulk_to_come() const { return header_.size > max_record_ ? missing_ : 0; }

 private:
  bool is_valid(const RecordHeader& header) const {
    return header.kind - 1U < kLastKind &&
           (header.size <= max_record_ || (header.kind == kBulk && header.size <= max_bulk_));
  }

  // Takes what belongs to one record, and tells how much that was. Zero if it is malformed.
  [[gnu::noinline]] size_t read_part(ucs::Bytes bytes, LaneOwner& owner) {
    const size_t of_header = std::min(sizeof header_ - header_held_, bytes.size());
    if (of_header != 0) {
      std::memcpy(reinterpret_cast<std::byte*>(&header_) + header_held_, bytes.data(), of_header);
      if ((header_held_ += of_header) < sizeof header_) return of_header;
      if (!is_valid(header_)) {
        header_held_ = 0;
        return 0;
      }
      missing_ = header_.size;
    }
    const ucs::Bytes part = bytes.subspan(of_header, std::min(missing_, bytes.size() - of_header));
    if (part.empty() && missing_ != 0) return of_header;
    if (part.size() != header_.size && header_.size <= max_record_) {
      if (!partial_) partial_.reset(new std::byte[header_.size]);  // Not zeroed.
      if (std::byte* place = &partial_[header_.size - missing_]; place != part.data()) ucs::copy(place, part);
    }
    if ((missing_ -= part.size()) == 0) header_held_ = 0;
    if (!partial_) {
      owner.on_record(header_.kind, header_.word, part);
    } else if (missing_ == 0) {
      owner.on_record(header_.kind, header_.word, {std::exchange(partial_, {}).get(), header_.size});
    }
    return of_header + part.size();
  }

  size_t max_record_, max_bulk_;
  RecordHeader header_{};
  size_t header_held_ = 0;  // Zero between records.
  size_t missing_ = 0;      // Of the payload.
  std::unique_ptr<std::byte[]> partial_;
};

}  // namespace uct
