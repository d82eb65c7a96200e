// Spans of bytes, to which strings, vectors, arrays and spans of plain data convert. Owned bytes are a std::string.
#pragma once

#include <sluice/status.hpp>

#include <cstring>
#include <span>
#include <string_view>

#pragma GCC visibility push(default)
namespace sluice {
struct Bytes;
struct MutableBytes;
}  // namespace sluice

// NOLINTBEGIN(readability-identifier-naming)
template <>
inline constexpr bool std::ranges::enable_borrowed_range<sluice::Bytes> = true;
template <>
inline constexpr bool std::ranges::enable_borrowed_range<sluice::MutableBytes> = true;
template <>
inline constexpr bool std::ranges::enable_view<sluice::Bytes> = true;
template <>
inline constexpr bool std::ranges::enable_view<sluice::MutableBytes> = true;
// NOLINTEND(readability-identifier-naming)

namespace sluice {

// A type that its bytes describe in full.
template <typename T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::ranges::view<std::remove_cv_t<T>>;

namespace detail {

template <typename Range>
using Element = std::remove_reference_t<std::ranges::range_reference_t<Range>>;
template <typename Range>
concept PlainRange = std::ranges::contiguous_range<Range> && Plain<Element<Range>>;
template <typename Range>
concept Literal = std::is_array_v<std::remove_reference_t<Range>> && std::is_same_v < Element<Range>,
const char > ;
template <typename Range>
concept Readable = PlainRange<Range> && !Literal<Range>;
template <typename Range>
concept Writable = PlainRange<Range> && std::ranges::borrowed_range<Range> && !std::is_const_v<Element<Range>>;

Status wrong_size(size_t found, size_t expected);

}  // namespace detail

struct Bytes : std::span<const std::byte> {
  Bytes() = default;
  Bytes(const void* start, size_t length) : span(static_cast<const std::byte*>(start), length) {}
  template <detail::Readable Range>
  Bytes(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): it copies a Bytes just as well.
      : Bytes(std::ranges::data(range), std::ranges::size(range) * sizeof(detail::Element<Range>)) {}
  // A string literal, without its terminator.
  template <detail::Literal Text>
  Bytes(Text& text) : Bytes(text, sizeof text - (text[sizeof text - 1] == '\0' ? 1 : 0)) {}

  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size()}; }

  // A copy of the bytes as a T, if they have exactly its size.
  template <Plain T>
  Result<T> as() const {
    if (size() != sizeof(T)) return detail::wrong_size(size(), sizeof(T));
    T value{};
    std::memcpy(&value, data(), sizeof value);
    return value;
  }
};

struct MutableBytes : std::span<std::byte> {
  MutableBytes() = default;
  MutableBytes(void* start, size_t length) : span(static_cast<std::byte*>(start), length) {}
  template <detail::Writable Range>
  MutableBytes(Range&& range)  // NOLINT(bugprone-forwarding-reference-overload): as above.
      : MutableBytes(std::ranges::data(range), std::ranges::size(range) * sizeof(detail::Element<Range>)) {}
};

// The bytes of one object.
template <Plain T>
Bytes bytes_of(const T& object) {
  return {&object, sizeof object};
}

template <Plain T>
MutableBytes bytes_of(T& object) requires(!std::is_const_v<T>) {
  return {&object, sizeof object};
}

}  // namespace sluice
#pragma GCC visibility pop
