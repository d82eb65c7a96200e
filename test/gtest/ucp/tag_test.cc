// Tag matching: sizes, masks, order, probes, synchronous sends, cancellation and truncation.
#include <cstring>

#include "support/op.h"

namespace api_test {
namespace {

using Tag = TransportTest;

constexpr size_t kEagerAndRendezvous[] = {0, 8, 900, 300 * kKiB};

// Sends every size to a receive that is posted before or after the message arrives.
void sweep(const Config& config, size_t limit, bool expected) {
  const Pair pair(config);
  for (const size_t size : sizes_up_to(scaled(limit))) {
    SCOPED_TRACE(size);
    // Both buffers are misaligned, and the receive has room to spare that must stay untouched.
    const Bytes source = pattern(size + 1, size);
    Bytes landed(size + 16, 0xee);
    Bytes wanted = landed;
    memcpy(&wanted[3], source.data() + 1, size);
    const Data room(&landed[3], size + 8);

    Op received = expected ? receive(pair.receiver, room, size) : Op();
    const Op sent = send(pair.ep, {source.data() + 1, size}, size);
    if (!expected) {
      ASSERT_EQ(wait_for_arrival(pair.receiver, size).length, size);
      received = receive(pair.receiver, room, size);
    }
    received.finish();
    sent.finish();
    ASSERT_EQ(received.length(), size);
    ASSERT_EQ(received.tag(), size);
    ASSERT_TRUE(same(landed, wanted));
  }
}

TEST_P(Tag, ExpectedMessagesOfEverySize) { sweep(GetParam(), 4 * kMiB, true); }
TEST_P(Tag, UnexpectedMessagesOfEverySize) { sweep(GetParam(), 4 * kMiB, false); }

TEST_P(Tag, EagerAtEverySize) {
  for (const bool expected : {true, false}) sweep(Config(GetParam()).without_rendezvous(), kMiB, expected);
}

TEST_P(Tag, RendezvousAtEverySize) {
  for (const bool expected : {true, false}) sweep(Config(GetParam()).with("RNDV_THRESH", "1"), 256 * kKiB, expected);
}

// Header sizes put the limits of inline, record and fragment sizes at unknown places between the powers of two.
TEST_P(Tag, PingPongAtEverySmallSize) {
  const Pair pair(GetParam());
  const Endpoint back(pair.receiver, pair.sender.address());
  for (size_t size = 0; size < 300; ++size) {
    expect_delivery(pair.ep, pair.receiver, size);
    expect_delivery(back, pair.sender, size);
  }
}

TEST_P(Tag, MaskChoosesTheBitsThatCount) {
  struct Case {
    ucp_tag_t wanted, mask, miss, hit;
  };
  const Pair pair(GetParam());
  for (const Case& c : {Case{5, kExact, 5 | 1ULL << 63, 5}, Case{kExact, kExact, kExact - 1, kExact},
                        Case{0xdead'0000'0007, 0xffffffff, 8, 0xbeef'0000'0007},
                        Case{9, 0x800000ffffffffff, 9 | 1ULL << 63, 9 | 1ULL << 50},
                        Case{0x1111, 0x5555555555555555, 0x1110, 0xaaaaaaaaaaaabbbb}}) {
    for (const bool expected : {true, false}) {
      SCOPED_TRACE(testing::Message() << std::hex << "mask " << c.mask << " expected " << expected);
      Op received = expected ? receive(pair.receiver, {}, c.wanted, c.mask) : Op();
      send(pair.ep, {}, c.miss).finish();
      send(pair.ep, {}, c.hit).finish();
      if (!expected) {
        wait_for_arrival(pair.receiver, c.hit);
        received = receive(pair.receiver, {}, c.wanted, c.mask);
      }
      received.finish();
      EXPECT_EQ(received.tag(), c.hit);
      expect_pattern(pair.receiver, 0, c.miss);
    }
  }
}

TEST_P(Tag, OldestReceiveWinsWhateverItsMask) {
  const Pair pair(GetParam());
  const ucp_tag_t masks[] = {0xff, kExact, kAnyTag, 0xf0, kExact, 0xff, kAnyTag, 0xffff};
  uint64_t landed[std::size(masks)]{};
  Ops receives;
  for (size_t i = 0; i < std::size(masks); ++i) receives.push_back(receive(pair.receiver, landed[i], 0x42, masks[i]));
  for (uint64_t i = 0; i < std::size(masks); ++i) send(pair.ep, i, 0x42).finish();
  finish(receives);
  for (size_t i = 0; i < std::size(masks); ++i) EXPECT_EQ(landed[i], i);
}

TEST_P(Tag, OldestMessageWinsWhateverTheMask) {
  const Pair pair(GetParam());
  for (const ucp_tag_t tag : {0x21, 0x12, 0x11, 0x22, 0x13, 0x31}) send(pair.ep, {}, tag).finish();
  wait_for_arrival(pair.receiver, 0x31);
  const auto matched = [&](ucp_tag_t tag, ucp_tag_t mask) {
    const Op op = receive(pair.receiver, {}, tag, mask);
    op.finish();
    return op.tag();
  };
  EXPECT_EQ(matched(0x10, 0xf0), 0x12U);
  EXPECT_EQ(matched(0x02, 0x0f), 0x22U);
  EXPECT_EQ(matched(0x11, kExact), 0x11U);
  EXPECT_EQ(matched(0x10, 0xf0), 0x13U);
  EXPECT_EQ(matched(0, kAnyTag), 0x21U);
  EXPECT_EQ(matched(0x01, 0x0f), 0x31U);
  EXPECT_FALSE(is_queued(pair.receiver, 0, kAnyTag));
}

TEST_P(Tag, SendOrderHoldsAcrossProtocols) {
  const Pair pair(Config(GetParam()).with("RNDV_THRESH", "128k"));
  constexpr size_t kSizes[] = {200 * kKiB, 8, 100 * kKiB, 0, 3000, 129 * kKiB, 16};
  constexpr size_t kCount = 35;
  for (const size_t posted_early : {size_t{0}, kCount / 2, kCount}) {
    std::vector<Bytes> sources(kCount);
    std::vector<Bytes> landed(kCount, Bytes(kSizes[0]));
    Ops receives;
    Ops sends;
    const auto post_up_to = [&](size_t count) {
      while (receives.size() < count) receives.push_back(receive(pair.receiver, landed[receives.size()], 0, kAnyTag));
    };
    post_up_to(posted_early);
    for (size_t i = 0; i < kCount; ++i) {
      sources[i] = pattern(kSizes[i % std::size(kSizes)], i);
      sends.push_back((i % 5 == 0 ? send_sync : send)(pair.ep, sources[i], i, {}));
    }
    progress();
    post_up_to(kCount);
    finish(receives);
    finish(sends);
    for (size_t i = 0; i < kCount; ++i) {
      ASSERT_EQ(receives[i].tag(), i);
      ASSERT_TRUE(same(view(landed[i].data(), receives[i].length()), sources[i]));
    }
  }
}

TEST_P(Tag, ProbeLeavesTheMessageUnlessAskedToRemoveIt) {
  const Pair pair(Config(GetParam()).with_rendezvous());
  for (const size_t size : kEagerAndRendezvous) {
    const Bytes first = pattern(size, 1);
    const Bytes second = pattern(size + 1, 7);
    const Op first_sent = send(pair.ep, first, 7);
    const Op second_sent = send(pair.ep, second, 7);
    EXPECT_EQ(wait_for_arrival(pair.receiver, 7).length, size);
    EXPECT_FALSE(is_queued(pair.receiver, 6));

    ucp_tag_recv_info_t info{};
    ucp_tag_message_h message = ucp_tag_probe_nb(pair.receiver, 3, 3, 1, &info);
    ASSERT_NE(message, nullptr);
    EXPECT_EQ(info.sender_tag, 7U);
    EXPECT_EQ(info.length, size);
    expect_pattern(pair.receiver, size + 1, 7);

    Bytes landed(size);
    const Op received = receive(pair.receiver, landed, message);
    received.finish();
    EXPECT_EQ(received.tag(), 7U);
    EXPECT_EQ(received.length(), size);
    EXPECT_TRUE(same(landed, first));
    first_sent.finish();
    second_sent.finish();
  }
}

TEST_P(Tag, MatchedReceiveOfAMessageThatIsStillArriving) {
  const Pair pair(Config(GetParam()).without_rendezvous());
  const Bytes source = pattern(scaled(8 * kMiB));
  Bytes landed(source.size());
  const Op sent = send(pair.ep, source, 1);
  ucp_tag_recv_info_t info{};
  ucp_tag_message_h message = nullptr;
  progress_until([&] { return (message = ucp_tag_probe_nb(pair.receiver, 1, kExact, 1, &info)) != nullptr; });
  EXPECT_EQ(info.length, source.size());
  progress();
  receive(pair.receiver, landed, message).finish();
  sent.finish();
  EXPECT_TRUE(same(landed, source));
}

TEST_P(Tag, SynchronousSendCompletesOnlyAfterTheMatch) {
  const Pair pair(Config(GetParam()).with_rendezvous());
  for (const size_t size : kEagerAndRendezvous) {
    const Bytes source = pattern(size, 1);
    const Op sent = send_sync(pair.ep, source, 1);
    wait_for_arrival(pair.receiver, 1);
    settle();
    EXPECT_FALSE(sent.done()) << size;
    expect_pattern(pair.receiver, size, 1);
    sent.finish();
  }
}

TEST_P(Tag, CancelledReceiveMatchesNothing) {
  const Pair pair(GetParam());
  uint64_t landed[3]{};
  Ops receives;
  for (uint64_t& word : landed) receives.push_back(receive(pair.receiver, word, 1));
  receives[1].cancel(pair.receiver);
  EXPECT_EQ(receives[1].wait(), UCS_ERR_CANCELED);
  for (const uint64_t word : {10, 20}) send(pair.ep, word, 1).finish();
  receives[0].finish();
  receives[2].finish();
  EXPECT_EQ(landed[0], 10U);
  EXPECT_EQ(landed[1], 0U);
  EXPECT_EQ(landed[2], 20U);
}

TEST_P(Tag, CancelledLargeSendCompletesThoughNobodyReceivesIt) {
  const Pair pair(Config(GetParam()).with_rendezvous());
  const Bytes source = pattern(kMiB);
  const Op sent = send(pair.ep, source, 1);
  wait_for_arrival(pair.receiver, 1);
  sent.cancel(pair.sender);
  const ucs_status_t status = sent.wait();
  EXPECT_TRUE(status == UCS_ERR_CANCELED || status == UCS_OK) << testing::PrintToString(status);
  expect_delivery(pair.ep, pair.receiver);
}

TEST_P(Tag, TruncationReportsTheMessageAndSparesWhatFollows) {
  const Pair pair(Config(GetParam()).with("RNDV_THRESH", "256k"));
  const Options with_callback{.attributes = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
  for (const size_t size : {size_t{1}, size_t{64}, 200 * kKiB, 300 * kKiB}) {
    for (const bool expected : {true, false}) {
      SCOPED_TRACE(testing::Message() << size << " expected " << expected);
      const Bytes source = pattern(size);
      Bytes landed(size, 0xee);
      const Data room(landed.data(), size / 2);
      Op received = expected ? receive(pair.receiver, room, 0, kAnyTag, with_callback) : Op();
      const Op sent = send(pair.ep, source, 9);
      if (!expected) {
        wait_for_arrival(pair.receiver, 9);
        received = receive(pair.receiver, room, 0, kAnyTag, with_callback);
      }
      EXPECT_EQ(received.wait(), UCS_ERR_MESSAGE_TRUNCATED);
      EXPECT_EQ(received.tag(), 9U);
      EXPECT_EQ(received.length(), size);
      EXPECT_EQ(sent.wait(), UCS_OK);
      expect_delivery(pair.ep, pair.receiver);
      EXPECT_TRUE(same(View(landed).subspan(room.count), Bytes(size - room.count, 0xee)));
    }
  }
}

TEST_P(Tag, ReplacedPagesAreSentWithTheirNewContents) {
  const Pair pair(Config(GetParam()).with_rendezvous());
  const Pages pages(kMiB);
  for (ucp_tag_t round = 0; round < 3; ++round) {
    ASSERT_EQ(mmap(pages.data(), kMiB, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
              pages.data());
    fill_pattern({pages.data(), kMiB}, round);
    const Op sent = send(pair.ep, {pages.data(), kMiB}, round);
    expect_pattern(pair.receiver, kMiB, round);
    sent.finish();
  }
}

INSTANTIATE_TEST_SUITE_P(Api, Tag, every_transport(), transport_suffix);

}  // namespace
}  // namespace api_test
