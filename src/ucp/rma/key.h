// Remote keys: how a region is described to a peer, and what the peer makes of that.
#pragma once

#include <memory>
#include <vector>

#include "ucp/rma/region.h"

struct ucp_rkey {};

namespace ucp {

// The first call registers the region with the adapters that peers may reach it through.
std::vector<std::byte> pack_key(Region& region);

class RemoteKey final : public ucp_rkey {
 public:
  // With `same_host`, maps the owner's allocation if it can. Throws if the key is damaged or foreign.
  RemoteKey(const void* packed, bool same_host);

  static RemoteKey& of(ucp_rkey_h handle) { return *static_cast<RemoteKey*>(handle); }

  uint64_t token() const { return token_; }
  // Where the owner keeps the token for as long as the region is mapped.
  uint64_t token_address() const { return token_address_; }
  const Extent& extent() const { return extent_; }

  // Whether the owner has opened it to direct lanes, and with what key.
  bool registered() const { return registration_[0] != 0; }
  const uct::MemoryKey& registration() const { return registration_; }

  bool mapped() const { return owners_token_ != nullptr; }
  // Where an address of a mapped region is in this process.
  std::byte* local(uint64_t address) const { return reinterpret_cast<std::byte*>(address + displacement_); }

  // Only a mapped key can be known to be stale without asking the owner.
  [[gnu::always_inline]] ucs_status_t check(uint64_t address, uint64_t size, uint64_t rights) const {
    if (mapped() && !is_current()) return UCS_ERR_INVALID_ADDR;
    return extent_.check(address, size, rights);
  }
  // For a mapped region: check() in fewer steps, and false for a key that is not mapped.
  [[gnu::always_inline]] bool allows_in_place(uint64_t address, uint64_t size, uint64_t rights) const {
    const uint64_t limit = rights == Extent::kRead    ? readable_
                           : rights == Extent::kWrite ? writable_
                                                      : std::min(readable_, writable_);
    const uint64_t offset = address - extent_.base;
    return offset < limit && size <= limit - offset && is_current();
  }
  bool allows_storing_word(uint64_t address) const { return address - extent_.base < word_places_ && is_current(); }
  // Throws an Error that says what is wrong.
  void require(uint64_t address, uint64_t size, uint64_t rights) const;

 private:
  bool is_current() const { return owners_token_->load(std::memory_order_relaxed) == token_; }

  uint64_t token_;
  Extent extent_;
  const std::atomic<uint64_t>* owners_token_ = nullptr;
  uint64_t displacement_ = 0;
  uint64_t readable_ = 0, writable_ = 0;  // The length, if it is mapped with that right.
  uint64_t word_places_ = 0;              // At how many offsets a word fits into what is writable.
  uint64_t token_address_;
  std::shared_ptr<ucs::Mapping> mapping_;  // A waiting operation keeps a copy of the key.
  uct::MemoryKey registration_{};
};

}  // namespace ucp
