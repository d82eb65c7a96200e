// What was sent arrives, whatever the sender does next.
#include <sys/wait.h>
#include <unistd.h>

#include "station.h"

namespace uct::tcp {
namespace {

class TcpDelivery : public testing::Test {
 protected:
  static constexpr size_t kSize = 1000;

  End& open_end(Node& sender) {
    End& end = sender.connect(receiver_, 0);
    drive({&sender}, [&] { return end.lane->reserve(0) != nullptr; });
    return end;
  }
  Lane& open_lane(Node& sender) { return *open_end(sender).lane; }

  // Stops early if the lane is full.
  size_t burst(Lane& lane, size_t count) const {
    size_t sent = 0;
    while (sent < count && lane.send(2, sent, payload_)) ++sent;
    return sent;
  }

  const End& expect_records(size_t count) {
    drive({&receiver_}, [&] { return !receiver_.adopted.empty(); });
    const End& end = *receiver_.adopted.front();
    drive({&receiver_}, [&] { return end.received.size() >= count || end.failure.has_value(); });
    EXPECT_EQ(end.received.size(), count);
    for (size_t i = 0; i < end.received.size(); ++i) EXPECT_TRUE((end.received[i] == Record{2, i, payload_})) << i;
    return end;
  }

  // The sender is a process that ends in that way straight after its burst.
  void expect_burst_to_outlive(size_t count, void (*leave)(int)) {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer cannot start threads in the child of a process that has some";
#endif
    ASSERT_EQ(fflush(nullptr), 0);
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      Node sender = station();
      leave(burst(open_lane(sender), count) == count ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFEXITED(status));
    expect_records(count);
  }

  const std::vector<std::byte> payload_ = pattern(0, kSize);
  Node receiver_ = station();
};

TEST_F(TcpDelivery, BurstNeedsNoLaterCall) {
  Node sender = station();
  expect_records(burst(open_lane(sender), 100));
}

TEST_F(TcpDelivery, WhatAFullSocketRefusedNeedsNoLaterCall) {
  Node sender = station();
  expect_records(burst(open_lane(sender), SIZE_MAX));
}

TEST_F(TcpDelivery, FullLaneMayBeDestroyedWithInputUnread) {
  Node sender = station();
  End& near = open_end(sender);
  const size_t count = burst(*near.lane, SIZE_MAX);
  drive({&receiver_}, [&] { return !receiver_.adopted.empty(); });
  ASSERT_TRUE(receiver_.adopted.front()->lane->send(2, 0, payload_));
  near.lane.reset();
  const End& end = expect_records(count);
  drive({&receiver_}, [&] { return end.failure.has_value(); });
  EXPECT_EQ(end.failure, UCS_ERR_CONNECTION_RESET);
}

TEST_F(TcpDelivery, BulkRecordsGrowWhileTheSocketTakesThemAndShrinkWhenItDoesNot) {
  Node sender = station();
  End& end = open_end(sender);
  const size_t& bulk = end.lane->traits().max_bulk;
  EXPECT_EQ(bulk, kLeastBulk);
  ASSERT_TRUE(end.send(bulk, kBulk));
  EXPECT_EQ(bulk, 2 * kLeastBulk);
  for (size_t before = 0; bulk >= before;) {
    before = bulk;
    if (!end.send(bulk, kBulk)) GTEST_SKIP() << "the socket filled up exactly at the end of a record";
  }
  EXPECT_FALSE(end.send(0));
  drive({&receiver_}, [&] { return !receiver_.adopted.empty() && receiver_.adopted.front()->received == end.sent; });
}

TEST_F(TcpDelivery, LongBurstOutlivesExit) { expect_burst_to_outlive(60, std::exit); }

TEST_F(TcpDelivery, ShortBurstOutlivesASuddenEnd) { expect_burst_to_outlive(30, _exit); }

TEST_F(TcpDelivery, QuietTransportIsLeftOutOfProgress) {
  Node sender = station();
  Lane& lane = open_lane(sender);
  expect_records(burst(lane, 1));
  EXPECT_TRUE(receiver_.transport().active());
  drive({&receiver_}, [&] { return !receiver_.transport().active() && !receiver_.reactor().due(); });
  ASSERT_TRUE(lane.send(2, 1, payload_));
  expect_records(2);
}

}  // namespace
}  // namespace uct::tcp
