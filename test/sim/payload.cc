#include "test/sim/payload.h"

#include <cstring>

#include "ucp/dt/buffer.h"

namespace sim {
namespace {

constexpr std::byte kReclaimed{0xee};
constexpr size_t kPeriod = 4093;  // A prime, so that no record size hides a piece that is lost or repeated.

// Gives `visit` the pattern's bytes and their place, a stretch at a time, until it returns false.
template <typename Visit>
bool walk(const Pattern& pattern, size_t size, Visit visit) {
  static const auto kNoise = [] {
    std::array<std::byte, kPeriod> noise{};
    std::ranges::generate(noise,
                          [random = std::mt19937()]() mutable { return static_cast<std::byte>(random() % 0xee); });
    return noise;
  }();
  size_t start = (pattern.number * 613 + pattern.offset) % kPeriod;
  for (size_t done = 0; done < size; done += kPeriod - std::exchange(start, 0)) {
    if (!visit(ucs::Bytes(kNoise).subspan(start, std::min(size - done, kPeriod - start)), done)) return false;
  }
  return true;
}

}  // namespace

void Pattern::fill(std::span<std::byte> bytes) const {
  walk(*this, bytes.size(), [&](ucs::Bytes stretch, size_t at) {
    ucs::copy(&bytes[at], stretch);
    return true;
  });
}

bool Pattern::matches(ucs::Bytes bytes) const {
  return walk(*this, bytes.size(), [&](ucs::Bytes stretch, size_t at) {
    return std::memcmp(&bytes[at], stretch.data(), stretch.size()) == 0;
  });
}

Payload::~Payload() {
  require(!started_, "a generic datatype was never finished");
  if (!reclaimed_ || bytes_.empty()) return;
  require(bytes_[0] == kReclaimed && std::memcmp(bytes_.data(), bytes_.data() + 1, bytes_.size() - 1) == 0,
          "a buffer was written after its request had completed");
}

void Payload::allocate(size_t size, Layout layout) {
  bytes_.resize(size);
  layout_ = layout;
  size_t start = 0;
  for (ucp_dt_iov_t& entry : entries_) {
    entry = {bytes_.data() + start, &entry == &entries_.back() ? size - start : below(size - start + 1)};
    start += entry.length;
  }
}

void* Payload::data() {
  if (layout_ == Layout::kGeneric) return this;
  return layout_ == Layout::kIov ? static_cast<void*>(entries_.data()) : bytes_.data();
}

ucp_datatype_t Payload::datatype() const {
  if (layout_ == Layout::kGeneric) return generic_type();
  return layout_ == Layout::kIov ? ucp_dt_make_iov() : ucp_dt_make_contig(1);
}

void Payload::reclaim() {
  require(!started_, "a request completed before its generic datatype was finished");
  reclaimed_ = true;
  if (bytes_.empty()) return;
  std::memset(bytes_.data(), static_cast<int>(kReclaimed), bytes_.size());
  entries_ = {};
  Network::current().returned.emplace_back(bytes_);
}

ucp_datatype_t Payload::generic_type() {
  static constexpr auto kOf = [](void* state) -> Payload& {
    auto& payload = *static_cast<Payload*>(state);
    require(payload.started_ && !payload.reclaimed_, "a generic datatype was used after its end");
    return payload;
  };
  static constexpr auto kStart = [](void* /*context*/, auto* data, size_t /*count*/) -> void* {
    auto* payload = static_cast<Payload*>(const_cast<void*>(data));
    require(!std::exchange(payload->started_, true), "a generic datatype was started twice");
    return payload;
  };
  static ucp::GenericType type{{.start_pack = kStart,
                                .start_unpack = kStart,
                                .packed_size = [](void* state) { return kOf(state).bytes_.size(); },
                                .pack =
                                    [](void* state, size_t offset, void* to, size_t most) {
                                      const size_t size = one_in(2) ? most : between(1, most);
                                      ucs::copy(to, kOf(state).bytes().subspan(offset, size));
                                      return size;
                                    },
                                .unpack =
                                    [](void* state, size_t offset, const void* from, size_t size) {
                                      require(offset + size <= kOf(state).bytes_.size(),
                                              "a generic datatype was given too much");
                                      ucs::copy(&kOf(state).bytes_[offset], ucs::bytes_at(from, size));
                                      return UCS_OK;
                                    },
                                .finish = [](void* state) { kOf(state).started_ = false; }},
                               nullptr};
  return reinterpret_cast<uintptr_t>(&type) | UCP_DATATYPE_GENERIC;
}

}  // namespace sim
