// Registered memory: the user's, on several adapters at once, and our own buffers.
#pragma once

#include <optional>

#include "ucs/sys/mapping.h"
#include "uct/ib/verbs/device.h"
#include "uct/lane.h"

namespace uct::ib {

// A MemoryKey is a mask of device slots, and then the remote key for each bit that is set.
std::optional<uint32_t> remote_key(const MemoryKey& key, unsigned slot);

class Pinning {
 public:
  // Null, with errno set, if any of the adapters refuses.
  static std::unique_ptr<Pinning> make(std::vector<std::shared_ptr<Device>> devices, ucs::Bytes memory,
                                       unsigned access);

  const MemoryKey& key() const { return key_; }
  std::optional<uint32_t> local_key(const Device& device) const;

 private:
  std::vector<std::shared_ptr<Device>> devices_;
  std::vector<Owned<ibv_mr>> regions_;
  MemoryKey key_{};
};

// Zeroed pages that a forked child does not get.
class PinnedBuffer {
 public:
  PinnedBuffer(const Device& device, size_t size, unsigned access = IBV_ACCESS_LOCAL_WRITE);

  std::byte* data() const { return pages_.get(); }
  uint32_t local_key() const { return region_->lkey; }
  uint32_t remote_key() const { return region_->rkey; }

 private:
  ucs::Mapping pages_;
  Owned<ibv_mr> region_;
};

}  // namespace uct::ib
