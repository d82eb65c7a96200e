// Memory that is registered with a device, and a claim on it.
#pragma once

#include <memory>

namespace ucs {

class Registration {
 public:
  // What the device's owner made when it registered the memory.
  void* pinned() const { return pinned_; }
  virtual void release() noexcept = 0;

 protected:
  explicit Registration(void* pinned) : pinned_(pinned) {}
  ~Registration() = default;

 private:
  void* pinned_;
};

struct ReleaseRegistration {
  void operator()(Registration* registration) const noexcept { registration->release(); }
};

// Keeps the memory registered.
using Lease = std::unique_ptr<Registration, ReleaseRegistration>;

}  // namespace ucs
