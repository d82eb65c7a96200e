// Makes and checks the bytes of verified messages.
#include "tools/perftest/payload.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "tools/common/error.h"

namespace tools::perftest {

Payload::Payload(size_t max_size) : noise_(max_size + kPeriod) {
  // The standard fixes this generator's output, so the two sides agree whatever they were built with.
  std::minstd_rand random;
  std::generate(noise_.begin(), noise_.end(), [&] { return static_cast<std::byte>(random() >> 8); });
}

void Payload::verify(uint64_t sequence, size_t offset, Bytes actual) const {
  const Bytes expected = message(sequence, offset + actual.size()).subspan(offset);
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) {
    return;
  }
  const size_t index = std::mismatch(actual.begin(), actual.end(), expected.begin()).first - actual.begin();
  verify_value(fmt::format("byte {}", offset + index).c_str(), sequence, std::to_integer<uint8_t>(actual[index]),
               std::to_integer<uint8_t>(expected[index]));
}

void verify_value(const char* what, uint64_t sequence, uint64_t actual, uint64_t expected) {
  if (actual != expected) {
    fail(fmt::format("verification failed: {} of message {} is {:#x}, not {:#x}", what, sequence, actual, expected));
  }
}

}  // namespace tools::perftest
