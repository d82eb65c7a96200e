// Keeps registrations for as long as the kernel promises to tell of any change to the pages behind them.
#pragma once

#include <cstddef>

#include "ucs/memory/registration.h"
#include "ucs/util/list.h"

namespace ucs {

// Registers memory with one or more devices.
class Registrar {
 public:
  // Null, with errno set, if it cannot. The bits of `access` are the registrar's own.
  virtual void* pin(void* address, size_t length, unsigned access) = 0;
  virtual void unpin(void* pinned) noexcept = 0;

 protected:
  ~Registrar() = default;
};

// Belongs to one worker. It outlives its leases. A forked child must leave its parent's alone; the parent's stay good,
// because every kernel on which anything is cached gives the child a copy of a pinned page at once.
class RegistrationCache : Pinned {
 public:
  static constexpr size_t kMostEntries = 4096;

  // Unless it is `enabled`, it keeps nothing and watches nothing.
  explicit RegistrationCache(Registrar& registrar, bool enabled = true);
  ~RegistrationCache();

  // A registration of the pages now behind this range, with at least this access. Null, with errno set, if there is
  // none to be had even after evict().
  Lease acquire(const void* address, size_t length, unsigned access);

  // Unpins whatever is not leased. Tells whether there was any.
  bool evict();

  // Unpins the pages that the application has given up since the last call, which acquire() does too. Without any, it
  // makes no system call.
  void sweep();

 private:
  class Table;

  std::unique_ptr<Table> table_;
};

}  // namespace ucs
