// Shared memory's read(), with the owner of the source in a process of its own.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "uct/node.h"
#include "uct/shm/transport.h"

namespace unit_test {
namespace {

// Shared by the two processes.
struct Orders {
  std::atomic<bool> reader_listens, away, refuse_writes, withdraw;
  std::atomic<int> signal_before_write;
  std::atomic<unsigned> rounds, writes;
};

Orders* helpers_orders = nullptr;

// For the calling thread.
bool forbid(unsigned system_call) {
  std::array<sock_filter, 4> code{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                   {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, system_call},
                                   {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
                                   {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog program{code.size(), code.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) == 0;
}

class JointCopy : public testing::Test {
 protected:
  static constexpr size_t kSize = (size_t{4} << 20) + 77;

  // The fork comes before this process has threads.
  void SetUp() override {
    const uct::WorkerId id = random_id();
    helper_ = fork();
    ASSERT_GE(helper_, 0);
    if (helper_ == 0) serve(id);
    prctl(PR_SET_PTRACER, helper_, 0, 0, 0);  // Yama lets a child write here only if asked.
    node.emplace(uct::shm::component(), NodeOptions{.id = id});
    orders.reader_listens = true;
    ASSERT_TRUE(eventually([&] {
      node->step();
      return !node->adopted.empty();
    }));
    await_rounds();
  }

  void TearDown() override {
    if (helper_ <= 0) return;
    signal(SIGKILL);
    waitpid(helper_, nullptr, 0);
  }

  void signal(int number) const { kill(helper_, number); }
  void await_stop() const { ASSERT_EQ(waitpid(helper_, nullptr, WUNTRACED), helper_); }
  void await_rounds() const {
    const unsigned before = orders.rounds;
    ASSERT_TRUE(eventually([&] { return orders.rounds > before + 2; }));
  }

  // A success must have brought exactly the bytes asked for.
  ucs_status_t read(size_t size = kSize) {
    std::memset(copy_.data(), 0, kSize);
    const ucs_status_t status = end().lane->read({copy_.data(), size}, reinterpret_cast<uintptr_t>(source_.data()));
    EXPECT_TRUE(status != UCS_OK || std::memcmp(copy_.data(), expected_.data(), size) == 0);
    EXPECT_EQ(std::memcmp(copy_.data() + size, zeros_.data(), kSize - size), 0);
    return status;
  }

  // False if the helper never got a core while a copy was under way.
  bool read_until_helped(size_t size = kSize) {
    const unsigned before = orders.writes;
    return eventually([&] { return read(size) != UCS_OK || orders.writes != before; });
  }

  void resume_and_expect_no_write() {
    std::memset(copy_.data(), 0, kSize);
    signal(SIGCONT);
    await_rounds();
    EXPECT_EQ(std::memcmp(copy_.data(), zeros_.data(), kSize), 0);
  }

  pid_t helper() const { return helper_; }
  End& end() { return *node->adopted.at(0); }

  ucs::Mapping shared{nullptr, sizeof(Orders), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS};
  Orders& orders = *shared.get<Orders>();
  std::optional<Node> node;

 private:
  [[noreturn]] void serve(uct::WorkerId reader) noexcept {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    helpers_orders = &orders;
    ucs::copy(source_.data(), expected_);
    if (!eventually([&] { return orders.reader_listens.load(); })) _exit(1);
    Node self(uct::shm::component());
    End& own = self.connect(reader, 0, self.transport().address());
    Outcome unused;
    for (;; ++orders.rounds) {
      if (orders.refuse_writes.exchange(false) && !forbid(SYS_process_vm_writev)) _exit(1);
      if (orders.withdraw.exchange(false) && own.lane->flush(uct::FlushMode::kCancel, unused) == UCS_OK) {
        std::memset(source_.data(), 0xee, kSize);
      }
      if (!orders.away) self.step();
    }
  }

  pid_t helper_ = 0;
  const Data expected_ = pattern(1, kSize);
  const Data zeros_ = Data(kSize);
  Data source_ = zeros_, copy_ = zeros_;
};

// Help takes a core for each side.
class HelpedCopy : public JointCopy {
 protected:
  void SetUp() override {
    ASSERT_EQ(sched_getaffinity(0, sizeof cores_, &cores_), 0);
    if (CPU_COUNT(&cores_) < 2) GTEST_SKIP() << "needs two cores";
    JointCopy::SetUp();
    cpu_set_t own{}, others{};
    CPU_SET(sched_getcpu(), &own);
    CPU_XOR(&others, &cores_, &own);
    sched_setaffinity(0, sizeof own, &own);
    sched_setaffinity(helper(), sizeof others, &others);
  }

  ~HelpedCopy() override { sched_setaffinity(0, sizeof cores_, &cores_); }

 private:
  cpu_set_t cores_{};
};

TEST_F(JointCopy, FinishesAloneWhileTheHelperIsAway) {
  orders.away = true;
  await_rounds();
  for (const size_t size : {size_t{0}, size_t{1}, size_t{16383}, size_t{16384}, size_t{16385}, kSize}) {
    EXPECT_EQ(read(size), UCS_OK);
  }
  EXPECT_EQ(orders.writes, 0U);
}

TEST_F(HelpedCopy, SharesTheWork) {
  for (const size_t size : {size_t{1} << 20, (size_t{1} << 20) + 1, kSize}) EXPECT_TRUE(read_until_helped(size));
  EXPECT_EQ(read(), UCS_OK);
}

TEST_F(HelpedCopy, AHelperStoppedBetweenClaimAndWriteWritesNothing) {
  orders.signal_before_write = SIGSTOP;
  ASSERT_TRUE(read_until_helped());
  await_stop();
  EXPECT_EQ(read(), UCS_OK);
  resume_and_expect_no_write();
  EXPECT_TRUE(read_until_helped());
  EXPECT_EQ(read(), UCS_OK);
}

TEST_F(JointCopy, AHelperStoppedAtAnyInstantWritesNothingLater) {
  std::mt19937 random(3);
  for (int round = 0; round < 40; ++round) {
    std::atomic<bool> sent = false;
    std::thread stopper([&, delay = std::chrono::microseconds(random() % 3000)] {
      std::this_thread::sleep_for(delay);
      signal(SIGSTOP);
      sent = true;
    });
    while (!sent) EXPECT_EQ(read(), UCS_OK);
    stopper.join();
    await_stop();
    resume_and_expect_no_write();
  }
}

TEST_F(HelpedCopy, AHelperKilledWithAClaimFailsTheReadAndThenTheLane) {
  orders.signal_before_write = SIGKILL;
  ASSERT_TRUE(eventually([&] { return read() != UCS_OK; }));
  EXPECT_TRUE(eventually([&] {
    node->step();
    return end().failure == UCS_ERR_CONNECTION_RESET;
  }));
  EXPECT_EQ(read(), UCS_ERR_CONNECTION_RESET);
}

TEST_F(HelpedCopy, AHelperThatIsRefusedStopsTrying) {
  orders.refuse_writes = true;
  await_rounds();
  ASSERT_TRUE(read_until_helped());
  for (int i = 0; i < 10; ++i) EXPECT_EQ(read(), UCS_OK);
  EXPECT_EQ(orders.writes, 1U);
}

TEST_F(JointCopy, AReaderThatIsRefusedRemembersItAndKeepsTheLane) {
  EXPECT_EQ(read(), UCS_OK);
  std::thread([&] {
    ASSERT_TRUE(forbid(SYS_process_vm_readv));
    EXPECT_EQ(read(), UCS_ERR_UNSUPPORTED);
  }).join();
  resume_and_expect_no_write();
  EXPECT_EQ(read(), UCS_ERR_UNSUPPORTED);
  EXPECT_TRUE(end().send(8));
}

TEST_F(JointCopy, ABadAddressSpoilsOneReadOnly) {
  Data copy(1 << 20);
  EXPECT_EQ(end().lane->read(copy, 4096), UCS_ERR_UNSUPPORTED);
  EXPECT_EQ(read(), UCS_OK);
}

TEST_F(JointCopy, AWithdrawnSourceIsNeverReportedAsRead) {
  EXPECT_EQ(read(), UCS_OK);
  orders.withdraw = true;
  EXPECT_TRUE(eventually([&] { return read() == UCS_ERR_CONNECTION_RESET; }));
  await_rounds();
  EXPECT_EQ(read(), UCS_ERR_CONNECTION_RESET);
}

}  // namespace

// Stands in front of the C library's, to catch the helper in the instant between its claim and its write.
extern "C" ssize_t process_vm_writev(pid_t pid, const iovec* lvec, unsigned long liovcnt, const iovec* rvec,
                                     unsigned long riovcnt, unsigned long flags) noexcept {
  if (helpers_orders != nullptr) {
    ++helpers_orders->writes;
    if (const int number = helpers_orders->signal_before_write.exchange(0)) kill(getpid(), number);
  }
  return syscall(SYS_process_vm_writev, pid, lvec, liovcnt, rvec, riovcnt, flags);
}

}  // namespace unit_test
