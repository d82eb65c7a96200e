// Processes that are short of descriptors, address space or the right to make shared memory.
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include "sandbox.h"
#include "ucp/support/process.h"
#include "ucp/support/region.h"

namespace api_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Shortage {
  const char* name;
  const char* limit;  // What the message is to name.
  size_t spare;       // Descriptors, or bytes.
};

class ShortOf : public testing::TestWithParam<Shortage> {
 protected:
  void SetUp() override {
    if (kAddressSanitizer && !of_descriptors())
      GTEST_SKIP() << "AddressSanitizer cannot work in a limited address space";
  }

  static bool of_descriptors() { return GetParam().limit == std::string("RLIMIT_NOFILE"); }

  // Runs `body` during the shortage, and expects the log to name the limit.
  static void during_shortage(const std::function<void()>& body) {
    StderrCapture log;
    std::optional<SpareDescriptors> descriptors;
    std::optional<ScopedLimit> memory;
    if (of_descriptors()) descriptors.emplace(GetParam().spare);
    if (!of_descriptors()) memory.emplace(RLIMIT_AS, memory_in_use("VmSize") + GetParam().spare);
    body();
    std::string text;
    progress_until([&] { return (text += log.take()).find(GetParam().limit) != std::string::npos; });
  }

  static void send_all(ucp_ep_h ep) {
    for (ucp_tag_t tag = 1; tag <= 20; ++tag) send_pattern(ep, tag * 100, tag);
  }
  static void expect_all(ucp_worker_h worker) {
    for (ucp_tag_t tag = 1; tag <= 20; ++tag) expect_pattern(worker, tag * 100, tag);
  }

  const Config config_ = Config(Transport::kShm).with_errors();
};

TEST_P(ShortOf, ReceiverKeepsWhatWasSentUntilItCanTakeIt) {
  constexpr size_t kSenders = 3;
  std::deque<Child> senders;
  while (senders.size() < kSenders)
    senders.emplace_back([&](const Channel& parent) { send_all(Node(config_, parent).ep); });
  const Worker worker(config_);
  {
    const Driving nobody{};
    for (Child& sender : senders) sender.exchange(worker);
    for (Child& sender : senders) sender.join();
  }
  during_shortage(settle);
  for (size_t i = 0; i < kSenders; ++i) expect_all(worker);
}

TEST_P(ShortOf, ShortageThatLastsFailsOnlyTheNewConnection) {
  Child sender([&](const Channel& parent) {
    parent.await_idle();
    const StderrCapture quiet;
    const Node node(config_, parent);
    EXPECT_LT(send_sync(node.ep, {}, 1).wait(), UCS_OK);
  });
  const Pair pair(config_.with("PEER_TIMEOUT", "100ms"));
  expect_delivery(pair.ep, pair.receiver);
  settle();
  during_shortage([&] {
    sender.notify();
    sender.exchange(pair.receiver);
    sender.join();
    expect_delivery(pair.ep, pair.receiver);
  });
}

// From too few to accept the connection to one too few to answer it.
INSTANTIATE_TEST_SUITE_P(Stress, ShortOf,
                         testing::Values(Shortage{"every_descriptor", "RLIMIT_NOFILE", 0},
                                         Shortage{"two_descriptors", "RLIMIT_NOFILE", 1},
                                         Shortage{"one_descriptor", "RLIMIT_NOFILE", 2},
                                         Shortage{"two_rings", "RLIMIT_AS", 2 * kMiB},
                                         Shortage{"one_ring", "RLIMIT_AS", 6 * kMiB}),
                         [](const auto& row) { return row.param.name; });

using CallerShortOf = ShortOf;

TEST_P(CallerShortOf, KeepsTheAnswerUntilItCanTakeIt) {
  Child callee([&](const Channel& parent) {
    const Worker worker(config_);
    const Bytes address = parent.exchange(worker);
    parent.await_idle();
    expect_pattern(worker, 8, 0);
    send_all(Endpoint(worker, address));
  });
  const Node node(config_, callee);
  send_pattern(node.ep, 8, 0);
  during_shortage([&] {
    callee.notify();
    callee.join();
    settle();
  });
  expect_all(node.worker);
}

INSTANTIATE_TEST_SUITE_P(Stress, CallerShortOf,
                         testing::Values(Shortage{"descriptors", "RLIMIT_NOFILE", 1},
                                         Shortage{"memory", "RLIMIT_AS", 2 * kMiB}),
                         [](const auto& row) { return row.param.name; });

TEST(Limits, StartUpWithAnyNumberOfDescriptorsWorksOrNamesTheLimitAndLeaksNone) {
  const Config config = Config(Transport::kAll).with_wakeup();
  const size_t before = open_descriptors();
  bool started = false;
  for (size_t spare = 0; !started; ++spare) {
    SCOPED_TRACE(spare);
    StderrCapture log;
    try {
      const SpareDescriptors few(spare);
      started = Worker(config).context() != nullptr;
    } catch (const ErrorStatus&) {
      EXPECT_THAT(log.take(), HasSubstr("RLIMIT_NOFILE"));
    }
    ASSERT_LT(spare, 40U);
  }
  EXPECT_EQ(open_descriptors(), before);
}

// A peer with no such trouble reaches this process, and memory that it allocates, over TCP.
void expect_fallback(const std::function<void()>& restrict_process, const char* cause) {
  const Config config(Transport::kAll);
  Child restricted([&](const Channel& parent) {
    StderrCapture log;
    restrict_process();
    const Node node(config, parent);
    const Region region(node.worker, allocation(2 * kMiB));
    parent.write(region.packed_key());
    parent.write_word(region.address());
    expect_pattern(node.worker, kMiB, 1);
    EXPECT_EQ(region.word(), 7U);
    EXPECT_THAT(log.take(), HasSubstr(cause));
    parent.await();
  });
  const Node node(config, restricted);
  const RemoteKey key(node.ep, restricted.read());
  const uint64_t word = 7;
  put(node.ep, word, restricted.read_word(), key).finish();
  send_pattern(node.ep, kMiB, 1);
  flush(node.ep).finish();
  EXPECT_THAT(node.ep.transports(), ElementsAre("tcp"));
  restricted.notify();
  restricted.join();
}

TEST(Limits, SmallFileSizeLimitRaisesNoSignalAndLeadsToTcp) {
  std::optional<ScopedLimit> limit;
  expect_fallback([&] { limit.emplace(RLIMIT_FSIZE, kMiB); }, "RLIMIT_FSIZE");
}

TEST(Limits, ForbiddenMemoryFilesLeadToTcp) {
  expect_fallback([] { forbid_system_call(SYS_memfd_create); }, "shared memory is off");
}

}  // namespace
}  // namespace api_test
