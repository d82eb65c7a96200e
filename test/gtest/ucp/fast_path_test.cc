// The shortest ways through shared memory, which only calls without a callback or a datatype take.
#include <cstring>
#include <random>

#include "support/op.h"

namespace api_test {
namespace {

constexpr ucp_request_param_t kBare{};

class FastPath : public testing::Test {
 protected:
  FastPath() {
    expect_delivery(pair_.ep, pair_.receiver);
    expect_delivery(back_, pair_.sender);
  }

  static void* post(ucp_worker_h worker, Bytes& into, ucp_tag_t tag) {
    return ucp_tag_recv_nbx(worker, into.data(), into.size(), tag, kExact, &kBare);
  }
  static ucs_status_t send_now(ucp_ep_h ep, const Bytes& bytes, ucp_tag_t tag) {
    return wait(ucp_tag_send_nbx(ep, bytes.data(), bytes.size(), tag, &kBare));
  }

  Pair pair_{Config(Transport::kShm)};
  const Bytes address_ = pair_.sender.address();
  Endpoint back_{pair_.receiver, to_address(address_.data())};
};

// Replies that look alike must not be mistaken for no reply, however many idle calls came between.
TEST_F(FastPath, TheNextProgressCallFindsEachReply) {
  Bytes landed(8);
  for (size_t turn = 0; turn < scaled(2000); ++turn) {
    ucp_worker_h worker = turn % 2 == 0 ? pair_.receiver : pair_.sender;
    void* receive = post(worker, landed, 1);
    for (size_t idle = 0; idle < turn / 2 % 47; ++idle) ucp_worker_progress(worker);
    ASSERT_EQ(send_now(turn % 2 == 0 ? pair_.ep : back_, pattern(8, turn), 1), UCS_OK);
    ucp_worker_progress(worker);
    ASSERT_EQ(ucp_request_check_status(receive), UCS_OK) << turn;
    ASSERT_TRUE(same(landed, pattern(8, turn)));
    ucp_request_free(receive);
  }
}

TEST_F(FastPath, ARunOfArrivalsHonoursEveryKindOfReceive) {
  enum Fate { kPolled, kCalledBack, kFreedEarly, kCancelled, kTooSmall, kFates };
  std::mt19937 random(1);
  for (size_t round = 0; round < scaled(200); ++round) {
    const size_t count = 1 + random() % 40;
    std::vector<Bytes> landed(count);
    std::vector<Fate> fates;
    std::vector<void*> requests(count);
    Ops called_back;
    for (size_t i = 0; i < count; ++i) {
      fates.push_back(random() % 2 == 0 ? kPolled : static_cast<Fate>(random() % kFates));
      landed[i].resize(round % 2 == 0 ? 8 : 1 + random() % 60);
      fates[i] == kCalledBack ? called_back.push_back(receive(pair_.receiver, landed[i], 1))
                              : void(requests[i] = post(pair_.receiver, landed[i], 1));
    }
    for (size_t i = count; i-- > 0;) {
      if (fates[i] == kCancelled) ucp_request_cancel(pair_.receiver, requests[i]);
      if (fates[i] == kFreedEarly) ucp_request_free(std::exchange(requests[i], nullptr));
    }
    for (size_t i = 0; i < count; ++i) {
      if (fates[i] == kCancelled) continue;
      ASSERT_EQ(send_now(pair_.ep, pattern(landed[i].size() + (fates[i] == kTooSmall ? 1 : 0), i), 1), UCS_OK);
    }
    expect_delivery(pair_.ep, pair_.receiver);
    finish(called_back);
    for (size_t i = 0; i < count; ++i) {
      const ucs_status_t refusal = fates[i] == kCancelled ? UCS_ERR_CANCELED : UCS_ERR_MESSAGE_TRUNCATED;
      const bool lands = fates[i] != kCancelled && fates[i] != kTooSmall;
      ASSERT_EQ(wait(requests[i]), lands ? UCS_OK : refusal) << round << " " << i;
      ASSERT_TRUE(same(landed[i], lands ? pattern(landed[i].size(), i) : Bytes(landed[i].size())));
    }
  }
}

// Long enough for the reader to try each of its ways to keep pace, and for the writer to claim lines in every lap.
TEST_F(FastPath, ALongStreamBetweenTwoThreadsArrivesWhole) {
  constexpr size_t kWindow = 48;
  const size_t windows = scaled(1500);
  const Bytes source = pattern(8 * kKiB);
  in_threads(2, [&](size_t thread) {
    const Driving own{thread == 0 ? pair_.sender : pair_.receiver};
    std::vector<Bytes> landed(kWindow, Bytes(source.size()));
    Bytes nothing(1);
    for (size_t window = 0; window < windows; ++window) {
      const size_t count = window % 5 == 0 ? 1 : kWindow;
      const size_t size = count == 1 ? 2000 + window % 5000 : 49 + window * 37 % 1900;
      std::vector<void*> requests;
      for (size_t i = 0; i < count; ++i) {
        requests.push_back(thread == 0 ? ucp_tag_send_nbx(pair_.ep, &source[i], size, 1, &kBare)
                                       : post(pair_.receiver, landed[i], 1));
      }
      for (size_t i = 0; i < count; ++i) {
        require(wait(requests[i]), "a message");
        EXPECT_TRUE(thread == 0 || std::memcmp(landed[i].data(), &source[i], size) == 0) << window << " " << i;
      }
      require(thread == 0 ? wait(post(pair_.sender, nothing, 2)) : send_now(back_, nothing, 2), "a reply");
    }
  });
}

TEST_F(FastPath, AStreamsMediumSendsSurviveAFullRingAndALateReceiver) {
  const Bytes source = pattern(scaled(6 * kMiB) + kMiB);
  Ops sends;
  for (size_t done = 0; done < source.size();) {
    const size_t size = std::min(32'769 + sends.size() * 45'677 % 240'000, source.size() - done);
    sends.push_back(stream_send(pair_.ep, {&source[done], size}));
    done += size;
  }
  settle();
  Bytes landed(source.size());
  stream_receive(back_, landed).finish();
  finish(sends);
  EXPECT_TRUE(same(landed, source));
}

}  // namespace
}  // namespace api_test
