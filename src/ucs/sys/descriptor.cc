#include "ucs/sys/descriptor.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <vector>

#include "ucs/util/error.h"

namespace ucs {

struct DescriptorRegistry {
  std::mutex mutex;
  std::vector<bool> owned;
  unsigned generation = 0;
};

namespace {

std::atomic<DescriptorRegistry*> adopted_registry = nullptr;

DescriptorRegistry& own_registry();

void disown_in_child() {
  DescriptorRegistry& all = own_registry();
  for (size_t fd = 0; fd < all.owned.size(); ++fd) {
    if (all.owned[fd]) close(static_cast<int>(fd));
  }
  all.owned.clear();
  ++all.generation;
  all.mutex.unlock();
}

// Never destroyed: service threads may outlive static destructors.
DescriptorRegistry& own_registry() {
  static DescriptorRegistry* const instance = [] {
    auto* made = new DescriptorRegistry;
    pthread_atfork([] { own_registry().mutex.lock(); }, [] { own_registry().mutex.unlock(); }, disown_in_child);
    return made;
  }();
  return *instance;
}

}  // namespace

DescriptorRegistry& descriptor_registry() {
  DescriptorRegistry* adopted = adopted_registry.load(std::memory_order_acquire);
  return adopted != nullptr ? *adopted : own_registry();
}

void adopt_descriptor_registry(DescriptorRegistry& registry) { adopted_registry = &registry; }

unsigned fork_generation() { return descriptor_registry().generation; }

Descriptor::Descriptor(int fd) : fd_(fd) {
  if (fd < 0) return;
  try {
    DescriptorRegistry& all = descriptor_registry();
    const std::lock_guard lock(all.mutex);
    if (all.owned.size() <= static_cast<size_t>(fd)) all.owned.resize(2 * static_cast<size_t>(fd) + 1);
    all.owned[fd] = true;
  } catch (...) {
    close(fd);
    throw;
  }
}

Descriptor::Descriptor(int fd, std::string_view what) : Descriptor(fd) {
  if (fd < 0) throw_errno(what);
}

Descriptor::~Descriptor() {
  if (fd_ < 0) return;
  DescriptorRegistry& all = descriptor_registry();
  const std::lock_guard lock(all.mutex);
  if (static_cast<size_t>(fd_) >= all.owned.size() || !all.owned[fd_]) return;  // A fork closed it.
  all.owned[fd_] = false;
  close(fd_);
}

}  // namespace ucs
