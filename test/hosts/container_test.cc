// Ranks in containers. Every kind of transfer must work, over shared memory wherever the network namespace is common.
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include "network.h"
#include "test/stress/sandbox.h"
#include "test/stress/traffic.h"

namespace api_test {
namespace {

class Containers : public TwoHosts {
 protected:
  using Rank = std::function<void(const Channel&)>;
  enum class Copying : uint8_t { kAllowed, kRefused, kRefusedInMidTransfer };

  void SetUp() override {
    if (!Container::obstacle().empty()) GTEST_SKIP() << Container::obstacle();
    TwoHosts::SetUp();
  }

  static void refuse_copying() {
    forbid_system_call(SYS_process_vm_readv);
    forbid_system_call(SYS_process_vm_writev);
  }

  Rank rank(const char* transport, Copying copying = Copying::kAllowed) const {
    return [=, this](const Channel& peer) {
      if (copying == Copying::kRefused) refuse_copying();
      // A worker that may sleep reads whatever it can, and so is sure to meet the refusal.
      const Config config = copying == Copying::kAllowed ? config_ : config_.with_wakeup();
      const Node node(config.with("RNDV_THRESH", kRendezvousFrom), peer);
      // Longer than what one progress call reads.
      const Bytes source = pattern(20 * kMiB);
      Bytes landed(source.size());
      const Op sent = send(node.ep, source, 1), received = receive(node.worker, landed, 1);
      progress_until([&] { return landed[0] == source[0]; });
      if (copying == Copying::kRefusedInMidTransfer) refuse_copying();
      sent.finish();
      received.finish();
      EXPECT_TRUE(same(landed, source));
      EXPECT_THAT(node.ep.transports(), testing::ElementsAre(transport));

      uint32_t seed = 0;
      for (const Activity& activity : {kEager, kRendezvous, kJointCopy, kPut, kFlush, kSharedPut}) {
        Traffic traffic(node.worker, node.ep, peer, activity, ++seed);
        for (int i = 0; i < 4; ++i) ASSERT_TRUE(traffic.exchange()) << activity.name;
        peer.notify();
        peer.await();
      }
    };
  }

  static Rank in(const Container& container, const Rank& body) {
    return [=](const Channel& peer) { container.run([&] { body(peer); }); };
  }

  static void meet(const Rank& first, const Rank& second) {
    Child other(first);
    second(other);
    other.join();
  }
};

TEST_F(Containers, SeparateUserNamespacesShareMemoryThoughNeitherCanOpenTheOthersFiles) {
  meet(in({}, rank("shm")), in({}, rank("shm")));
}

TEST_F(Containers, SeparatePidNamespacesShareMemoryThoughBothRanksHaveOneId) {
  meet(in({.own_pids = true}, rank("shm")), in({.own_pids = true}, rank("shm")));
}

TEST_F(Containers, RankOnTheHostSeesAProcessThatCannotSeeIt) { meet(in({.own_pids = true}, rank("shm")), rank("shm")); }

TEST_F(Containers, SeparateNetworkNamespacesUseTcp) {
  connect_by_ipv4();
  meet(remote(in({.own_pids = true}, rank("tcp"))), in({.own_pids = true}, rank("tcp")));
}

TEST_F(Containers, FullOrReadOnlyDevShmIsNeverNeeded) {
  for (const Scratch scratch : {Scratch::kFull, Scratch::kReadOnly}) {
    Container{.scratch = scratch}.run([this] { meet(rank("shm"), rank("shm")); });
  }
}

TEST_F(Containers, CrossProcessCopyMayBeRefusedFromTheStartOrInMidTransfer) {
  for (const Copying copying : {Copying::kRefused, Copying::kRefusedInMidTransfer}) {
    Container{.own_pids = true}.run([&] { meet(rank("shm", copying), rank("shm", copying)); });
  }
}

}  // namespace
}  // namespace api_test
