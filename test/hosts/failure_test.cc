// Peers that die, vanish or merely stop, on a network that loses packets.
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "network.h"
#include "ucp/support/sleep.h"

namespace api_test {
namespace {

class Failure : public TwoHosts {
 protected:
  // The kernel probes in whole seconds.
  static constexpr int kTimeout = 3;
  static constexpr size_t kPiece = 20'000;

  Failure() { config_ = config_.with("PEER_TIMEOUT", "3s").with_wakeup(); }

  void SetUp() override {
    TwoHosts::SetUp();
    if (!IsSkipped()) connect_by_ipv4();
  }

  void partition() const {
    for (const Host* host : {&here(), &there()}) host->drop("iifname eth0");
  }

  // Sends until the peer's window and every buffer on the way are full.
  Ops flood(const Endpoint& ep) const {
    Ops sends;
    do {
      sends.push_back(send(ep, piece_, 1));
      if (!sends.back().done()) progress_for(std::chrono::milliseconds(300), [&] { return sends.back().done(); });
    } while (sends.back().done());
    return sends;
  }

  static void progress_for(
      std::chrono::milliseconds time, const Condition& sooner = [] { return false; }) {
    const auto end = std::chrono::steady_clock::now() + time;
    progress_until([&] { return sooner() || std::chrono::steady_clock::now() > end; });
  }

  const Bytes piece_ = pattern(kPiece);
  const StderrCapture quiet_;
};

TEST_F(Failure, KilledPeerIsNoticedWithoutATimeout) {
  config_ = config_.with("PEER_TIMEOUT", "inf");
  Child peer(remote([&](const Channel& parent) {
    const Node node(config_, parent);
    send_pattern(node.ep, 8, 1);
    parent.await_idle();
  }));
  const Node node(config_, peer);
  expect_pattern(node.worker, 8, 1);
  const Op unmatched = send_sync(node.ep, {}, 2);
  peer.kill();
  EXPECT_EQ(unmatched.wait(), UCS_ERR_CONNECTION_RESET);
  node.ep.wait_for_failure();
}

TEST_F(Failure, StoppedPeerIsAliveWhetherIdleFloodedOrOnlyNowCalled) {
  Child peer(remote([&](const Channel& parent) {
    const Worker worker(config_);
    parent.write(worker.address());
    parent.write_word(getpid());
    for (int i = 0; i < 2; ++i) expect_pattern(worker, 8, 0);
    parent.notify();
    const uint64_t count = parent.read_word();
    Bytes landed(kPiece);
    for (uint64_t i = 0; i < count; ++i) {
      receive(worker, landed, 1).finish();
      ASSERT_TRUE(same(landed, piece_));
    }
    for (int i = 0; i < 2; ++i) expect_pattern(worker, 8, 2);
  }));
  const Worker worker(config_);
  const Bytes address = peer.read();
  const auto pid = static_cast<pid_t>(peer.read_word());
  const Endpoint idle(worker, address);
  const Endpoint flooded(worker, address);
  for (const Endpoint* ep : {&idle, &flooded}) send_pattern(*ep, 8, 0);
  peer.await();

  checked(kill(pid, SIGSTOP), "kill");
  const Ops sends = flood(flooded);
  const Endpoint late(worker, address);
  progress_for(std::chrono::seconds(3 * kTimeout));
  EXPECT_EQ(idle.failures + flooded.failures + late.failures, 0);
  checked(kill(pid, SIGCONT), "kill");

  peer.write_word(sends.size());
  finish(sends);
  for (const Endpoint* ep : {&idle, &late}) send_pattern(*ep, 8, 2);
  peer.join();
}

// The cases that fork come first. A worker that is destroyed behind a partition leaves a thread for a while, and
// ThreadSanitizer lets no child of a process with threads start one.

TEST_F(Failure, PartitionWakesAnIdleSleeper) {
  const auto peer = remote_worker(config_);
  const Worker worker(config_);
  const Endpoint ep(worker, peer->address());
  expect_delivery(ep, *peer);
  progress_for(std::chrono::milliseconds(300));  // Until nothing is left to acknowledge.
  partition();
  sleep_until({worker}, [&] { return ep.failures != 0; });
  EXPECT_EQ(send(ep, {}, 1).wait(), UCS_ERR_ENDPOINT_TIMEOUT);
}

TEST_F(Failure, PartitionFailsASendInFlight) {
  const auto peer = remote_worker(config_);
  const Worker worker(config_);
  const Endpoint ep(worker, peer->address());
  expect_delivery(ep, *peer);
  partition();
  EXPECT_EQ(send_sync(ep, piece_, 1).wait(), UCS_ERR_ENDPOINT_TIMEOUT);
}

TEST_F(Failure, LostRouteFailsASend) {
  // The peer's packets still arrive, so it must not be the first to give up.
  const auto peer = remote_worker(config_.with("PEER_TIMEOUT", "inf"));
  const Worker worker(config_);
  const Endpoint ep(worker, peer->address());
  expect_delivery(ep, *peer);
  here().run("ip route del 10.0.0.0/24");
  EXPECT_EQ(send_sync(ep, piece_, 1).wait(), UCS_ERR_ENDPOINT_TIMEOUT);
  here().run("ip route add 10.0.0.0/24 dev eth0");
}

TEST_F(Failure, PartitionBehindAFullWindowIsNoticed) {
  const auto peer = remote_worker(config_);
  const Worker worker(config_);
  const Endpoint ep(worker, peer->address());
  const Driving only{worker};
  const Ops sends = flood(ep);
  partition();
  EXPECT_EQ(sends.back().wait(), UCS_ERR_ENDPOINT_TIMEOUT);
}

TEST_F(Failure, BriefPartitionIsSurvived) {
  const auto peer = remote_worker(config_);
  const Worker worker(config_.with("PEER_TIMEOUT", "10s"));
  const Endpoint ep(worker, peer->address());
  expect_delivery(ep, *peer);
  partition();
  send_pattern(ep, 100, 1);
  progress_for(std::chrono::milliseconds(500));
  EXPECT_FALSE(is_queued(*peer, 1));
  for (const Host* host : {&here(), &there()}) host->heal();
  expect_pattern(*peer, 100, 1);
  EXPECT_EQ(ep.failures, 0);
}

TEST_F(Failure, LossCostsNoData) {
  config_ = config_.with("PEER_TIMEOUT", "10s");
  for (const Host* host : {&here(), &there()}) host->drop("meta l4proto tcp numgen inc mod 37 == 20");
  const auto peer = remote_worker(config_);
  const Worker worker(config_);
  const Endpoint ep(worker, peer->address());
  for (const size_t size : sizes_up_to(kMiB)) expect_delivery(ep, *peer, size);
}

// A socket closed too early would answer the peer's next packet with a reset, and never send again.
TEST_F(Failure, LastMessageOutlivesItsLossAndItsEndpoint) {
  const auto peer = remote_worker(config_);
  const Worker worker(config_);
  Endpoint ep(worker, peer->address());
  std::optional<Endpoint> back;
  {
    const Host::Visit visit(there());
    back.emplace(*peer, worker.address());
  }
  expect_delivery(ep, *peer);
  there().drop("iifname eth0");
  send_pattern(*back, 100, 1);
  {
    const Driving only{worker};
    send_pattern(ep, 100, 2);
    close(ep).finish();
  }
  send_pattern(*back, 100, 1);
  there().heal();
  expect_pattern(*peer, 100, 2);
}

}  // namespace
}  // namespace api_test
