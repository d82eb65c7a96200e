// Views of raw bytes, and copies to and from them that assume no alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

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

inline void append(std::vector<std::byte>& to, Bytes bytes) { to.insert(to.end(), bytes.begin(), bytes.end()); }

constexpr size_t round_up(size_t value, size_t power_of_two) {
  return (value + power_of_two - 1) & ~(power_of_two - 1);
}

// Up to this size, calling memcpy costs more than the copy, and makes the caller save its registers.
inline constexpr size_t kShortCopy = 48;

// Null is fine when there is nothing to copy.
[[gnu::always_inline]] inline void copy_short(void* to, Bytes from) {
  auto* out = static_cast<std::byte*>(to);
  const std::byte* in = from.data();
  const size_t size = from.size();
  // Two moves that may overlap cover any size from one move's width to twice that.
  const auto both_ends = [&](auto width) __attribute__((always_inline)) {
    std::memcpy(out, in, sizeof width);
    std::memcpy(out + size - sizeof width, in + size - sizeof width, sizeof width);
  };
  if (size == 8) [[likely]] {
    std::memcpy(out, in, 8);
  } else if (size > 16) {
    if (size > 32) std::memcpy(out + 16, in + 16, 16);
    both_ends(__uint128_t{});
  } else if (size > 8) {
    both_ends(uint64_t{});
  } else if (size >= 4) {
    both_ends(uint32_t{});
  } else if (size != 0) {
    out[size / 2] = in[size / 2];
    both_ends(uint8_t{});
  }
}

[[gnu::always_inline]] inline void copy(void* to, Bytes from) {
  if (from.size() <= kShortCopy) return copy_short(to, from);
  size_t size = from.size();
  asm("" : "+r"(size));  // Told a bound on it, GCC would copy with a string instruction that is slow to start.
  std::memcpy(to, from.data(), size);
}

}  // namespace ucs
