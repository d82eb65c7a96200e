// What a container runtime or a batch system does to a process: namespaces, a system call filter and limits.
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include <deque>

#include "ucp/support/system.h"

namespace api_test {

#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kAddressSanitizer = true;
#else
inline constexpr bool kAddressSanitizer = false;
#endif

bool long_run();
// A line of /proc/self/status such as "VmSize", in bytes.
size_t memory_in_use(const std::string& kind);

enum class Scratch : uint8_t { kEmpty, kFull, kReadOnly };

// Always has user, mount and IPC namespaces of its own. Its files are read-only but for /dev/shm and /tmp, of 1 MiB
// each.
struct Container {
  // Why there can be none here, or empty.
  static std::string obstacle();

  // Runs `body` in a new process, and waits for it. Fails the test if anything is left behind afterwards.
  void run(const std::function<void()>& body) const;

  bool own_pids = false;
  Scratch scratch = Scratch::kEmpty;
};

// From now on the call fails with EPERM, in this thread and those that it starts.
void forbid_system_call(unsigned number);

class ScopedLimit : Pinned {
 public:
  ScopedLimit(int resource, rlim_t value);
  ~ScopedLimit() { setrlimit(resource_, &original_); }

 private:
  int resource_;
  rlimit original_{};
};

// Within its scope the process can open only so many more descriptors.
class SpareDescriptors : Pinned {
 public:
  explicit SpareDescriptors(size_t count);

 private:
  ScopedLimit limit_{RLIMIT_NOFILE, open_descriptors() + 64};
  std::deque<Fd> fillers_;
};

}  // namespace api_test
