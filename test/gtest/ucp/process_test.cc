// Life inside real processes: refused cross-process copy, fork, signals, and peers that do not progress.
#include <sys/syscall.h>
#include <sys/uio.h>

#include <csignal>

#include "support/process.h"
#include "support/region.h"
#include "test/stress/sandbox.h"

namespace api_test {
namespace {

// As a container's profile does. It holds for this thread and for threads started later.
void refuse_cross_process_copy() {
  forbid_system_call(SYS_process_vm_readv);
  forbid_system_call(SYS_process_vm_writev);
  ASSERT_EQ(process_vm_readv(getpid(), nullptr, 0, nullptr, 0, 0), -1);
}

// Both processes call this: large messages each way, then a put and a get on the other's heap.
void exchange_large_data(const Node& node, const Channel& other) {
  const size_t size = scaled(4 * kMiB) + 1;
  const Bytes source = pattern(size, 1);
  for (int round = 0; round < 2; ++round) {
    const Op sent = send(node.ep, source, 1);
    expect_pattern(node.worker, size, 1);
    sent.finish();
  }
  Bytes heap(size);
  const Region region(node.worker, existing(heap));
  other.write(region.packed_key());
  other.write_word(region.address());
  const RemoteKey key(node.ep, other.read());
  const uint64_t address = other.read_word();
  put(node.ep, source, address, key).finish();
  flush(node.ep).finish();
  Bytes landed(size);
  get(node.ep, landed, address, key).finish();
  EXPECT_TRUE(same(landed, source));
  other.notify();
  other.await();
}

enum Refusal : uint8_t { kNever, kFromTheStart, kAfterConnecting };

class CrossProcessCopy : public testing::TestWithParam<Refusal> {
 protected:
  static void take_part(const Channel& other, Refusal refusal) {
    if (refusal == kFromTheStart) refuse_cross_process_copy();
    const Node node(Transport::kShm, other);
    exchange_large_data(node, other);
    if (refusal == kAfterConnecting) refuse_cross_process_copy();
    exchange_large_data(node, other);
  }

  static void meet_child(Refusal mine) {
    Child child([](const Channel& parent) { take_part(parent, GetParam()); });
    take_part(child, mine);
    child.join();
  }
};

TEST_P(CrossProcessCopy, RefusedOnOneSide) { meet_child(kNever); }

TEST_P(CrossProcessCopy, RefusedOnBothSides) {
  Child([](const Channel&) { meet_child(GetParam()); }).join();
}

INSTANTIATE_TEST_SUITE_P(Api, CrossProcessCopy, testing::Values(kFromTheStart, kAfterConnecting),
                         [](const auto& when) { return when.param == kFromTheStart ? "at_start" : "later"; });

using Process = TransportTest;

TEST_P(Process, LargeDataMovesBothWaysAtOnce) {
  Child child([](const Channel& parent) { exchange_large_data(Node(GetParam(), parent), parent); });
  exchange_large_data(Node(GetParam(), child), child);
  child.join();
}

TEST_P(Process, ForkInMidTrafficHarmsNeitherSide) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot start threads in the child of a process that has some";
#endif
  const Config config = Config(GetParam()).with_errors();
  const Pair pair(config);
  const Window window(pair, allocation(4096));
  for (const bool child_uses_the_library : {false, true}) {
    const Bytes source = pattern(4 * kMiB, 1);
    Bytes landed(source.size());
    const Op sent = send(pair.ep, source, 1);
    wait_for_arrival(pair.receiver, 1);
    const Op received = receive(pair.receiver, landed, 1);

    Child child([&](const Channel& parent) {
      fill_pattern(landed, 2);
      if (!child_uses_the_library) return;
      const Node node(config, parent);
      send_pattern(node.ep, kMiB, 3);
      parent.await();
    });
    if (child_uses_the_library) {
      child.exchange(pair.receiver);
      expect_pattern(pair.receiver, kMiB, 3);
      child.notify();
    }
    child.join();
    sent.finish();
    received.finish();
    EXPECT_TRUE(same(landed, source));

    const uint64_t word = child_uses_the_library ? 7 : 8;
    put(pair.ep, word, window.address(), window.key).finish();
    flush(pair.ep).finish();
    EXPECT_EQ(window.word(), word);
  }
  EXPECT_EQ(pair.ep.failures, 0);
}

// An inherited socket must not keep a dead process's connections alive.
TEST_P(Process, DeathIsNoticedWhileAForkedChildLivesOn) {
  const Config config = Config(GetParam()).with_errors().with_short_patience();
  Child victim([&](const Channel& parent) {
    const Node node(config, parent);
    expect_pattern(node.worker, 8, 1);
    if (checked(fork(), "fork") == 0) {
      // Lives until the test closes its end of the channel.
      readable(parent.fd, deadline_ms(2 * kDeadlineSeconds));
      _exit(0);
    }
    parent.notify();
    parent.await_idle();
  });
  const StderrCapture quiet;
  const Node node(config, victim);
  send_pattern(node.ep, 8, 1);
  victim.await();
  victim.kill();
  node.ep.wait_for_failure();
}

TEST_P(Process, NoSignalDispositionOrMaskChanges) {
  const auto signal_state = [] {
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
    std::vector<std::pair<sighandler_t, int>> state;
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      state.emplace_back(action.sa_handler, sigismember(&blocked, number));
    }
    return state;
  };
  const auto before = signal_state();
  // Loading came before this test. Sanitizers handle the other fault signals themselves.
  for (const int number : {SIGILL, SIGHUP, SIGUSR1, SIGPIPE}) {
    const sighandler_t handler = before[number - 1].first;
    EXPECT_TRUE(handler == SIG_DFL || handler == SIG_IGN) << "signal " << number;
  }
  {
    const Pair pair(Config(GetParam()).with_wakeup().with_errors());
    expect_delivery(pair.ep, pair.receiver, kMiB);
    EXPECT_EQ(signal_state(), before);
  }
  EXPECT_EQ(signal_state(), before);
}

TEST_P(Process, LibraryThreadsTakeNoSignals) {
  Child([](const Channel&) {
    const Pair pair(GetParam());
    expect_delivery(pair.ep, pair.receiver);
    sigset_t user;
    sigemptyset(&user);
    sigaddset(&user, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &user, nullptr);
    // A thread that left the signal open would take it, and end the process.
    checked(kill(getpid(), SIGUSR1), "kill");
    settle();
    const timespec now{};
    EXPECT_EQ(sigtimedwait(&user, nullptr, &now), SIGUSR1);
  }).join();
}

INSTANTIATE_TEST_SUITE_P(Api, Process, remote_transports(), transport_suffix);

TEST(SharedAllocation, IsUsableWhileItsOwnerDoesNotProgress) {
  Child owner([](const Channel& parent) {
    const Worker worker(Transport::kShm);
    const Region region(worker, allocation(kMiB));
    region.word(0) = 5;
    parent.exchange(worker);
    parent.write(region.packed_key());
    parent.write_word(region.address());
    parent.await_idle();
    EXPECT_EQ(region.word(0), 7U);
    EXPECT_EQ(region.word(1), 2U);
    EXPECT_EQ(region.word(2), 3U);
  });
  const Node node(Transport::kShm, owner);
  const RemoteKey key(node.ep, owner.read());
  const uint64_t address = owner.read_word();
  const uint64_t two = 2;
  uint64_t fetched = 0;
  atomic(node.ep, UCP_ATOMIC_OP_ADD, two, address, key, &fetched).finish();
  EXPECT_EQ(fetched, 5U);
  get(node.ep, fetched, address, key).finish();
  EXPECT_EQ(fetched, 7U);
  put(node.ep, two, address + 8, key).finish();
  flush(node.ep).finish();
  void* local = nullptr;
  ASSERT_EQ(ucp_rkey_ptr(key, address + 16, &local), UCS_OK);
  *static_cast<uint64_t*>(local) = 3;
  owner.notify();
  owner.join();
}

}  // namespace
}  // namespace api_test
