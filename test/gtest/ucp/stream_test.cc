// Streams: a sequence of bytes for each endpoint, cut wherever the receiver likes.
#include <algorithm>
#include <optional>

#include "support/op.h"

namespace api_test {
namespace {

class Stream : public TransportTest {
 protected:
  ucp_ep_params_t back_params() {
    ucp_ep_params_t params = to_address(address_.data());
    params.field_mask |= UCP_EP_PARAM_FIELD_USER_DATA;
    params.user_data = this;
    return params;
  }

  // With `self`, an endpoint receives what it sends.
  Pair pair_{Config(GetParam()).with("RNDV_THRESH", "128k")};
  const Bytes address_ = pair_.sender.address();
  std::optional<Endpoint> other_;
  Endpoint& back_ = GetParam() == Transport::kSelf ? pair_.ep : other_.emplace(pair_.receiver, back_params());
};

TEST_P(Stream, BytesKeepTheirOrderHoweverBothSidesCutThem) {
  const Bytes source = pattern(scaled(3 * kMiB));
  const auto post_pieces = [](const Bytes& bytes, std::vector<size_t> sizes, const std::function<Op(Data)>& post) {
    Ops ops;
    for (size_t done = 0; done < bytes.size();) {
      const size_t size = std::min(sizes[ops.size() % sizes.size()], bytes.size() - done);
      ops.push_back(post({&bytes[done], size}));
      done += size;
    }
    return ops;
  };
  for (const bool late : {false, true}) {
    Bytes landed(source.size());
    const Ops sends =
        post_pieces(source, {1, 0, 300'000, 17, 70'000, 4096}, [&](Data d) { return stream_send(pair_.ep, d); });
    if (late) settle();
    finish(post_pieces(landed, {5, 100'000, 1, 500'000, 333}, [&](Data d) { return stream_receive(back_, d); }));
    finish(sends);
    EXPECT_TRUE(same(landed, source));
  }
}

TEST_P(Stream, EachDirectionIsItsOwnStream) {
  for (const Layout layout : kLayouts) {
    for (const size_t size : {100, 400'000}) {
      const Buffer source(layout, pattern(size));
      Buffer there(layout, Bytes(size));
      Bytes back_again(size);
      const Op sent = stream_send(pair_.ep, source);
      stream_receive(back_, there).finish();
      const Op returned = stream_send(back_, there);
      stream_receive(pair_.ep, back_again).finish();
      sent.finish();
      returned.finish();
      EXPECT_TRUE(same(back_again, pattern(size)));
    }
  }
}

TEST_P(Stream, PlainReceiveTakesWhatHasArrivedAndWaitAllWaits) {
  const Bytes source = pattern(10);
  Bytes landed(20);
  const Op partial = stream_receive(back_, landed, 0);
  stream_send(pair_.ep, source).finish();
  partial.finish();
  EXPECT_TRUE(same(View(landed).first(partial.length()), source));

  const Op whole = stream_receive(back_, landed);
  stream_send(pair_.ep, source).finish();
  settle();
  EXPECT_FALSE(whole.done());
  stream_send(pair_.ep, source).finish();
  whole.finish();
  EXPECT_EQ(whole.length(), 20U);
  EXPECT_TRUE(same(View(landed).last(10), source));
}

TEST_P(Stream, PlainReceiveEndsOnAWholeElement) {
  const Bytes source = pattern(16);
  Bytes landed(32);
  const Op received = stream_receive(back_, {landed.data(), 4, ucp_dt_make_contig(8)}, 0);
  stream_send(pair_.ep, {source.data(), 5}).finish();
  settle();
  EXPECT_FALSE(received.done());
  stream_send(pair_.ep, {&source[5], 11}).finish();
  received.finish();
  EXPECT_TRUE(received.length() == 8 || received.length() == 16) << received.length();
  EXPECT_TRUE(same(View(landed).first(received.length()), View(source).first(received.length())));
}

TEST_P(Stream, DataCanBeTakenInPlace) {
  size_t length = 0;
  EXPECT_EQ(ucp_stream_recv_data_nb(back_, &length), nullptr);
  const Bytes source = pattern(500'000);
  const Op small = stream_send(pair_.ep, {source.data(), 100});
  const Op large = stream_send(pair_.ep, {&source[100], source.size() - 100});
  Bytes landed(30);
  stream_receive(back_, landed).finish();
  progress_until([&] {
    void* data = ucp_stream_recv_data_nb(back_, &length);
    if (UCS_PTR_IS_PTR(data)) {
      const View piece = view(data, length);
      landed.insert(landed.end(), piece.begin(), piece.end());
      ucp_stream_data_release(back_, data);
    }
    return landed.size() >= source.size() || UCS_PTR_IS_ERR(data);
  });
  small.finish();
  large.finish();
  EXPECT_TRUE(same(landed, source));
}

TEST_P(Stream, PollNamesTheEndpointThatHasData) {
  ucp_stream_poll_ep_t ready[4]{};
  const auto poll = [&] { return ucp_stream_worker_poll(pair_.receiver, ready, std::size(ready), 0); };
  EXPECT_EQ(poll(), 0);
  for (uint64_t word = 1; word <= 2; ++word) {
    stream_send(pair_.ep, word).finish();
    progress_until([&] { return poll() == 1; });
    EXPECT_EQ(ready[0].ep, ucp_ep_h{back_});
    EXPECT_EQ(ready[0].user_data, other_ ? this : nullptr);
    uint64_t landed = 0;
    stream_receive(back_, landed).finish();
    EXPECT_EQ(landed, word);
    EXPECT_EQ(poll(), 0);
  }
}

TEST_P(Stream, ClosingEndsAWaitingReceive) {
  uint64_t word = 0;
  const Op waiting = stream_receive(back_, word);
  close(back_).finish();
  EXPECT_EQ(waiting.wait(), UCS_ERR_CANCELED);
}

TEST_P(Stream, OlderCalls) {
  const Bytes source = pattern(1000);
  Bytes landed(source.size());
  const ucp_datatype_t bytes = ucp_dt_make_contig(1);
  static size_t reported;
  size_t length = reported = 0;
  void* request = ucp_stream_recv_nb(
      back_, landed.data(), landed.size(), bytes, [](void*, ucs_status_t, size_t size) { reported = size; }, &length,
      UCP_STREAM_RECV_FLAG_WAITALL);
  ASSERT_TRUE(UCS_PTR_IS_PTR(request));
  EXPECT_EQ(wait(ucp_stream_send_nb(pair_.ep, source.data(), source.size(), bytes, ignore_completion, 0)), UCS_OK);
  progress_until([&] { return ucp_stream_recv_request_test(request, &length) == UCS_OK; });
  ucp_request_free(request);
  EXPECT_EQ(length, source.size());
  EXPECT_EQ(reported, source.size());
  EXPECT_TRUE(same(landed, source));
}

INSTANTIATE_TEST_SUITE_P(Api, Stream, every_transport(), transport_suffix);

}  // namespace
}  // namespace api_test
