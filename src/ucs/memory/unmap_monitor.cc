#include "ucs/memory/unmap_monitor.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "ucs/async/service_thread.h"
#include "ucs/sys/mapping.h"
#include "ucs/util/error.h"

namespace ucs {
namespace {

constexpr int kProbeAttempts = 16;

Descriptor open_userfaultfd() {
  // Valgrind runs one thread at a time, and does not switch while one is in munmap.
  const char* preloaded = std::getenv("LD_PRELOAD");
  if (preloaded != nullptr && std::strstr(preloaded, "/vgpreload_") != nullptr) {
    throw Error(UCS_ERR_UNSUPPORTED, "userfaultfd does not work under Valgrind");
  }
  Descriptor events(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY)),
                    "userfaultfd");
  uffdio_api api{.api = UFFD_API,
                 .features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP,
                 .ioctls = 0};
  if (ioctl(events.get(), UFFDIO_API, &api) != 0) throw_errno("userfaultfd's events");
  return events;
}

}  // namespace

UnmapMonitor::UnmapMonitor() : events_(open_userfaultfd()) {
  check_probe();
  const auto run = [](void* self) -> void* {
    static_cast<UnmapMonitor*>(self)->serve();
    return nullptr;
  };
  thread_ = start_quiet_thread(run, this);
  phase_.wait(1);  // A thread may allocate as it starts.
}

UnmapMonitor::~UnmapMonitor() {
  stop_.raise();
  pthread_join(thread_, nullptr);
}

// A kernel that lacks the probe's request gives the same error as one that finds the pages watched.
void UnmapMonitor::check_probe() const {
  const Mapping page(nullptr, page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS);
  const auto begin = reinterpret_cast<uintptr_t>(page.get());
  const AddressRange range{begin, begin + page_size()};
  const bool works = probe(range) == Verdict::kUnwatched && watch(range) && probe(range) == Verdict::kWatched;
  unwatch(range);
  if (!works) throw Error(UCS_ERR_UNSUPPORTED, "this kernel's userfaultfd lacks write protection or UFFDIO_CONTINUE");
}

bool UnmapMonitor::watch(AddressRange pages) const {
  uffdio_register request{.range = {pages.begin, pages.size()}, .mode = UFFDIO_REGISTER_MODE_WP, .ioctls = 0};
  return ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0;
}

void UnmapMonitor::unwatch(AddressRange pages) const {
  // The addresses may have passed to another userfaultfd, and older kernels would let this one end that watch.
  uffdio_range range{pages.begin, pages.size()};
  if (watch(pages)) ioctl(events_.get(), UFFDIO_UNREGISTER, &range);
}

// The request is meant for shared memory. The kernel refuses it for anonymous memory, but only after it has checked
// that no event is unread and that the range is within one watched mapping.
UnmapMonitor::Verdict UnmapMonitor::probe(AddressRange pages) const {
  for (int attempt = 0; attempt < kProbeAttempts; ++attempt) {
    uffdio_continue request{.range = {pages.begin, pages.size()}, .mode = UFFDIO_CONTINUE_MODE_DONTWAKE, .mapped = 0};
    const int error = ioctl(events_.get(), UFFDIO_CONTINUE, &request) == 0 ? 0 : errno;
    if (error != EAGAIN) return error == EINVAL ? Verdict::kWatched : Verdict::kUnwatched;
    sched_yield();
  }
  return Verdict::kUnknown;
}

uint64_t UnmapMonitor::count_changes() const {
  std::atomic_thread_fence(std::memory_order_acquire);  // After what the kernel read for a probe.
  const uint32_t phase = phase_.load();
  if (phase % 2 != 0) phase_.wait(phase);
  return count_.load();
}

std::optional<AddressRange> UnmapMonitor::change(uint64_t number) const {
  const Change& slot = changes_[number % kRemembered];
  const AddressRange range{slot.begin.load(), slot.end.load()};
  // Read last, the count shows whether the slot's next use had begun.
  if (count_.load() - number >= kRemembered) return std::nullopt;
  return range;
}

void UnmapMonitor::serve() {
  pthread_setname_np(pthread_self(), "sluice-memory");
  // Every thread may have to wait for this one, so it must not depend on its creator's processor being free.
  cpu_set_t anywhere;
  std::memset(&anywhere, 0xff, sizeof anywhere);
  sched_setaffinity(0, sizeof anywhere, &anywhere);
  std::array<pollfd, 2> waits{{{events_.get(), POLLIN, 0}, {stop_.fd(), POLLIN, 0}}};
  for (bool open = true; open && waits[1].revents == 0; open = read_events()) {
    ++phase_;
    phase_.notify_all();
    poll(waits.data(), waits.size(), -1);
    ++phase_;
  }
  // Ends every watch, without the lock that closing a Descriptor takes. A thread's exit discards memory too.
  if (waits[1].revents == POLLIN) dup3(stop_.fd(), events_.get(), O_CLOEXEC);
  ++phase_;
  phase_.notify_all();
}

// False if the application has closed the descriptor.
bool UnmapMonitor::read_events() {
  uffd_msg event{};
  if (read(events_.get(), &event, sizeof event) != sizeof event) return errno == EAGAIN || errno == EINTR;
  if (event.event == UFFD_EVENT_REMAP) {
    record(event.arg.remap.from, event.arg.remap.from + event.arg.remap.len);
  } else {
    record(event.arg.remove.start, event.arg.remove.end);
  }
  return true;
}

void UnmapMonitor::record(uintptr_t begin, uintptr_t end) {
  Change& slot = changes_[count_ % kRemembered];
  slot.begin = begin;
  slot.end = end;
  ++count_;
}

}  // namespace ucs
