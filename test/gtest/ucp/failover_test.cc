// An endpoint whose RDMA path breaks goes on over another rail, or over TCP. test/sim has the races.
#include <gmock/gmock.h>

#include <deque>

#include "ib/api/testbed.h"
#include "support/listener.h"
#include "support/region.h"
#include "support/sleep.h"

namespace api_test {
namespace {

// Every kind of operation from one endpoint, each of which shows a loss, a repeat or a change of order.
class Traffic {
 public:
  Traffic(ucp_ep_h ep, const Worker& receiver, ucp_ep_h other_end = nullptr)
      : ep_(ep),
        other_end_(other_end),
        receiver_(receiver),
        region_(receiver, existing(heap_)),
        key_(ep, region_.packed_key()) {}

  void post(size_t rounds) {
    for (; rounds != 0; --rounds) {
      const size_t size = std::array{size_t{8}, size_t{3000}, kLargest}.at(rounds_.size() % 3);
      const uint64_t number = rounds_.size(), slot = region_.address() + sizeof number + number * kLargest;
      Round& round = rounds_.emplace_back(Round{pattern(size, number), Bytes(size), Bytes(size), Bytes(size)});
      ops_.push_back(receive(receiver_, round.tagged, 0, kAnyTag));
      ops_.push_back(send(ep_, round.source, number));
      ops_.push_back(put(ep_, round.source, slot, key_));
      ops_.push_back(atomic(ep_, UCP_ATOMIC_OP_ADD, one_, region_.address(), key_, &round.fetched));
      ops_.push_back(get(ep_, round.gotten, region_.address() + kConstantAt, key_));
      if (number % 4 == 0) ops_.push_back(flush(ep_));
      if (other_end_ != nullptr) {
        ops_.push_back(stream_send(ep_, round.source));
        ops_.push_back(stream_receive(other_end_, round.streamed));
      }
      progress();
    }
  }

  bool done() const { return std::ranges::all_of(ops_, &Op::done); }

  void expect_intact() const {
    finish(ops_);
    for (size_t number = 0; number < rounds_.size(); ++number) {
      SCOPED_TRACE(testing::Message() << "round " << number);
      const Round& round = rounds_[number];
      EXPECT_TRUE(same(round.tagged, round.source));
      EXPECT_TRUE(other_end_ == nullptr || same(round.streamed, round.source));
      EXPECT_TRUE(same(round.gotten, view(&heap_[kConstantAt], round.gotten.size())));
      EXPECT_TRUE(same(view(&heap_[sizeof number + number * kLargest], round.source.size()), round.source));
      EXPECT_EQ(round.fetched, number);
    }
  }

  void flush_and_check() const {
    flush(ep_).finish();
    expect_intact();
  }

 private:
  struct Round {
    Bytes source, tagged, streamed, gotten;
    uint64_t fetched = UINT64_MAX;
  };

  static constexpr size_t kLargest = 100 * kKiB;
  static constexpr size_t kConstantAt = sizeof(uint64_t) + 24 * kLargest;

  static Bytes fresh_heap() {
    Bytes heap(kConstantAt + kLargest);
    fill_pattern(std::span(heap).subspan(kConstantAt), 99);
    return heap;
  }

  const uint64_t one_ = 1;
  ucp_ep_h ep_, other_end_;
  ucp_worker_h receiver_;
  Bytes heap_ = fresh_heap();
  Region region_;
  RemoteKey key_;
  std::deque<Round> rounds_;
  Ops ops_;
};

class Failover : public TransportTest {
 protected:
  void SetUp() override {
    if (!CutLink::is_possible()) GTEST_SKIP() << "it takes links down, which only SLUICE_TEST_OWN_LINKS=1 allows";
    if (test_verbs::on_real_devices() && test_verbs::real_devices().size() < 4)
      GTEST_SKIP() << "a second rail needs four ports in SLUICE_TEST_DEVICES";
  }

  // Side 0 has ports 0 and 2, and side 1 has ports 1 and 3.
  static Config on_side(size_t side, size_t rails, bool with_tcp) {
    const std::string transports = std::string(name_of(GetParam())) + (with_tcp ? ",tcp" : "");
    const std::string devices = "lo," + port_name(side) + (rails == 2 ? "," + port_name(2 + side) : "");
    // A real kernel takes two seconds to find that a neighbour is gone.
    const bool is_slow = on_valgrind() || test_verbs::on_real_devices();
    return Config(GetParam())
        .with_errors()
        .with("TLS", transports.c_str())
        .with("NET_DEVICES", devices.c_str())
        .with("PEER_TIMEOUT", is_slow ? "5s" : "1s")
        .with("RC_TIMEOUT", "30ms");
  }

  static std::string transport_of(const Endpoint& ep) { return ep.transports().at(0); }
  static std::string rdma() { return std::string(name_of(GetParam())) + "_verbs"; }

  // The port, of side 0 or 1, that short messages from this endpoint go through.
  static size_t port_in_use(const Endpoint& ep, const Worker& receiver, size_t side) {
    const std::array before = {packets_sent(0), packets_sent(2)};
    for (int i = 0; i < 20; ++i) expect_delivery(ep, receiver, 8);
    return (packets_sent(2) - before[1] > packets_sent(0) - before[0] ? 2 : 0) + side;
  }

  StderrCapture log_;
  std::optional<CutLink> first_cut_, second_cut_;  // The links come back only when the workers have gone.
};

TEST_P(Failover, D20AndD27TrafficBothWaysMovesToTheSecondRail) {
  const Worker one(on_side(0, 2, false)), other(on_side(1, 2, false));
  const Endpoint forth(one, other.address()), back(other, one.address());
  const size_t port = port_in_use(forth, other, 1);
  Traffic out(forth, other, back), in(back, one, forth);
  for (int half = 0; half < 2; ++half) {
    out.post(6);
    in.post(6);
    if (half == 0) first_cut_.emplace(port);
  }
  out.flush_and_check();
  in.flush_and_check();
  EXPECT_EQ(transport_of(forth), rdma());
  EXPECT_EQ(forth.failures + back.failures, 0);
  EXPECT_THAT(log_.take(), testing::HasSubstr("going on over " + rdma()));
}

TEST_P(Failover, D13OnlyOneSideHoldsAnAddressAndEitherLosesItsOnlyRail) {
  for (const size_t port : {0, 1}) {
    first_cut_.reset();
    const Worker one(on_side(0, 1, true)), other(on_side(1, 1, true));
    const Endpoint ep(one, other.address());
    expect_delivery(ep, other);
    ASSERT_EQ(transport_of(ep), rdma());
    Traffic traffic(ep, other);
    traffic.post(6);
    first_cut_.emplace(port);
    traffic.post(6);
    traffic.flush_and_check();
    EXPECT_EQ(transport_of(ep), "tcp");
    EXPECT_EQ(ep.failures, 0);
  }
}

INSTANTIATE_TEST_SUITE_P(Api, Failover, with_rdma({}), transport_suffix);

// These depend on nothing in the transport that the two above do not, and UD takes a whole timeout to notice each
// break.
using QuickFailover = Failover;

TEST_P(QuickFailover, TheSecondRailFailsTooDuringTheHandoverOrAfterIt) {
  for (const bool at_once : {true, false}) {
    first_cut_.reset();
    second_cut_.reset();
    const Worker one(on_side(0, 2, true)), other(on_side(1, 2, true));
    const Endpoint forth(one, other.address()), back(other, one.address());
    const size_t port = port_in_use(forth, other, 0);
    Traffic traffic(forth, other, back);
    traffic.post(6);
    const uint64_t packets = packets_sent(port ^ 2);
    first_cut_.emplace(port);
    traffic.post(6);
    at_once ? progress_until([&] { return packets_sent(port ^ 2) > packets + 4; }) : traffic.flush_and_check();
    second_cut_.emplace(port ^ 2);
    traffic.post(6);
    traffic.flush_and_check();
    EXPECT_EQ(transport_of(back), "tcp");
    EXPECT_EQ(forth.failures + back.failures, 0);
  }
}

TEST_P(QuickFailover, AClientAndItsServerGoOnAndACloseUnderWayCompletes) {
  const Worker server(on_side(0, 1, true)), client(on_side(1, 1, true));
  Listener listener(server);
  Endpoint to_server_end(client, to_server(listener.address));
  const Endpoint to_client_end(server, accepting(listener.next()));
  expect_delivery(to_server_end, server);
  expect_delivery(to_client_end, client);
  ASSERT_EQ(transport_of(to_server_end), rdma());
  Traffic traffic(to_server_end, server, to_client_end);
  traffic.post(6);
  first_cut_.emplace(1);
  traffic.post(6);
  EXPECT_EQ(close(to_server_end).wait(), UCS_OK);
  traffic.expect_intact();
  to_client_end.wait_for_failure();
}

TEST_P(QuickFailover, WorkersThatSleepAreWokenForEachStep) {
  const Worker one(on_side(0, 1, true).with_wakeup()), other(on_side(1, 1, true).with_wakeup());
  const Endpoint ep(one, other.address());
  expect_delivery(ep, other);
  Traffic traffic(ep, other);
  first_cut_.emplace(1);
  traffic.post(3);
  sleep_until({one, other}, [&] { return traffic.done(); });
  traffic.flush_and_check();
  EXPECT_EQ(transport_of(ep), "tcp");
}

// The adapter's refusal breaks the lane. The origin is given every chance to finish before the target's next step.
TEST_P(QuickFailover, AFlushReportsAPutThatTheTargetRefusedAmongTheRemains) {
  for (int round = 0; round < 8; ++round) {
    const Worker one(on_side(0, 1, false)), other(on_side(1, 1, false));
    const Endpoint ep(one, other.address());
    expect_delivery(ep, other);
    Bytes heap(8);
    Region region(other, existing(heap));
    const RemoteKey key(ep, region.packed_key());
    region.unmap();
    const uint64_t word = 1;
    const Op written = put(ep, word, region.address(), key), flushed = flush(ep);
    progress_until([&] {
      for (int turn = 0; turn < 100; ++turn) ucp_worker_progress(one);
      return flushed.done();
    });
    EXPECT_EQ(flushed.status(), UCS_ERR_INVALID_ADDR);
    EXPECT_TRUE(same(heap, Bytes(8)));
    expect_delivery(ep, other);
  }
}

TEST_P(QuickFailover, D29WithNoPathLeftThereIsOneErrorThatNamesEachAttempt) {
  const Worker one(on_side(0, 2, true));
  std::optional<Worker> other(on_side(1, 2, true));
  const Endpoint ep(one, other->address());
  expect_delivery(ep, *other);
  first_cut_.emplace(1);
  second_cut_.emplace(3);
  other.reset();
  const Op unheard = send_sync(ep, {}, 1);
  ep.wait_for_failure();
  EXPECT_EQ(unheard.status(), UCS_ERR_ENDPOINT_TIMEOUT);
  EXPECT_THAT(log_.take(), testing::ContainsRegex("no other path worked: .*tcp: .*refused"));
}

INSTANTIATE_TEST_SUITE_P(Api, QuickFailover, testing::Values(Transport::kRc), transport_suffix);

}  // namespace
}  // namespace api_test
