// The bytes that --verify sends. Both sides can work them out, and they differ from one message to the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tools::perftest {

using Bytes = std::span<const std::byte>;

class Payload {
 public:
  explicit Payload(size_t max_size);

  // The first `size` bytes of message number `sequence`.
  Bytes message(uint64_t sequence, size_t size) const { return Bytes(noise_).subspan(sequence % kPeriod, size); }

  // Fails the process unless `actual` is the part of that message that starts at `offset`.
  void verify(uint64_t sequence, size_t offset, Bytes actual) const;

 private:
  // Each message is the same noise, shifted by one more byte. A prime period is no multiple of a window or a ring,
  // so stale data does not pass for new.
  static constexpr size_t kPeriod = 65521;

  std::vector<std::byte> noise_;
};

// Fails the process unless the `what` of operation number `sequence` is as expected.
void verify_value(const char* what, uint64_t sequence, uint64_t actual, uint64_t expected);

}  // namespace tools::perftest
