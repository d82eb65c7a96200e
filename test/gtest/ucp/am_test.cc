// Active messages, through the new calls and the old.
#include <algorithm>
#include <optional>

#include "support/am_inbox.h"

namespace api_test {
namespace {

const Options kEager{.flags = UCP_AM_SEND_FLAG_EAGER};
const Options kRendezvous{.flags = UCP_AM_SEND_FLAG_RNDV};
const Options kReply{.flags = UCP_AM_SEND_FLAG_REPLY};
constexpr uint32_t kHoldable = UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA;

ucs_status_t hold(AmMessage& /*message*/) { return UCS_INPROGRESS; }

class Am : public TransportTest {
 protected:
  // Sends a patterned header and payload to id 1, and checks that both arrive.
  AmMessage round_trip(size_t header_size, size_t size, const Options& options, Layout layout = Layout::kContiguous) {
    const Bytes header = pattern(header_size, 1);
    const Buffer source(layout, pattern(size, size));
    const Op sent = am_send(pair_.ep, 1, header, source, options);
    AmMessage message = inbox_.take();
    sent.finish();
    EXPECT_TRUE(same(message.header, header));
    EXPECT_TRUE(same(message.payload, source.contents()));
    return message;
  }

  const Pair pair_{GetParam()};
  // Without WHOLE_MSG, as in MPICH 5, which expects whole messages all the same.
  AmInbox inbox_{pair_.receiver, 1, 0};
};

TEST_P(Am, EverySizeArrivesAndSmallOnesAreEager) {
  for (const size_t size : sizes_up_to(scaled(2 * kMiB))) {
    const AmMessage message = round_trip(size % 23, size, {});
    // Mercury's handler never looks for a rendezvous.
    ASSERT_FALSE(size <= 4096 && message.rendezvous()) << size;
  }
}

TEST_P(Am, FlagsChooseTheProtocolAtAnySizeAndLayout) {
  for (const Layout layout : kLayouts) {
    for (const size_t size : {1, 1000, 70'001, 1'100'000}) {
      SCOPED_TRACE(testing::Message() << size << " bytes in layout " << static_cast<int>(layout));
      EXPECT_FALSE(round_trip(8, size, kEager, layout).rendezvous());
      EXPECT_TRUE(round_trip(8, size, kRendezvous, layout).rendezvous());
    }
  }
}

TEST_P(Am, HeaderMayBeAsLongAsReportedAndNoLonger) {
  const size_t longest = pair_.sender.query(UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER).max_am_header;
  EXPECT_GE(longest, 8000U);
  ASSERT_LE(longest, size_t{INT32_MAX});
  for (const size_t size : {0, 100, 200'000}) round_trip(longest, size, kEager);
  round_trip(longest, 200'000, kRendezvous);

  const StderrCapture quiet;
  const Bytes too_long(longest + 1);
  EXPECT_EQ(am_send(pair_.ep, 1, too_long, {}).wait(), UCS_ERR_INVALID_PARAM);
}

TEST_P(Am, CopiedHeaderMayBeOverwrittenWhileTheSendWaits) {
  const Bytes payload = pattern(30'000);
  const size_t count = scaled(300);
  Ops sends;
  Bytes header(16);
  for (size_t i = 0; i < count; ++i) {
    fill_pattern(header, i);
    sends.push_back(am_send(pair_.ep, 1, header, payload, {.flags = UCP_AM_SEND_FLAG_COPY_HEADER}));
  }
  for (size_t i = 0; i < count; ++i) ASSERT_TRUE(same(inbox_.take().header, pattern(16, i))) << i;
  finish(sends);
}

TEST_P(Am, ReplyEndpointIsTheHandleThatTheReceiverCreated) {
  std::optional<Endpoint> other;
  const Endpoint& back =
      GetParam() == Transport::kSelf ? pair_.ep : other.emplace(pair_.receiver, pair_.sender.address());
  EXPECT_EQ(round_trip(8, 8, {}).reply_ep, nullptr);
  for (const size_t size : {0, 100'000, 1'000'000}) EXPECT_EQ(round_trip(8, size, kReply).reply_ep, ucp_ep_h{back});
}

TEST_P(Am, HandlerCanAnswerAPeerThatItNeverConnectedTo) {
  AmInbox answers(pair_.sender, 2);
  const uint64_t answer = 42;
  Ops replies;
  inbox_.handler = [&](AmMessage& message) {
    replies.push_back(am_send(message.reply_ep, 2, {}, answer, kReply));
    return UCS_OK;
  };
  ucp_ep_h first = round_trip(0, 8, kReply).reply_ep;
  EXPECT_EQ(round_trip(0, 8, kReply).reply_ep, first);
  for (int i = 0; i < 2; ++i) {
    const AmMessage message = answers.take();
    EXPECT_TRUE(same(message.payload, view(&answer, sizeof(answer))));
    EXPECT_EQ(message.reply_ep, ucp_ep_h{pair_.ep});
  }
  finish(replies);
}

TEST_P(Am, HeldDataOutlivesLaterTraffic) {
  AmInbox keeper(pair_.receiver, 2, kHoldable);
  keeper.handler = hold;
  std::vector<AmMessage> held;
  for (size_t i = 0; i < scaled(200); ++i) {
    const Bytes source = pattern(1 + i * i * 3, i);
    am_send(pair_.ep, 2, {}, source, kEager).finish();
    ASSERT_TRUE(held.emplace_back(keeper.next()).may_hold());
  }
  for (int i = 0; i < 20; ++i) round_trip(0, 100'000, kEager);
  for (size_t i = held.size(); i-- > 0;) {
    EXPECT_TRUE(same(view(held[i].data, held[i].length), pattern(1 + i * i * 3, i)));
    ucp_am_data_release(pair_.receiver, held[i].data);
  }
}

TEST_P(Am, LongEagerMessagesPassTheBudgetOneAtATimeAndInOrder) {
  const Pair pair(Config(GetParam()).with("MAX_UNEXPECTED", "1M"));
  AmInbox keeper(pair.receiver, 2, kHoldable);
  keeper.handler = [](AmMessage& message) { return message.length > 1 ? UCS_INPROGRESS : UCS_OK; };
  const Bytes source = pattern((2 << 20) + 1), next(1);
  const Endpoint second(pair.sender, pair.receiver.address());
  Ops sends;
  for (ucp_ep_h sender : std::array<ucp_ep_h, 2>{pair.ep, second}) {
    sends.push_back(am_send(sender, 2, {}, source, kEager));
    sends.push_back(am_send(sender, 2, {}, next));
  }
  for (size_t taken = 0, followers = 0; taken + followers < sends.size();) {
    const AmMessage message = keeper.next();
    if (message.length == 1) {
      ASSERT_LT(followers++, taken);
      continue;
    }
    ++taken;
    EXPECT_TRUE(same(message.payload, source));
    settle();
    EXPECT_EQ(std::ranges::count(keeper.messages, source.size(), &AmMessage::length), 0);
    ucp_am_data_release(pair.receiver, message.data);
  }
  finish(sends);
}

TEST_P(Am, AnEagerMessageOverTheLimitIsRefusedAndTheEndpointGoesOn) {
  const Pair pair(Config(GetParam()).with("MAX_EAGER_AM", "3M"));
  AmInbox inbox(pair.receiver, 2);
  const StderrCapture log;
  const Bytes source((3 << 20) + 1);
  EXPECT_EQ(am_send(pair.ep, 2, {}, source, kEager).wait(), UCS_ERR_EXCEEDS_LIMIT);
  const Op sent = am_send(pair.ep, 2, {}, Data(source.data(), 3 << 20), kEager);
  flush(pair.ep).finish();
  EXPECT_EQ(inbox.next().payload.size(), 3U << 20);
  sent.finish();
}

// Mercury keeps whatever it may, but releases only data that has a length.
TEST_P(Am, EmptyDataNeedsNoRelease) {
  AmInbox keeper(pair_.receiver, 2, kHoldable);
  keeper.handler = [](AmMessage& message) { return message.may_hold() ? UCS_INPROGRESS : UCS_OK; };
  const Bytes header = pattern(8);
  for (size_t i = 0; i < scaled(2000); ++i) {
    am_send(pair_.ep, 2, header, {}).finish();
    ASSERT_EQ(keeper.next().length, 0U);
  }
}

TEST_P(Am, RendezvousCanBeFetchedInsideTheHandler) {
  const Bytes source = pattern(300'001);
  Bytes landed(source.size());
  Op fetched;
  inbox_.handler = [&](AmMessage& message) {
    fetched = am_fetch(pair_.receiver, message.data, landed);
    return UCS_OK;
  };
  am_send(pair_.ep, 1, {}, source, kRendezvous).finish();
  fetched.finish();
  EXPECT_EQ(fetched.length(), source.size());
  EXPECT_TRUE(same(landed, source));
}

TEST_P(Am, RendezvousCanBeFetchedLaterInAnyOrderAndLayout) {
  const Bytes source = pattern(300'001);
  Ops sends;
  for (size_t i = 0; i < std::size(kLayouts); ++i) sends.push_back(am_send(pair_.ep, 1, {}, source, kRendezvous));
  progress_until([&] { return inbox_.messages.size() == sends.size(); });
  settle();
  for (size_t i = sends.size(); i-- > 0;) {
    EXPECT_FALSE(sends[i].done());
    Buffer landed(kLayouts[i], Bytes(source.size()));
    am_fetch(pair_.receiver, inbox_.messages[i].data, landed).finish();
    sends[i].finish();
    EXPECT_TRUE(same(landed.contents(), source));
  }
}

TEST_P(Am, DroppedRendezvousCompletesTheSender) {
  const Bytes source(300'000);
  const Op released = am_send(pair_.ep, 1, {}, source, kRendezvous);
  ucp_am_data_release(pair_.receiver, inbox_.next().data);
  EXPECT_EQ(released.wait(), UCS_OK);

  inbox_.handler = [](AmMessage&) { return UCS_OK; };
  EXPECT_EQ(am_send(pair_.ep, 1, {}, source, kRendezvous).wait(), UCS_OK);
  EXPECT_EQ(inbox_.next().length, source.size());
}

TEST_P(Am, MessageWithoutAHandlerIsDropped) {
  const StderrCapture quiet;
  const Bytes source(300'000);
  { const AmInbox removed(pair_.receiver, 2); }
  for (const unsigned id : {2, 60'000}) {
    EXPECT_EQ(am_send(pair_.ep, id, {}, source, kEager).wait(), UCS_OK);
    EXPECT_NE(am_send(pair_.ep, id, {}, source, kRendezvous).wait(), UCS_INPROGRESS);
  }
  round_trip(8, 8, {});
}

TEST_P(Am, HandlersRunInSendOrderAcrossIdsAndProtocols) {
  AmInbox highest(pair_.receiver, UINT16_MAX);
  std::vector<size_t> lengths;
  inbox_.handler = highest.handler = [&](AmMessage& message) {
    lengths.push_back(message.length);
    return UCS_OK;
  };
  const Bytes source(200'000);
  std::vector<size_t> wanted;
  Ops sends;
  for (size_t i = 1; i <= 60; ++i) {
    const Data data(source.data(), wanted.emplace_back(i % 3 == 0 ? source.size() - i : i));
    sends.push_back(am_send(pair_.ep, i % 2 == 0 ? 1 : UINT16_MAX, {}, data, i % 5 == 0 ? kRendezvous : kEager));
  }
  finish(sends);
  progress_until([&] { return lengths.size() == wanted.size(); });
  EXPECT_EQ(lengths, wanted);
}

TEST_P(Am, OldCallsAreEagerAtAnySizeAndArriveInOnePiece) {
  const auto handler = [](void* arg, void* data, size_t length, ucp_ep_h reply_ep, unsigned /*flags*/) {
    AmMessage& message = static_cast<std::deque<AmMessage>*>(arg)->emplace_back();
    message.payload = copy_of(view(data, length));
    message.reply_ep = reply_ep;
    return UCS_OK;
  };
  ASSERT_EQ(ucp_worker_set_am_handler(pair_.receiver, 0, handler, &inbox_.messages, UCP_AM_FLAG_WHOLE_MSG), UCS_OK);
  for (const size_t size : {0, 24, 16'500, 2'000'001}) {
    for (const Layout layout : {Layout::kContiguous, Layout::kIov}) {
      const Buffer source(layout, pattern(size));
      const Data data = source;
      const unsigned flags = layout == Layout::kIov ? UCP_AM_SEND_FLAG_REPLY : 0;
      ASSERT_EQ(wait(ucp_am_send_nb(pair_.ep, 0, data.buffer, data.count, data.type, ignore_completion, flags)),
                UCS_OK);
      const AmMessage message = inbox_.next();
      EXPECT_TRUE(same(message.payload, pattern(size)));
      EXPECT_EQ(message.reply_ep != nullptr, flags != 0);
    }
  }
}

TEST_P(Am, DataHasTheAlignmentThatTheWorkerAskedFor) {
  for (const size_t alignment : {16, 512}) {
    Config config(GetParam());
    config.worker.field_mask |= UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT;
    config.worker.am_alignment = alignment;
    const Pair pair(config);
    AmInbox inbox(pair.receiver, 1);
    for (const size_t size : {1, 9, 100, 5001, 200'003}) {
      const Bytes header(size % 13);
      const Bytes source = pattern(size);
      am_send(pair.ep, 1, header, source, kEager).finish();
      const AmMessage message = inbox.next();
      EXPECT_EQ(reinterpret_cast<uintptr_t>(message.data) % alignment, 0U) << size;
      EXPECT_TRUE(same(message.payload, source));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Api, Am, every_transport(), transport_suffix);

}  // namespace
}  // namespace api_test
