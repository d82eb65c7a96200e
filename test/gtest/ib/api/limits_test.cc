// Limits that only the test device can set or see.
#include <gmock/gmock.h>
#include <unistd.h>

#include "ib/api/testbed.h"
#include "ib/test_fabric.h"
#include "test/stress/sandbox.h"
#include "ucp/support/region.h"

namespace api_test {
namespace {

using test_verbs::counters;
using test_verbs::Plan;
using test_verbs::TestFabric;

using DeviceLimits = TransportTest;

TEST_P(DeviceLimits, LargeMessageArrivesInLittleLockedMemory) {
  // For two workers, each of which has the usual 8 MiB.
  const TestFabric fabric(Plan::parse("locked_limit=16777216"));
  const ScopedLimit as_the_library_sees_it(RLIMIT_MEMLOCK, 16 * kKiB);
  const StderrCapture quiet;
  const Pair pair(GetParam());
  expect_delivery(pair.ep, pair.receiver, 20 * kMiB);
  Bytes heap(20 * kMiB);
  const Window window(pair, existing(heap));
  const Bytes source = pattern(kMiB);
  put(pair.ep, source, window.address(), window.key).finish();
  flush(pair.ep).finish();
  EXPECT_TRUE(same(View(heap).first(kMiB), source));
}

TEST_P(DeviceLimits, TooLittleLockedMemoryIsNamed) {
  const TestFabric fabric(Plan::parse("locked_limit=16384"));
  const ScopedLimit as_the_library_sees_it(RLIMIT_MEMLOCK, 16 * kKiB);
  StderrCapture errors;
  const auto try_to_send = [] {
    const Pair pair(GetParam());
    expect_delivery(pair.ep, pair.receiver, kMiB);
  };
  EXPECT_THROW(try_to_send(), ErrorStatus);
  EXPECT_THAT(errors.take(), testing::HasSubstr("ulimit -l"));
}

TEST_P(DeviceLimits, ABurstSharesDoorbells) {
  if (on_valgrind()) GTEST_SKIP() << "sends are gathered only when they follow each other within microseconds";
  const TestFabric fabric;
  const Pair pair(GetParam());
  expect_delivery(pair.ep, pair.receiver);
  const auto doorbells = [] { return counters("test0").doorbells + counters("test1").doorbells; };
  constexpr size_t kBurst = 200;
  const uint64_t word = 0;
  const ucp_request_param_t plain{};
  // A sender that is descheduled rings more often, so the best burst counts.
  uint64_t fewest = UINT64_MAX;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const uint64_t before = doorbells();
    for (size_t i = 0; i < kBurst; ++i) {
      ucs_status_ptr_t request = ucp_tag_send_nbx(pair.ep, &word, sizeof word, 1, &plain);
      if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
    }
    uint64_t landed = 0;
    for (size_t i = 0; i < kBurst; ++i) receive(pair.receiver, landed, 1).finish();
    fewest = std::min(fewest, doorbells() - before);
  }
  RecordProperty("doorbells", static_cast<int>(fewest));
  EXPECT_LT(fewest, kBurst / 5);
}

INSTANTIATE_TEST_SUITE_P(Api, DeviceLimits, with_rdma({}), transport_suffix);

TEST(PeerLimit, RcGivesWayToUdOnEitherSide) {
  for (const bool limited_side_connects : {true, false}) {
    const TestFabric fabric;
    const Config config = Config(Transport::kRc).with("TLS", "rc,ud").with("MAX_RNDV_RAILS", "1");
    const Worker limited(config.with("NET_DEVICES", "test0:1").with("RC_MAX_NUM_EPS", "2"));
    std::deque<Worker> peers;
    std::deque<Endpoint> endpoints;
    for (size_t i = 0; i < 5; ++i) {
      const Worker& peer = peers.emplace_back(config.with("NET_DEVICES", "test1:1"));
      const Worker& to = limited_side_connects ? peer : limited;
      const Endpoint& ep = endpoints.emplace_back(limited_side_connects ? limited : peer, to.address());
      expect_delivery(ep, to, 100 * kKiB);
      EXPECT_EQ(ep.transports().at(0), i < 2 ? "rc_verbs" : "ud_verbs") << "peer " << i;
    }
    EXPECT_EQ(counters("test0").rc_queue_pairs, 2U);
  }
}

TEST(PeerLimit, CrossingCallsOfDifferentKindsMakeOneConnection) {
  for (int round = 0; round < 8; ++round) {
    const TestFabric fabric;
    const Config config = Config(Transport::kRc).with("TLS", "rc,ud");
    const Worker limited(config.with("RC_MAX_NUM_EPS", "0")), unlimited(config);
    const Worker& first = round % 2 == 0 ? limited : unlimited;
    const Worker& second = round % 2 == 0 ? unlimited : limited;
    const Driving in_this_order{first, second};
    const Endpoint there(first, second.address()), back(second, first.address());
    const Bytes question = pattern(100, 1), answer = pattern(100, 2);
    const Op asked = stream_send(there, question), answered = stream_send(back, answer);
    for (const auto& [ep, wanted] : {std::pair(&back, &question), std::pair(&there, &answer)}) {
      Bytes landed(100);
      stream_receive(*ep, landed).finish();
      EXPECT_TRUE(same(landed, *wanted));
      EXPECT_EQ(ep->transports().at(0), "ud_verbs");
    }
    asked.finish();
    answered.finish();
  }
}

TEST(PeerLimit, IdleUdPeersMayOutnumberTheReceiveBuffers) {
  if (on_valgrind()) GTEST_SKIP() << "Valgrind is too slow for so many peers within so short a timeout";
  const TestFabric fabric;
  const ScopedLimit few_buffers(RLIMIT_MEMLOCK, 16 * kKiB);
  const Pair pair(Config(Transport::kUd).with_errors().with("PEER_TIMEOUT", "1s"));
  const Bytes address = pair.receiver.address();
  std::deque<Endpoint> endpoints;
  for (int i = 0; i < 400; ++i) expect_delivery(endpoints.emplace_back(pair.sender, address), pair.receiver, 8);
  usleep(2'500'000);
  for (const Endpoint& ep : endpoints) expect_delivery(ep, pair.receiver, 8);
}

}  // namespace
}  // namespace api_test
