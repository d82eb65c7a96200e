#include "test/sim/kernel.h"

#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <cstring>

#include "ucs/thread/idle_policy.h"

// NOLINTNEXTLINE(readability-identifier-naming): the sanitizers' own name.
extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(void (*)());

namespace sim {

Kernel kernel;

namespace {

struct File {
  bool open = false;
  int watcher = -1;
  Time due = Time::max();  // Of a timer.
};

constexpr int kFirstFile = 256;
std::array<File, 128> files;
size_t files_used = 0;

File& file(int fd) { return files.at(fd - kFirstFile); }

int open_file() {
  const auto free = std::ranges::find(files, false, &File::open);
  require(free != files.end(), "descriptors pile up");
  *free = {.open = true};
  files_used = std::max<size_t>(files_used, free - files.begin() + 1);
  return kFirstFile + static_cast<int>(free - files.begin());
}

int expired_timers(int epoll, std::span<epoll_event> room) {
  size_t count = 0;
  for (size_t index = 0; index < files_used && count < room.size(); ++index) {
    if (files[index].watcher == epoll && files[index].due <= kernel.now) room[count++].data.u64 = kFirstFile + index;
  }
  return static_cast<int>(count);
}

void name_the_seed() {
  std::array<char, 96> line{};
  const auto size = fmt::format_to_n(line.data(), line.size(),
                                     "seed {0} failed; replay it with: simulate --replay {0}\n", kernel.seed)
                        .size;
  std::fflush(stdout);
  std::fwrite(line.data(), 1, size, stderr);
}

void* allocate(size_t size, size_t alignment) {
  if (kernel.starved != nullptr && one_in(kernel.refusal_odds)) {
    *kernel.starved = true;
    trace("an allocation of {} bytes fails", size);
    return nullptr;
  }
  ++kernel.live_blocks;
  return alignment == 0 ? std::malloc(size) : memalign(alignment, size);
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

// Spoilt first, so that a later use goes wrong even without a sanitizer.
void release(void* block) {
  if (block == nullptr) return;
  --kernel.live_blocks;
  explicit_bzero(block, std::min<size_t>(malloc_usable_size(block), 1024));
  std::free(block);
}

}  // namespace

void reboot(uint64_t seed) {
  kernel.seed = seed;
  kernel.random.seed(seed);
  kernel.now = Time(std::chrono::hours(1));
  kernel.refusal_odds = 0;
  // The thread remembers how patient it is when idle, and this brings that to its floor.
  for (int turn = 0; turn < 6; ++turn) ucs::IdlePolicy::yield();
  ucs::IdlePolicy::should_yield(true);
}

size_t open_descriptors() { return std::ranges::count(files, true, &File::open); }

bool has_expired_timer(int epoll) {
  std::array<epoll_event, 1> room{};
  return expired_timers(epoll, room) != 0;
}

void write_trace(fmt::string_view format, fmt::format_args args) {
  const Running ours;
  const std::chrono::duration<double> time = kernel.now - Time(std::chrono::hours(1));
  fmt::print(stderr, "{:7.3f} {}\n", time.count(), fmt::vformat(format, args));
}

void write_violation(fmt::string_view format, fmt::format_args args) {
  write_trace(format, args);
  name_the_seed();
  _exit(1);
}

void report_crashes() {
  const bool sanitized = __sanitizer_set_death_callback != nullptr;
  if (sanitized) __sanitizer_set_death_callback(name_the_seed);
  for (const int signal : {SIGABRT, SIGALRM, SIGBUS, SIGILL, SIGSEGV}) {
    if (sanitized && signal == SIGSEGV) continue;
    std::signal(signal, [](int caught) {
      psignal(caught, "simulate");
      name_the_seed();
      _exit(1);
    });
  }
  // The registry of descriptors grows for good, which must not look like a leak.
  const ucs::Descriptor highest(kFirstFile + static_cast<int>(files.size()) - 1);
}

// NOLINTBEGIN(readability-identifier-naming): the linker's --wrap fixes these names.
extern "C" {

long __wrap__ZNSt6chrono3_V212steady_clock3nowEv() { return kernel.now.time_since_epoch().count(); }

int __wrap_nanosleep(const timespec* /*wanted*/, timespec* /*left*/) {
  const Running ours;
  kernel.on_sleep();
  return 0;
}

int __wrap_getentropy(void* to, size_t size) {
  const uint64_t word = kernel.random();
  std::memcpy(to, &word, std::min(size, sizeof word));
  return 0;
}

int __wrap_epoll_create1(int /*flags*/) { return open_file(); }
int __wrap_eventfd(unsigned /*count*/, int /*flags*/) { return open_file(); }
int __wrap_timerfd_create(int /*clock*/, int /*flags*/) { return open_file(); }

// So the context goes without its monitor.
int __wrap_socket(int /*domain*/, int /*type*/, int /*protocol*/) {
  errno = EAFNOSUPPORT;
  return -1;
}

int __wrap_close(int fd) {
  file(fd) = {};
  return 0;
}

int __wrap_epoll_ctl(int epoll, int operation, int fd, epoll_event* /*event*/) {
  file(fd).watcher = operation == EPOLL_CTL_DEL ? -1 : epoll;
  return 0;
}

int __wrap_epoll_wait(int epoll, epoll_event* room, int size, int /*timeout*/) {
  return expired_timers(epoll, {room, static_cast<size_t>(size)});
}

int __wrap_timerfd_settime(int fd, int /*flags*/, const itimerspec* when, itimerspec* /*before*/) {
  file(fd).due =
      kernel.now + std::chrono::seconds(when->it_value.tv_sec) + std::chrono::nanoseconds(when->it_value.tv_nsec);
  return 0;
}

ssize_t __wrap_read(int fd, void* /*to*/, size_t size) {
  if (file(fd).due > kernel.now) return -1;
  file(fd).due = Time::max();
  return static_cast<ssize_t>(size);
}

// The service thread is never started. All that a worker needs of it is to hear of timers, which Process::progress
// does.
int __wrap_pthread_create(pthread_t* /*thread*/, const pthread_attr_t* /*how*/, void* (* /*run*/)(void*),
                          void* /*with*/) {
  return 0;
}
int __wrap_pthread_join(pthread_t /*thread*/, void** /*result*/) { return 0; }
int __wrap_pthread_sigmask(int /*how*/, const sigset_t* /*mask*/, sigset_t* /*before*/) { return 0; }
int __wrap_eventfd_write(int /*fd*/, eventfd_t /*count*/) { return 0; }

// Every yield seems to have run another thread.
int __wrap_sched_yield() { return 0; }
int __wrap_getrusage(int /*who*/, rusage* usage) {
  static long switches = 0;
  usage->ru_nivcsw = ++switches;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace sim

// A sanitizer brings its own version of each form, so none may be left to fall back on another.
void* operator new(size_t size) { return sim::or_throw(sim::allocate(size, 0)); }
void* operator new[](size_t size) { return operator new(size); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return sim::allocate(size, 0); }
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept { return sim::allocate(size, 0); }
void* operator new(size_t size, std::align_val_t alignment) {
  return sim::or_throw(sim::allocate(size, static_cast<size_t>(alignment)));
}
void* operator new[](size_t size, std::align_val_t alignment) { return operator new(size, alignment); }
void operator delete(void* block) noexcept { sim::release(block); }
void operator delete[](void* block) noexcept { sim::release(block); }
void operator delete(void* block, size_t /*size*/) noexcept { sim::release(block); }
void operator delete[](void* block, size_t /*size*/) noexcept { sim::release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { sim::release(block); }
void operator delete[](void* block, std::align_val_t /*alignment*/) noexcept { sim::release(block); }
void operator delete(void* block, size_t /*size*/, std::align_val_t /*alignment*/) noexcept { sim::release(block); }
void operator delete[](void* block, size_t /*size*/, std::align_val_t /*alignment*/) noexcept { sim::release(block); }
