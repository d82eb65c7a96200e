#include "ucs/sys/descriptor.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <vector>

#include "ucs/util/error.h"

namespace ucs {
namespace {

struct Registry {
  std::mutex mutex;
  std::vector<bool> owned;
  unsigned generation = 0;
};

Registry& registry();

void disown_in_child() {
  Registry& all = registry();
  for (size_t fd = 0; fd < all.owned.size(); ++fd) {
    if (all.owned[fd]) close(static_cast<int>(fd));
  }
  all.owned.clear();
  ++all.generation;
  all.mutex.unlock();
}

// Never destroyed: service threads may outlive static destructors.
Registry& registry() {
  static Registry* const instance = [] {
    auto* made = new Registry;
    pthread_atfork([] { registry().mutex.lock(); }, [] { registry().mutex.unlock(); }, disown_in_child);
    return made;
  }();
  return *instance;
}

}  // namespace

unsigned fork_generation() { return registry().generation; }

Descriptor::Descriptor(int fd) : fd_(fd) {
  if (fd < 0) return;
  try {
    Registry& all = registry();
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
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  if (static_cast<size_t>(fd_) >= all.owned.size() || !all.owned[fd_]) return;  // A fork closed it.
  all.owned[fd_] = false;
  close(fd_);
}

}  // namespace ucs
