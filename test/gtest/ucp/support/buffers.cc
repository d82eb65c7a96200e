// Patterns and datatypes.
#include "buffers.h"

#include <algorithm>
#include <cstring>

#include "worker.h"

namespace api_test {

void fill_pattern(std::span<uint8_t> bytes, uint64_t seed) {
  uint8_t* const data = bytes.data();
  const size_t size = bytes.size();
  uint64_t word = (seed + 1) * 0x9e3779b97f4a7c15;
  size_t offset = 0;
  for (; offset + sizeof(word) <= size; offset += sizeof(word)) {
    memcpy(data + offset, &word, sizeof(word));
    word = (word ^ (word >> 29)) * 0xbf58476d1ce4e5b9 + offset;
  }
  if (offset < size) memcpy(data + offset, &word, size - offset);
}

Bytes pattern(size_t size, uint64_t seed) {
  Bytes bytes(size);
  fill_pattern(bytes, seed);
  return bytes;
}

testing::AssertionResult same(View actual, View expected) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " bytes instead of " << expected.size();
  }
  if (actual.empty() || memcmp(actual.data(), expected.data(), actual.size()) == 0) return testing::AssertionSuccess();
  const auto first = std::mismatch(actual.begin(), actual.end(), expected.begin()).first;
  return testing::AssertionFailure() << "byte " << first - actual.begin() << " of " << actual.size() << " differs";
}

std::vector<size_t> sizes_up_to(size_t limit) {
  std::vector<size_t> sizes{0, 1, 2};
  for (size_t power = 4; power <= limit; power *= 2) sizes.insert(sizes.end(), {power - 1, power, power + 1});
  return sizes;
}

Buffer::Buffer(Layout layout, Bytes initial) : layout_(layout), bytes_(std::move(initial)), data_(bytes_) {
  if (layout == Layout::kIov) scatter();
  if (layout == Layout::kGeneric) create_generic_type();
}

Buffer::~Buffer() { destroy_generic_type(); }

// Uneven entries, some empty, that lie in memory in reverse order.
void Buffer::scatter() {
  const size_t size = bytes_.size();
  Bytes scattered(size);
  size_t done = 0;
  for (const size_t cut : {size_t{0}, size / 7, size / 7, std::min(size, size / 7 + 1), size - size / 3, size, size}) {
    uint8_t* const place = scattered.data() + (size - cut);
    std::copy_n(bytes_.data() + done, cut - done, place);
    iov_.push_back({place, cut - done});
    done = cut;
  }
  bytes_.swap(scattered);
  data_ = {iov_.data(), iov_.size(), ucp_dt_make_iov()};
}

Bytes Buffer::contents() const {
  if (layout_ != Layout::kIov) return bytes_;
  Bytes gathered;
  for (const ucp_dt_iov_t& entry : iov_) {
    const View piece = view(entry.buffer, entry.length);
    gathered.insert(gathered.end(), piece.begin(), piece.end());
  }
  return gathered;
}

void Buffer::create_generic_type() {
  static constexpr auto kSelf = [](void* state) { return static_cast<Buffer*>(state); };
  ucp_generic_dt_ops_t ops{};
  ops.start_pack = [](void* self, const void* buffer, size_t count) { return kSelf(self)->start(buffer, count); };
  ops.start_unpack = [](void* self, void* buffer, size_t count) { return kSelf(self)->start(buffer, count); };
  ops.packed_size = [](void* self) { return kSelf(self)->bytes_.size(); };
  ops.pack = [](void* self, size_t offset, void* to, size_t room) { return kSelf(self)->pack(offset, to, room); };
  ops.unpack = [](void* self, size_t offset, const void* from, size_t length) {
    return kSelf(self)->unpack(offset, from, length);
  };
  ops.finish = [](void* self) { kSelf(self)->finish(); };
  // The buffer argument is not the data, so a library that copies from it directly is caught.
  data_ = {this, 1};
  require(ucp_dt_create_generic(&ops, this, &data_.type), "ucp_dt_create_generic");
  owns_type_ = true;
  explicit_bzero(&ops, sizeof(ops));  // The library must have made a copy.
}

void Buffer::destroy_generic_type() {
  if (std::exchange(owns_type_, false)) ucp_dt_destroy(data_.type);
}

void* Buffer::start(const void* buffer, size_t count) {
  EXPECT_EQ(buffer, data_.buffer);
  EXPECT_EQ(count, data_.count);
  ++starts;
  return this;
}

size_t Buffer::pack(size_t offset, void* destination, size_t room) {
  EXPECT_GT(starts, finishes) << "pack after finish";
  EXPECT_EQ(offset % element, 0U) << "pack did not continue from where it stopped";
  const size_t length = std::min({room, pack_limit, bytes_.size() - offset}) / element * element;
  std::copy_n(bytes_.data() + offset, length, static_cast<uint8_t*>(destination));
  if (length > 0) packed.emplace_back(offset, length);
  return length;
}

ucs_status_t Buffer::unpack(size_t offset, const void* source, size_t length) {
  EXPECT_GT(starts, finishes) << "unpack after finish";
  if (offset + length > bytes_.size()) {
    ADD_FAILURE() << "unpack past the end of the buffer";
    return UCS_ERR_MESSAGE_TRUNCATED;
  }
  std::copy_n(static_cast<const uint8_t*>(source), length, bytes_.data() + offset);
  if (length > 0) unpacked.emplace_back(offset, length);
  return unpack_status;
}

void Buffer::finish() {
  EXPECT_LE(++finishes, starts) << "finish without start";
  if (destroy_type_in_finish) destroy_generic_type();
}

}  // namespace api_test
