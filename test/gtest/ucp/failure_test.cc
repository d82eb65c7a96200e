// The edges of ending a lane, as a user meets them on each real transport. The numbers are those of
// core/discard_test.cc, which has all thirty over a scripted lane. Of the rest:
//   D1, D11, D19  depend on when a lane answers a flush, which a user cannot choose. test/sim gives every answer.
//   D10, D12, D21 are in close_test.cc.
//   D13, D20, D27, D29  need a lane to be replaced. On RC and UD they are in failover_test.cc, and for a lane
//                 that never connects in test/hosts. Once shared memory, TCP or a worker's lane to itself has failed,
//                 none follows.
//   D28           cannot arise: a transport is tried only when the one before it has failed.
#include <deque>
#include <optional>
#include <thread>

#include "support/region.h"

namespace api_test {
namespace {

// A worker's endpoints to itself pair with each other only if they say so.
ucp_ep_params_t to_other_end(const Bytes& address) {
  ucp_ep_params_t params = to_address(address.data());
  params.field_mask |= UCP_EP_PARAM_FIELD_FLAGS;
  params.flags = UCP_EP_PARAMS_FLAGS_NO_LOOPBACK;
  return params;
}

class Teardown : public TransportTest {
 protected:
  // Two endpoints that share a lane.
  struct Ends {
    explicit Ends(Teardown& test)
        : near(*test.here_, to_other_end(test.there().address())),
          far(test.there(), to_other_end(test.here_->address())) {
      expect_delivery(near, test.there());
      expect_delivery(far, *test.here_);
    }

    // Makes the near one fail.
    void cut() { close(far, UCP_EP_CLOSE_FLAG_FORCE).finish(); }

    Endpoint near, far;
  };

  Teardown() {
    if (GetParam() != Transport::kSelf) there_.emplace(config_);
  }

  const Worker& there() const { return there_ ? *there_ : *here_; }

  // Sends, with no progress, until some have to wait.
  void fill(ucp_ep_h ep, size_t size = 7000) {
    for (size_t waiting = 0; waiting < 8; waiting += backlog_.back().done() ? 0 : 1)
      backlog_.push_back(send(ep, {chunk_.data(), size}, 77));
  }

  // One that only the endpoint's end can complete.
  static Op unmatched(ucp_ep_h ep, const Options& options = {}) { return send_sync(ep, {}, 78, options); }

  const StderrCapture quiet_;
  const Config config_ = Config(GetParam()).with_errors().with("RNDV_THRESH", "64k");
  const Bytes chunk_ = pattern(7000), large_ = pattern(kMiB);
  Ops backlog_;
  std::optional<Worker> here_{config_}, there_;
};

TEST_P(Teardown, D2AndD26DestroyEndsEndpointsThatAreStillConnecting) {
  const Bytes address = there().address();
  Ops ops;
  for (int i = 0; i < 8; ++i) {
    Endpoint ep(*here_, to_other_end(address));
    ops.push_back(unmatched(ep));
    ops.push_back(send(ep, large_, 1));
    ep.release();
  }
  here_.reset();
  for (const Op& op : ops) EXPECT_EQ(op.status(), UCS_ERR_CANCELED);
}

TEST_P(Teardown, D3AndD4EachWayOfEndingLeavesNothingForTheNext) {
  for (int round = 0; round < 3; ++round) {
    Ends failing(*this), forced(*this), closed(*this);
    const Op lost = unmatched(failing.near), cancelled = unmatched(forced.near);
    failing.cut();
    close(forced.near, UCP_EP_CLOSE_FLAG_FORCE).finish();
    EXPECT_EQ(lost.wait(), UCS_ERR_CONNECTION_RESET);
    EXPECT_EQ(cancelled.wait(), UCS_ERR_CANCELED);
    EXPECT_EQ(close(closed.near).wait(), UCS_OK);
    EXPECT_EQ(close(closed.far).wait(), UCS_OK);
  }
}

TEST_P(Teardown, D5DestroyFinishesTheDiscardsUnderWay) {
  Ends forced(*this), closing(*this), failing(*this);
  fill(forced.near);
  fill(closing.near);
  const Op offered = send(failing.near, large_, 1), closed = close(closing.near), flushed = flush(*here_);
  close(forced.near, UCP_EP_CLOSE_FLAG_FORCE).finish();
  for (Ends* ends : {&forced, &closing, &failing}) ends->cut();
  failing.near.release();
  here_.reset();
  for (const Op& op : backlog_) ASSERT_TRUE(op.done());
  EXPECT_TRUE(offered.done() && closed.done() && flushed.done());
}

TEST_P(Teardown, D6BothSidesHangUpAtOnce) {
  for (int round = 0; round < 20; ++round) {
    Ends ends(*this);
    const Op one = send(ends.near, large_, 1), other = send(ends.far, large_, 1);
    ends.cut();
    close(ends.near, UCP_EP_CLOSE_FLAG_FORCE).finish();
    EXPECT_LT(one.wait(), UCS_OK);
    EXPECT_LT(other.wait(), UCS_OK);
    EXPECT_EQ(ends.near.failures + ends.far.failures, 0);
  }
}

TEST_P(Teardown, D7AndD16AFailureEndsAFlushOrCloseThatWaitsForRoomAfterEarlierWork) {
  for (const bool closing : {false, true}) {
    Ends ends(*this);
    const Op first = unmatched(ends.near);
    ends.cut();
    fill(ends.near);
    const Op last = closing ? close(ends.near) : flush(ends.near);
    const ucs_status_t status = last.wait();
    EXPECT_EQ(first.wait(), UCS_ERR_CONNECTION_RESET);
    for (const Op& op : backlog_) ASSERT_TRUE(op.done());
    // A socket may take the whole backlog before it learns that nobody reads.
    const bool may_succeed = !closing && backlog_.back().status() == UCS_OK;
    EXPECT_TRUE(status == UCS_ERR_CONNECTION_RESET || (may_succeed && status == UCS_OK)) << status;
  }
}

TEST_P(Teardown, D8AClosedEndpointOutlivesItsAccesses) {
  Bytes heap = large_, landed(large_.size());
  const Region region(there(), existing(heap));
  Ends ends(*this);
  std::optional<RemoteKey> key(std::in_place, ends.near, region.packed_key());
  const Op got = get(ends.near, landed, region.address(), *key),
           written = put(ends.near, large_, region.address(), *key);
  key.reset();
  close(ends.near, UCP_EP_CLOSE_FLAG_FORCE).finish();
  EXPECT_TRUE(written.wait() == UCS_OK || written.status() == UCS_ERR_CANCELED);
  EXPECT_TRUE(got.wait() == UCS_ERR_CANCELED || same(landed, large_));
  fill_pattern(landed, 5);
  ends.far.wait_for_failure();
  EXPECT_TRUE(same(landed, pattern(landed.size(), 5)));
}

TEST_P(Teardown, D9AndD18AndD22WorkPostedByAnAbortedRequestFailsAtOnce) {
  Ends ends(*this);
  std::vector<ucs_status_t> seen;
  const auto post_more = [&] {
    for (const Op& op : {send(ends.near, chunk_, 1), send(ends.near, large_, 1)}) seen.push_back(op.status());
  };
  const Op first = unmatched(ends.near, {.then = post_more}), second = unmatched(ends.near, {.then = post_more});
  ends.cut();
  ends.near.wait_for_failure();
  post_more();
  EXPECT_EQ(seen, std::vector(6, UCS_ERR_CONNECTION_RESET));
  EXPECT_EQ(flush(*here_).wait(), UCS_OK);
}

TEST_P(Teardown, D14AndD15AndD30ACloseJoinsTheTeardownUnderWay) {
  for (const bool from_handler : {false, true}) {
    Ends ends(*this);
    const auto close_again = [&] { EXPECT_EQ(close(ends.near, UCP_EP_CLOSE_FLAG_FORCE).status(), UCS_OK); };
    if (from_handler) ends.near.on_failure = close_again;
    const Op first = unmatched(ends.near, {.then = from_handler ? std::function<void()>() : close_again});
    const Op second = unmatched(ends.near);
    ends.cut();
    EXPECT_EQ(second.wait(), UCS_ERR_CONNECTION_RESET);
    settle();
    EXPECT_EQ(ends.near.failures, from_handler ? 1 : 0);
  }
}

TEST_P(Teardown, D17CallbacksWaitForTheWorkersOwnProgress) {
  Ends ends(*this);
  std::thread::id handled_by;
  ends.near.on_failure = [&] { handled_by = std::this_thread::get_id(); };
  const Op waiting = unmatched(ends.near);
  ends.cut();
  {
    const Driving nobody{};
    settle();
  }
  EXPECT_TRUE(!waiting.done() && ends.near.failures == 0);
  ends.near.wait_for_failure();
  EXPECT_EQ(handled_by, std::this_thread::get_id());
}

TEST_P(Teardown, D23SeventyThousandRequestsEachFailOnce) {
  Ends ends(*this);
  Ops ops(scaled(70'000));
  for (Op& op : ops) op = unmatched(ends.near);
  ends.cut();
  ends.near.wait_for_failure();
  for (const Op& op : ops) ASSERT_EQ(op.status(), UCS_ERR_CONNECTION_RESET);
}

TEST_P(Teardown, D24AndD25AWorkerFlushOutlastsADrainThatIsCutShort) {
  Ends ends(*this);
  const Op unheard = unmatched(ends.far);
  const Op peer_closing = close(ends.far);
  fill(ends.near);
  const Op closed = close(ends.near);
  if (there_) {
    there_.reset();
  } else {
    receive(*here_, {}, 78).finish();
  }
  EXPECT_LE(closed.wait(), UCS_OK);
  EXPECT_LE(flush(*here_).wait(), UCS_OK);
  settle();
  EXPECT_TRUE(flush(*here_).immediate());
  EXPECT_TRUE(unheard.done() && peer_closing.done());
}

TEST_P(Teardown, AnEndpointThatManyWorkerFlushesFoundIdleIsFlushedWhenUsedAgain) {
  Bytes heap(8);
  const Region region(there(), existing(heap));
  const Ends ends(*this);
  const RemoteKey key(ends.near, region.packed_key());
  for (uint64_t round = 1; round < 4; ++round) {
    settle();
    for (int i = 0; i < 40; ++i) flush(*here_).finish();
    const Op written = put(ends.near, round, region.address(), key);
    flush(*here_).finish();
    EXPECT_EQ(region.word(), round);
    written.finish();
    for (int i = 0; i < 40; ++i) flush(*here_).finish();
    expect_delivery(ends.far, *here_, kMiB);
  }
}

TEST_P(Teardown, TenThousandEndpointsFromAStoredAddressCostNoDescriptorOrMapping) {
  const Config config(GetParam());
  const Pair pair(config);
  const Bytes address = pair.receiver.address();
  expect_delivery(pair.ep, pair.receiver);
  const size_t descriptors = open_descriptors(), mappings = memory_mappings();
  std::deque<Endpoint> endpoints;
  for (size_t i = 0; i < scaled(10'000); ++i) endpoints.emplace_back(pair.sender, address);
  EXPECT_LE(open_descriptors(), descriptors);
  EXPECT_LE(memory_mappings(), mappings + 100) << "more than the allocator's own";
  expect_delivery(endpoints.back(), pair.receiver);
}

INSTANTIATE_TEST_SUITE_P(Api, Teardown, every_transport(), transport_suffix);

using Parting = Teardown;

// The receiver's lane is full when it takes the message, so that its receipt has to wait.
TEST_P(Parting, AReceiverThatLeavesWithAFullLaneStillReportsWhatItReceived) {
  Ends ends(*this);
  const Op sent = send_sync(ends.near, chunk_, 1);
  wait_for_arrival(*there_, 1);
  fill(ends.far, 8);
  Bytes landed(chunk_.size());
  EXPECT_EQ(receive(*there_, landed, 1).status(), UCS_OK);
  ends.far.release();
  const std::jthread sender([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const Driving only{*here_};
    EXPECT_EQ(sent.wait(), UCS_OK);
  });
  there_.reset();
}

INSTANTIATE_TEST_SUITE_P(Api, Parting, transports_between_workers(), transport_suffix);

}  // namespace
}  // namespace api_test
