// Patterned message contents, and the three ways to describe them to the library: contiguous, iov and generic.
#pragma once

#include <gtest/gtest.h>
#include <ucp/api/ucp.h>

#include <span>
#include <utility>
#include <vector>

#include "system.h"

namespace api_test {

using Bytes = std::vector<uint8_t>;
using View = std::span<const uint8_t>;

// Contents depend on seed and position, so shifted, repeated or swapped pieces show.
void fill_pattern(std::span<uint8_t> bytes, uint64_t seed);
Bytes pattern(size_t size, uint64_t seed = 0);
// Names the first difference without printing either side.
testing::AssertionResult same(View actual, View expected);
inline View view(const void* data, size_t size) { return {static_cast<const uint8_t*>(data), size}; }
inline Bytes copy_of(View bytes) { return {bytes.begin(), bytes.end()}; }
// 0, then each power of two up to `limit` with its neighbours.
std::vector<size_t> sizes_up_to(size_t limit);

// The buffer, count and datatype arguments of an operation. It owns nothing.
struct Data {
  Data() = default;
  Data(const void* start, size_t items, ucp_datatype_t datatype = ucp_dt_make_contig(1))
      : buffer(const_cast<void*>(start)), count(items), type(datatype) {}
  Data(const Bytes& bytes) : Data(bytes.data(), bytes.size()) {}
  Data(const uint64_t& word) : Data(&word, sizeof(word)) {}
  Data(Bytes&&) = delete;
  Data(uint64_t&&) = delete;

  void* buffer = nullptr;
  size_t count = 0;
  ucp_datatype_t type = ucp_dt_make_contig(1);
};

enum class Layout : uint8_t { kContiguous, kIov, kGeneric };
constexpr Layout kLayouts[] = {Layout::kContiguous, Layout::kIov, Layout::kGeneric};

// Bytes offered in one layout. The generic one records what the library does with it.
class Buffer : Pinned {
 public:
  using Pieces = std::vector<std::pair<size_t, size_t>>;  // offset and length

  Buffer(Layout layout, Bytes initial);
  ~Buffer();
  operator Data() const { return data_; }
  // The bytes in message order.
  Bytes contents() const;

  size_t element = 1;            // pack returns a multiple of this
  size_t pack_limit = SIZE_MAX;  // and at most this
  ucs_status_t unpack_status = UCS_OK;
  bool destroy_type_in_finish = false;

  int starts = 0;
  int finishes = 0;
  Pieces packed;
  Pieces unpacked;

 private:
  void scatter();
  void create_generic_type();
  void destroy_generic_type();
  void* start(const void* buffer, size_t count);
  size_t pack(size_t offset, void* destination, size_t room);
  ucs_status_t unpack(size_t offset, const void* source, size_t length);
  void finish();

  Layout layout_;
  Bytes bytes_;
  std::vector<ucp_dt_iov_t> iov_;
  Data data_;
  bool owns_type_ = false;
};

}  // namespace api_test
