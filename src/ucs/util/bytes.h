// Views of raw bytes, and copies to and from them that assume no alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace ucs {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_at(const void* data, size_t length) { return {static_cast<const std::byte*>(data), length}; }

// Padding would carry stale memory to the peer, so a type that has any is refused.
template <typename T>
requires std::has_unique_object_representations_v<T> Bytes bytes_of(const T& value) {
  return bytes_at(&value, sizeof value);
}

template <typename T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
  return value;
}

template <typename T>
void store(void* to, const T& value) {
  std::memcpy(to, &value, sizeof value);  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
}

// Moves the front of `bytes` into `value`. False if there are too few.
template <typename T>
[[nodiscard]] bool take(Bytes& bytes, T& value) {
  if (bytes.size() < sizeof value) return false;
  value = load<T>(bytes.data());
  bytes = bytes.subspan(sizeof value);
  return true;
}

constexpr size_t round_up(size_t value, size_t power_of_two) {
  return (value + power_of_two - 1) & ~(power_of_two - 1);
}

// memcpy without the call for the sizes where the call costs more than the copy. Null is fine when empty.
[[gnu::always_inline]] inline void copy(void* to, Bytes from) {
  auto* out = static_cast<std::byte*>(to);
  const std::byte* in = from.data();
  const size_t size = from.size();
  if (size - 8 <= 8) [[likely]] {
    const auto head = load<uint64_t>(in);
    const auto tail = load<uint64_t>(in + size - 8);
    store(out, head);
    store(out + size - 8, tail);
  } else if (size != 0) {
    std::memcpy(out, in, size);
  }
}

}  // namespace ucs
