#include "sandbox.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace api_test {
namespace {

constexpr std::array kScratchDirectories{"/dev/shm", "/tmp"};

// Tells whether `body` returned true in a process of its own.
bool in_new_process(const std::function<bool()>& body) {
  checked(fflush(nullptr), "fflush");
  const pid_t child = checked(fork(), "fork");
  if (child == 0) {
    bool passed = false;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    report_exceptions([&] { passed = body(); });
    _exit(fflush(nullptr) == 0 && passed ? 0 : 1);
  }
  int status = 0;
  checked(waitpid(child, &status, 0), "waitpid");
  return status == 0;
}

void enter_namespaces(bool own_pids) {
  const std::string user = std::to_string(geteuid()), group = std::to_string(getegid());
  checked(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC | (own_pids ? CLONE_NEWPID : 0)), "unshare");
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << "0 " + user + " 1";
  std::ofstream("/proc/self/gid_map") << "0 " + group + " 1";
}

void mount_files(const Container& container) {
  mount_attr read_only{.attr_set = MOUNT_ATTR_RDONLY, .attr_clr = 0, .propagation = MS_PRIVATE, .userns_fd = 0};
  checked(mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof read_only), "mount_setattr");
  if (container.own_pids) checked(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr), "mount");
  for (const char* directory : kScratchDirectories) {
    checked(mount("scratch", directory, "tmpfs", container.scratch == Scratch::kReadOnly ? MS_RDONLY : 0, "size=1m"),
            "mount");
    // A file with no name, which lasts as long as this process.
    if (container.scratch == Scratch::kFull)
      checked(fallocate(open(directory, O_TMPFILE | O_RDWR, 0600), 0, 0, kMiB), "fallocate");
  }
}

bool inside(const Container& container, const std::function<bool()>& body) {
  return in_new_process([&] {
    enter_namespaces(container.own_pids);
    // Only a child is in the new PID namespace.
    return in_new_process([&] {
      mount_files(container);
      return body();
    });
  });
}

void expect_nothing_left() {
  for (const char* directory : kScratchDirectories) EXPECT_TRUE(std::filesystem::is_empty(directory)) << directory;
  for (const char* table : {"/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg"}) {
    std::ifstream rows(table);
    std::string row;
    std::getline(rows, row);
    EXPECT_FALSE(std::getline(rows, row)) << table << " has " << row;
  }
}

}  // namespace

bool long_run() {
  const char* wish = std::getenv("SLUICE_TEST_LONG");
  return wish != nullptr && std::string_view(wish) == "1";
}

size_t memory_in_use(const std::string& kind) {
  malloc_trim(0);  // Or what earlier tests freed would hide any growth.
  std::ifstream status("/proc/self/status");
  size_t kib = 0;
  for (std::string word; status >> word;) {
    if (word == kind + ":" && status >> kib) return kib * kKiB;
  }
  throw std::runtime_error("/proc/self/status has no " + kind);
}

std::string Container::obstacle() {
  static const bool possible = in_new_process([] {
    // A refusal is no failure, so it is not to be shown as one.
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    return inside({.own_pids = true}, [] { return true; });
  });
  return possible ? "" : "user, mount and PID namespaces are refused here, as they are under ThreadSanitizer";
}

void Container::run(const std::function<void()>& body) const {
  EXPECT_TRUE(inside(*this, [&] {
    body();
    expect_nothing_left();
    return !testing::Test::HasFailure();
  })) << "the process in the container failed";
}

void forbid_system_call(unsigned number) {
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(rules), rules};
  checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
  checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "prctl");
}

ScopedLimit::ScopedLimit(int resource, rlim_t value) : resource_(resource) {
  checked(getrlimit(resource, &original_), "getrlimit");
  const rlimit lowered{value, original_.rlim_max};
  checked(setrlimit(resource, &lowered), "setrlimit");
}

SpareDescriptors::SpareDescriptors(size_t count) {
  for (int fd = 0; (fd = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;) fillers_.emplace_back(fd);
  while (count-- > 0) fillers_.pop_back();
}

}  // namespace api_test

#ifdef __SANITIZE_ADDRESS__
// UndefinedBehaviorSanitizer makes a pipe whenever it meets a new type, and ends the process if it cannot.
extern "C" int pipe(int* ends) noexcept {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit lifted{limit.rlim_max, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &lifted);
  const int result = pipe2(ends, 0);
  setrlimit(RLIMIT_NOFILE, &limit);
  return result;
}
#endif
