// Work whose peer is not making progress, has closed first or has already gone.
#include <optional>

#include "support/region.h"

namespace api_test {
namespace {

// Two workers on shared memory, of which the second can leave.
class AbsentPeer : public testing::Test {
 protected:
  const Config config_{Transport::kShm};
  const Worker here_{config_};
  std::optional<Worker> there_{std::in_place, config_};
  Endpoint ep_{here_, there_->address()};
};

// ADIOS2's writer sleeps while its readers fetch.
TEST_F(AbsentPeer, GetsOfHeapMemoryNeedNoProgressFromTheTarget) {
  Bytes memory = pattern(kMiB);
  const Region region(*there_, existing(memory));
  const RemoteKey key(ep_, region.packed_key());
  {
    const Driving only{here_};
    for (const size_t size : {size_t{8}, size_t{5000}, kMiB, size_t{1}}) {
      Bytes landed(size);
      get(ep_, landed, region.address(), key).finish();
      EXPECT_TRUE(same(landed, View(memory).first(size)));
    }
    flush(ep_).finish();
  }
  // A user whose gets all completed at once would never learn that the target is back.
  uint64_t word = 0;
  const Op next = get(ep_, word, region.address(), key);
  EXPECT_FALSE(next.immediate());
  next.finish();
  // The answers that were not waited for must not be taken for this one's.
  settle();
  uint64_t one = 1;
  uint64_t before = 0;
  const uint64_t wanted = region.word(1);
  atomic(ep_, UCP_ATOMIC_OP_ADD, one, region.address() + 8, key, &before).finish();
  EXPECT_EQ(before, wanted);
}

// Enough bytes go by for the receiver to try having them sent through the ring, which a message
// of this size does not fit.
TEST_F(AbsentPeer, LargeMessagesArriveThoughTheSenderStopsProgressing) {
  for (const bool sender_starts : {false, true}) {
    const Endpoint ep(here_, there_->address());
    Bytes landed(5 * kMiB);
    for (ucp_tag_t tag = 0; tag < 10; ++tag) {
      const Bytes source = pattern(landed.size(), tag);
      const Op received = receive(*there_, landed, tag);
      const Op sent = send(ep, source, tag);
      for (int turn = 0; sender_starts && turn < 2; ++turn) progress();
      {
        const Driving only{*there_};
        received.finish();
      }
      ASSERT_TRUE(same(landed, source));
      if (tag % 2 == 0) expect_delivery(ep, *there_);
      sent.finish();
    }
    // This one is pulled whatever the timings say, behind any data that was not waited for.
    const Bytes source = pattern(kMiB);
    Buffer packed(Layout::kGeneric, source);
    const Op sent = send(ep, packed, 1);
    receive(*there_, {landed.data(), source.size()}, 1).finish();
    sent.finish();
    EXPECT_TRUE(same(View(landed).first(source.size()), source));
  }
}

TEST_F(AbsentPeer, AStaleKeyIsNotReadWithoutTheTarget) {
  Bytes memory = pattern(kMiB);
  Region region(*there_, existing(memory));
  const RemoteKey key(ep_, region.packed_key());
  region.unmap();
  Bytes landed(kMiB, 0xee);
  EXPECT_EQ(get(ep_, landed, region.address(), key).wait(), UCS_ERR_INVALID_ADDR);
  EXPECT_TRUE(same(landed, Bytes(kMiB, 0xee)));
}

// Mercury never flushes.
TEST_F(AbsentPeer, CloseSucceedsIfThePeerTookEveryPutBeforeItLeft) {
  uint64_t target = 0;
  uint64_t value = 7;
  {
    const Region region(*there_, map_params(&target, sizeof target));
    const RemoteKey key(ep_, region.packed_key());
    put(ep_, value, region.address(), key).finish();
    expect_delivery(ep_, *there_);
  }
  there_.reset();
  EXPECT_EQ(close(ep_).wait(), UCS_OK);
  EXPECT_EQ(target, value);
}

TEST_F(AbsentPeer, StreamDataOutlivesItsSenderAndPrecedesTheEndpoint) {
  const Bytes senders_address = there_->address();
  const Bytes source = pattern(100);
  {
    const Worker reader(Config{Transport::kAll});
    {
      const Driving only{*there_};
      Endpoint to_reader(*there_, reader.address());
      stream_send(to_reader, source).finish();
      close(to_reader).finish();
    }
    there_.reset();
    const Endpoint from_sender(reader, senders_address);
    Bytes landed(source.size());
    stream_receive(from_sender, landed).finish();
    EXPECT_TRUE(same(landed, source));
  }
}

TEST_F(AbsentPeer, FlushWaitsUntilALargeStreamSendNeedsItsBufferNoMore) {
  const Endpoint back(*there_, here_.address());
  Bytes source = pattern(kMiB);
  Bytes landed(kMiB);
  const Op received = stream_receive(back, landed);
  const Op sent = stream_send(ep_, source);
  flush(ep_).finish();
  fill_pattern(source, 99);
  received.finish();
  EXPECT_TRUE(same(landed, pattern(kMiB)));
}

TEST_F(AbsentPeer, CloseTakesBackASendThatNeitherSideWaitsFor) {
  Endpoint back(*there_, here_.address());
  const Bytes source = pattern(kMiB);
  const ucp_request_param_t plain{};
  void* request = ucp_tag_send_nbx(ep_, source.data(), source.size(), 1, &plain);
  ASSERT_TRUE(UCS_PTR_IS_PTR(request));
  ucp_request_free(request);
  wait_for_arrival(*there_, 1);
  close(back).finish();
  EXPECT_EQ(close(ep_).wait(), UCS_OK);
}

// MPICH 5.0 passes such pointers.
TEST_F(AbsentPeer, CancelIgnoresWhatIsNoRequest) {
  Bytes noise(1024, 1);
  ucp_request_cancel(here_, &noise[512]);
  EXPECT_TRUE(same(noise, Bytes(1024, 1)));
  expect_delivery(ep_, *there_);
}

}  // namespace
}  // namespace api_test
