// Remote keys: how a region is described to a peer, and what the peer makes of that.
#pragma once

#include <memory>
#include <vector>

#include "ucp/rma/region.h"

struct ucp_rkey {};

namespace ucp {

std::vector<std::byte> pack_key(const Region& region);

class RemoteKey final : public ucp_rkey {
 public:
  // With `same_host`, maps the owner's allocation if it can. Throws if the key is damaged or foreign.
  RemoteKey(const void* packed, bool same_host);

  static RemoteKey& of(ucp_rkey_h handle) { return *static_cast<RemoteKey*>(handle); }

  uint64_t token() const { return token_; }
  const Extent& extent() const { return extent_; }

  bool mapped() const { return owners_token_ != nullptr; }
  // Where an address of a mapped region is in this process.
  std::byte* local(uint64_t address) const { return reinterpret_cast<std::byte*>(address + displacement_); }

  // Only a mapped key can be known to be stale without asking the owner.
  [[gnu::always_inline]] ucs_status_t check(uint64_t address, uint64_t size, uint64_t rights) const {
    if (mapped() && owners_token_->load(std::memory_order_relaxed) != token_) return UCS_ERR_INVALID_ADDR;
    return extent_.check(address, size, rights);
  }
  // Throws an Error that says what is wrong.
  void require(uint64_t address, uint64_t size, uint64_t rights) const;

 private:
  uint64_t token_;
  Extent extent_;
  const std::atomic<uint64_t>* owners_token_ = nullptr;
  uint64_t displacement_ = 0;
  std::shared_ptr<ucs::Mapping> mapping_;  // A waiting operation keeps a copy of the key.
};

}  // namespace ucp
