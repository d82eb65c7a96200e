// What /proc tells about a thread that may be copying into this process.
#include "ucs/sys/host.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <thread>

#include "ucs/async/event.h"
#include "ucs/eventually.h"
#include "ucs/sys/mapping.h"

namespace unit_test {
namespace {

class SleepingThread : public testing::Test {
 protected:
  // Runs `call` on another thread, and returns once that sleeps interruptibly.
  template <typename Call>
  std::thread start(Call call) {
    std::thread thread([this, call] {
      id = gettid();
      call();
    });
    EXPECT_TRUE(eventually([this] {
      std::string number, name, state;
      std::ifstream("/proc/self/task/" + std::to_string(id) + "/stat") >> number >> name >> state;
      return state == "S";
    }));
    return thread;
  }

  std::atomic<pid_t> id = 0;
};

TEST_F(SleepingThread, IsInsideOnlyTheCallThatItMade) {
  const ucs::Event event;
  std::thread sleeper = start([&] { readable(event.fd(), kPatience); });
  EXPECT_TRUE(eventually([&] { return !ucs::thread_may_be_inside(id, SYS_process_vm_writev); }));
  EXPECT_TRUE(ucs::thread_may_be_inside(gettid(), SYS_process_vm_writev)) << "a running thread may be anywhere";
  event.raise();
  sleeper.join();
  EXPECT_TRUE(eventually([&] { return !ucs::thread_may_be_inside(id, SYS_process_vm_writev); }));
}

TEST(EndedThread, IsKnownAsSuchWithoutADescriptor) {
  if (iovec none{}; syscall(SYS_process_vm_readv, getpid(), &none, 1, &none, 1, 0) != 0)
    GTEST_SKIP() << "cross-process copy is refused here";
  const pid_t child = fork();
  if (child == 0) kill(getpid(), SIGKILL);
  siginfo_t fate{};
  ASSERT_EQ(waitid(P_PID, child, &fate, WEXITED | WNOWAIT), 0);
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit none{0, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  const bool dead_inside = ucs::thread_may_be_inside(child, SYS_process_vm_writev);
  const bool living_inside = ucs::thread_may_be_inside(gettid(), SYS_process_vm_writev);
  setrlimit(RLIMIT_NOFILE, &before);
  waitpid(child, nullptr, 0);
  EXPECT_FALSE(dead_inside);
  EXPECT_TRUE(living_inside);
}

TEST_F(SleepingThread, IsStillInsideACopyThatWaitsForAUserspacePager) {
  ucs::Descriptor pager(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK)));
  if (!pager) GTEST_SKIP() << "userfaultfd is not available to this process";
  const ucs::Mapping page(nullptr, ucs::page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
  uffdio_api api{UFFD_API, 0, 0};
  uffdio_register range{{reinterpret_cast<uintptr_t>(page.get()), ucs::page_size()}, UFFDIO_REGISTER_MODE_MISSING, 0};
  ASSERT_EQ(ioctl(pager.get(), UFFDIO_API, &api), 0);
  ASSERT_EQ(ioctl(pager.get(), UFFDIO_REGISTER, &range), 0);

  uint64_t destination = 1;
  std::thread copier = start([&] {
    const iovec from{page.get(), sizeof destination}, to{&destination, sizeof destination};
    syscall(SYS_process_vm_writev, getpid(), &from, 1, &to, 1, 0);
  });
  EXPECT_TRUE(readable(pager.get(), kPatience));
  for (int look = 0; look < 100; ++look) EXPECT_TRUE(ucs::thread_may_be_inside(id, SYS_process_vm_writev));
  pager = {};
  copier.join();
  EXPECT_EQ(destination, 0U) << "the write was still to come";
}

}  // namespace
}  // namespace unit_test
