// What was sent arrives, whatever the sender does next.
#include <sys/wait.h>
#include <unistd.h>

#include "station.h"

namespace uct::tcp {
namespace {

class TcpDelivery : public testing::Test {
 protected:
  static constexpr size_t kSize = 1000;

  static Lane& open_lane(Station& sender, WorkerId peer, ucs::Bytes address) {
    Lane& lane = *sender.connect(peer, address).lane;
    drive({&sender}, [&] { return lane.reserve(0) != nullptr; });
    return lane;
  }
  Lane& open_lane(Station& sender) { return open_lane(sender, receiver_.id(), receiver_.transport.address()); }

  // Stops early if the lane is full.
  size_t burst(Lane& lane, size_t count) const {
    size_t sent = 0;
    while (sent < count && lane.send(2, sent, payload_)) ++sent;
    return sent;
  }

  const Recorder& expect_records(size_t count) {
    drive({&receiver_}, [&] { return !receiver_.adopted.empty(); });
    const Recorder& end = receiver_.adopted.front();
    drive({&receiver_}, [&] { return end.records.size() >= count || end.status != UCS_OK; });
    EXPECT_EQ(end.records.size(), count);
    for (size_t i = 0; i < end.records.size(); ++i) EXPECT_TRUE((end.records[i] == Record{2, i, payload_})) << i;
    return end;
  }

  // The sender is a process that ends in that way straight after its burst.
  void expect_burst_to_outlive(size_t count, void (*leave)(int)) {
    const std::vector<std::byte> address = receiver_.transport.address();
    ASSERT_EQ(fflush(nullptr), 0);
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      Station sender;
      leave(burst(open_lane(sender, receiver_.id(), address), count) == count ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFEXITED(status));
    expect_records(count);
  }

  const std::vector<std::byte> payload_ = pattern(kSize, 0);
  Station receiver_;
};

TEST_F(TcpDelivery, BurstNeedsNoLaterCall) {
  Station sender;
  expect_records(burst(open_lane(sender), 100));
}

TEST_F(TcpDelivery, WhatAFullSocketRefusedNeedsNoLaterCall) {
  Station sender;
  expect_records(burst(open_lane(sender), SIZE_MAX));
}

TEST_F(TcpDelivery, FullLaneMayBeDestroyedWithInputUnread) {
  Station sender;
  const size_t count = burst(open_lane(sender), SIZE_MAX);
  drive({&receiver_}, [&] { return !receiver_.adopted.empty(); });
  ASSERT_TRUE(receiver_.adopted.front().lane->send(2, 0, payload_));
  sender.made.clear();
  const Recorder& end = expect_records(count);
  drive({&receiver_}, [&] { return end.status != UCS_OK; });
  EXPECT_EQ(end.status, UCS_ERR_CONNECTION_RESET);
}

#ifndef __SANITIZE_THREAD__  // It allows no new thread in the child of a process that has several.
TEST_F(TcpDelivery, LongBurstOutlivesExit) { expect_burst_to_outlive(60, std::exit); }

TEST_F(TcpDelivery, ShortBurstOutlivesASuddenEnd) { expect_burst_to_outlive(30, _exit); }
#endif

TEST_F(TcpDelivery, QuietTransportIsLeftOutOfProgress) {
  Station sender;
  Lane& lane = open_lane(sender);
  expect_records(burst(lane, 1));
  EXPECT_TRUE(receiver_.transport.active());
  drive({&receiver_}, [&] { return !receiver_.transport.active() && !receiver_.reactor().due(); });
  ASSERT_TRUE(lane.send(2, 1, payload_));
  expect_records(2);
}

}  // namespace
}  // namespace uct::tcp
