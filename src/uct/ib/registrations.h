// The user's memory, registered with a worker's adapters for transfers and cached. For the worker's thread alone.
#pragma once

#include "ucs/memory/registration_cache.h"
#include "uct/ib/verbs/pinning.h"

namespace uct::ib {

class Registrations final : ucs::Registrar {
 public:
  // The device of each rail.
  Registrations(std::vector<std::shared_ptr<Device>> devices, bool cached)
      : devices_(std::move(devices)), cache_(*this, cached) {}

  // `rails` has a bit for each that needs it. Null if it cannot be had.
  ucs::Lease acquire(ucs::Bytes memory, unsigned access, unsigned rails) {
    return cache_.acquire(memory.data(), memory.size(), access | rails << kRailShift);
  }
  static const Pinning& pinning_of(const ucs::Lease& lease) { return *static_cast<const Pinning*>(lease->pinned()); }
  void sweep() { cache_.sweep(); }

 private:
  static constexpr unsigned kRailShift = 8;

  void* pin(void* address, size_t length, unsigned access) override {
    std::vector<std::shared_ptr<Device>> devices;
    for (size_t rail = 0; rail < devices_.size(); ++rail) {
      if ((access >> (kRailShift + rail) & 1) != 0) devices.push_back(devices_[rail]);
    }
    return Pinning::make(std::move(devices), ucs::bytes_at(address, length), access % (1U << kRailShift)).release();
  }
  void unpin(void* pinned) noexcept override { delete static_cast<Pinning*>(pinned); }

  std::vector<std::shared_ptr<Device>> devices_;
  ucs::RegistrationCache cache_;
};

}  // namespace uct::ib
