#include "uct/ib/verbs/pinning.h"

#include <algorithm>
#include <bit>

namespace uct::ib {

std::optional<uint32_t> remote_key(const MemoryKey& key, unsigned slot) {
  if (slot >= Device::kSlots || (key[0] >> slot & 1) == 0) return std::nullopt;
  const size_t word = 1 + std::popcount(key[0] & ((1U << slot) - 1));
  return word < key.size() ? std::optional(key[word]) : std::nullopt;
}

std::unique_ptr<Pinning> Pinning::make(std::vector<std::shared_ptr<Device>> devices, ucs::Bytes memory,
                                       unsigned access) {
  std::ranges::sort(devices, {}, &Device::slot);
  devices.erase(std::unique(devices.begin(), devices.end()), devices.end());
  auto pinning = std::make_unique<Pinning>();
  pinning->devices_ = std::move(devices);
  for (const auto& device : pinning->devices_) {
    Owned<ibv_mr> region(ibv_reg_mr(device->domain(), const_cast<std::byte*>(memory.data()), memory.size(), access));
    if (!region) {
      const int error = errno;
      pinning.reset();
      errno = error;
      return nullptr;
    }
    if (const size_t word = 1 + pinning->regions_.size();
        device->slot() < Device::kSlots && word < pinning->key_.size()) {
      pinning->key_[0] |= 1U << device->slot();
      pinning->key_[word] = region->rkey;
    }
    pinning->regions_.push_back(std::move(region));
  }
  return pinning;
}

std::optional<uint32_t> Pinning::local_key(const Device& device) const {
  for (size_t i = 0; i < devices_.size(); ++i) {
    if (devices_[i].get() == &device) return regions_[i]->lkey;
  }
  return std::nullopt;
}

PinnedBuffer::PinnedBuffer(const Device& device, size_t size, unsigned access)
    : pages_(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS) {
  madvise(data(), size, MADV_DONTFORK);
  region_.reset(ibv_reg_mr(device.domain(), data(), size, access));
  if (!region_) {
    const int error = errno;
    throw_verbs_error(error, "cannot register buffers with " + device.name(), size);
  }
}

}  // namespace uct::ib
