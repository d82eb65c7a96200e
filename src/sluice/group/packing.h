// Numbers and texts as bytes, for members' cards and the coordinator's calls.
#pragma once

#include <sluice/bytes.hpp>

#include "sluice/core/failure.h"

namespace sluice::detail {

inline void pack_field(std::string& to, uint64_t number) { to += Bytes(bytes_of(number)).text(); }

inline void pack_field(std::string& to, std::string_view text) {
  pack_field(to, text.size());
  to += text;
}

template <typename... Fields>
std::string pack(const Fields&... fields) {
  std::string packed;
  (pack_field(packed, fields), ...);
  return packed;
}

// Throws if the bytes run out. Texts point into them.
class Unpacker {
 public:
  explicit Unpacker(Bytes packed) : rest_(packed.text()) {}

  uint64_t number() { return Bytes(take(sizeof(uint64_t))).as<uint64_t>().value(); }
  std::string_view text() { return take(number()); }
  bool done() const { return rest_.empty(); }

 private:
  std::string_view take(size_t size) {
    if (size > rest_.size()) fail(UCS_ERR_INVALID_PARAM, "a message of the group is cut short");
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  std::string_view rest_;
};

}  // namespace sluice::detail
