// Deep queues, floods and many peers.
#include <deque>

#include "support/op.h"
#include "support/process.h"

namespace api_test {
namespace {

// Matching that scans its queues needs billions of steps here, and misses the deadline.
class DeepQueue : public testing::TestWithParam<ucp_tag_t> {
 protected:
  const Pair pair_{Transport::kShm};
  const uint64_t depth_ = scaled(100'000);
  const ucp_tag_t mask_ = GetParam();
};

TEST_P(DeepQueue, MessagesAreMatchedInReverse) {
  for (uint64_t i = 0; i < depth_; ++i) send(pair_.ep, i, i).finish();
  wait_for_arrival(pair_.receiver, depth_ - 1);
  uint64_t left = depth_;
  progress_until([&] {
    uint64_t landed = 0;
    EXPECT_FALSE(is_queued(pair_.receiver, left--, mask_));
    receive(pair_.receiver, landed, left, mask_).finish();
    EXPECT_EQ(landed, left);
    return left == 0 || HasFailure();
  });
}

TEST_P(DeepQueue, ReceivesAreMatchedInReverse) {
  std::vector<uint64_t> landed(depth_);
  Ops receives;
  for (uint64_t i = 0; i < depth_; ++i) receives.push_back(receive(pair_.receiver, landed[i], i, mask_));
  uint64_t left = depth_;
  progress_until([&] {
    send(pair_.ep, left, left - 1).finish();
    return --left == 0;
  });
  finish(receives);
  for (uint64_t i = 0; i < depth_; ++i) ASSERT_EQ(landed[i], i + 1);
}

INSTANTIATE_TEST_SUITE_P(Api, DeepQueue, testing::Values(kExact, ucp_tag_t{0x800000ffffffffff}),
                         [](const auto& mask) { return mask.param == kExact ? "exact" : "wildcard"; });

using Flood = TransportTest;

TEST_P(Flood, UnexpectedDataStaysWithinTheBudget) {
  constexpr size_t kSize = 8 * kKiB;
  constexpr size_t kCount = 2048;
  const ScopedEnv budget("UCX_MAX_UNEXPECTED", "1M");
  const Pair pair(Config(GetParam()).with("RNDV_THRESH", "1M"));
  const Bytes source = pattern(kSize + kCount);
  Ops sends;
  for (size_t i = 0; i < kCount; ++i) {
    sends.push_back(send(pair.ep, {&source[i], kSize}, 1));
    progress();
  }
  expect_delivery(pair.ep, pair.receiver);

  // The later message has overtaken nothing, so the receiver now holds all that has completed. Half of the flood
  // leaves room for what rings and sockets held when the budget ran out.
  size_t completed = 0;
  for (const Op& op : sends) completed += op.done() ? 1 : 0;
  EXPECT_GT(completed, 0U);
  EXPECT_LT(completed, kCount / 2);

  Bytes landed(kSize);
  for (size_t i = 0; i < kCount; ++i) {
    receive(pair.receiver, landed, 1).finish();
    ASSERT_TRUE(same(landed, view(&source[i], kSize))) << "message " << i;
  }
  finish(sends);

  // With the queue drained, small sends again complete without a receive.
  settle();
  send_pattern(pair.ep, 8, 2);
  expect_pattern(pair.receiver, 8, 2);
}

TEST_P(Flood, SendsWaitingForSpaceKeepTheirOrder) {
  const Pair pair(GetParam());
  const size_t count = scaled(20'000);
  const Bytes source = pattern(count + 1000);
  const auto message = [&](size_t i) { return view(&source[i], i * 37 % 1000); };
  Ops sends;
  for (size_t i = 0; i < count; ++i) sends.push_back(send(pair.ep, {message(i).data(), message(i).size()}, i));
  Bytes landed(1000);
  for (size_t i = 0; i < count; ++i) {
    const Op received = receive(pair.receiver, landed, 0, kAnyTag);
    received.finish();
    ASSERT_EQ(received.tag(), i);
    ASSERT_TRUE(same(view(landed.data(), received.length()), message(i)));
  }
  finish(sends);
}

INSTANTIATE_TEST_SUITE_P(Api, Flood, every_transport(), transport_suffix);

using ManyPeers = TransportTest;
using ManyProcesses = TransportTest;

TEST_P(ManyProcesses, FortyProcessesSendToOneReceiver) {
  const size_t senders = on_valgrind() ? 4 : 40;
  constexpr size_t kEach = 30;
  constexpr size_t kLargest = 100 * kKiB;
  const auto size_of = [&](ucp_tag_t tag) { return tag % 10 == 9 ? kLargest : tag % 200; };
  std::deque<Child> children;
  for (size_t sender = 0; sender < senders; ++sender) {
    children.emplace_back([&](const Channel& parent) {
      const Node node(GetParam(), parent);
      for (ucp_tag_t tag = sender * kEach; tag < (sender + 1) * kEach; ++tag) send_pattern(node.ep, size_of(tag), tag);
      flush(node.ep).finish();
      parent.await_idle();
    });
  }
  const Worker worker(GetParam());
  for (const Child& child : children) child.exchange(worker);

  std::vector<size_t> seen(senders);
  Bytes landed(kLargest);
  for (size_t i = 0; i < senders * kEach; ++i) {
    const Op received = receive(worker, landed, 0, kAnyTag);
    received.finish();
    const ucp_tag_t tag = received.tag();
    ASSERT_EQ(tag % kEach, seen.at(tag / kEach)++);
    ASSERT_TRUE(same(view(landed.data(), received.length()), pattern(size_of(tag), tag)));
  }
  for (const Child& child : children) child.notify();
  for (Child& child : children) child.join();
}

// More peers than any set that is polled directly, each heard again after the others have pushed it out.
TEST_P(ManyPeers, QuietPeersAreHeardWhenTheySpeakAgain) {
  const Config config(GetParam());
  const Worker receiver(config);
  const Context context = make_context(config);
  std::deque<Worker> workers;
  std::deque<Endpoint> endpoints;
  for (size_t i = 0; i < 40; ++i) endpoints.emplace_back(workers.emplace_back(config, context), receiver.address());
  for (size_t i = 0; i < scaled(400); ++i) expect_delivery(endpoints[i * 7 % endpoints.size()], receiver, i % 64);
}

TEST_P(ManyPeers, SeveralEndpointsToOneWorkerAreIndependent) {
  const Pair pair(GetParam());
  std::deque<Endpoint> endpoints;
  for (size_t i = 0; i < 8; ++i) endpoints.emplace_back(pair.sender, pair.receiver.address());
  for (; !endpoints.empty(); endpoints.pop_front()) {
    for (const Endpoint& ep : endpoints) expect_delivery(ep, pair.receiver);
    close(endpoints.front()).finish();
  }
  expect_delivery(pair.ep, pair.receiver);
}

INSTANTIATE_TEST_SUITE_P(Api, ManyPeers, transports_between_workers(), transport_suffix);
INSTANTIATE_TEST_SUITE_P(Api, ManyProcesses, remote_transports(), transport_suffix);

}  // namespace
}  // namespace api_test
