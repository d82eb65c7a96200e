// Sleeping on a worker's event descriptor.
#include <sys/epoll.h>

#include "support/listener.h"
#include "support/process.h"
#include "support/region.h"
#include "support/sleep.h"

namespace api_test {
namespace {

class Wakeup : public TransportTest {
 protected:
  static void sleep_for(const Pair& pair, const Op& op) {
    std::vector<ucp_worker_h> workers{pair.sender};
    if (&pair.receiver != &pair.sender) workers.push_back(pair.receiver);
    sleep_until(workers, [&] { return op.done(); });
    EXPECT_EQ(op.status(), UCS_OK);
  }

  const Config config_ = Config(GetParam()).with_wakeup().with("RNDV_THRESH", "128k");
};

TEST_P(Wakeup, SleepsAgainAfterClosingItsOnlyEndpointWithAMessageUnread) {
  const Pair pair(config_);
  Endpoint back(pair.receiver, pair.sender.address());
  expect_delivery(pair.ep, pair.receiver);
  arm(pair.receiver);
  const Driving only{pair.sender};
  send_pattern(pair.ep, 8, 1);
  const Op closed = close(back, UCP_EP_CLOSE_FLAG_FORCE);
  arm(pair.receiver);
  EXPECT_EQ(closed.status(), UCS_OK);
}

TEST_P(Wakeup, EveryKindOfOperationCompletesOnEventsAlone) {
  Pair pair(config_);
  for (const size_t size : {size_t{8}, 100 * kKiB, scaled(8 * kMiB)}) {
    for (const Layout layout : kLayouts) {
      const Buffer source(layout, pattern(size));
      Bytes landed(size);
      const Op received = receive(pair.receiver, landed, 1);
      sleep_for(pair, send_sync(pair.ep, source, 1));
      sleep_for(pair, received);
      EXPECT_TRUE(same(landed, pattern(size)));
    }
    Bytes heap(size);
    Bytes local = pattern(size);
    const Window window(pair, existing(heap));
    sleep_for(pair, put(pair.ep, local, window.address(), window.key));
    sleep_for(pair, flush(pair.sender));
    sleep_for(pair, get(pair.ep, local, window.address(), window.key));
    const uint64_t one = 1;
    sleep_for(pair, atomic(pair.ep, UCP_ATOMIC_OP_ADD, one, window.address(), window.key, local.data()));
  }
  sleep_for(pair, close(pair.ep));
}

TEST_P(Wakeup, SenderIsWokenWhenSpaceFreesUp) {
  const Pair pair(config_);
  const Bytes source(4000);
  Ops sends;
  for (size_t i = 0; i < 5000; ++i) sends.push_back(send(pair.ep, source, 1));
  sleep_for(pair, sends.back());
  finish(sends);
}

TEST_P(Wakeup, MessageBetweenProgressAndArmIsNotLost) {
  const Pair pair(config_);
  expect_delivery(pair.ep, pair.receiver);
  for (uint64_t round = 0; round < 50; ++round) {
    const Op received = receive(pair.receiver, {}, round);
    arm(pair.receiver);
    {
      const Driving sender_only{pair.sender};
      send(pair.ep, {}, round).finish();
    }
    if (!received.done() && ucp_worker_arm(pair.receiver) != UCS_ERR_BUSY) {
      ASSERT_TRUE(readable(event_fd(pair.receiver), deadline_ms())) << "round " << round;
    }
    received.finish();
  }
}

TEST_P(Wakeup, IdleWorkerIsLeftAsleepUntilSignalled) {
  const Pair pair(config_);
  expect_delivery(pair.ep, pair.receiver, kMiB);
  const int fd = event_fd(pair.receiver);
  const auto falls_asleep = [&] {
    // A few late events are allowed, an endless supply is not.
    for (int attempt = 0; attempt < 10; ++attempt) {
      arm(pair.receiver);
      if (!readable(fd, 20)) return true;
    }
    return false;
  };
  ASSERT_TRUE(falls_asleep());
  ASSERT_EQ(ucp_worker_signal(pair.receiver), UCS_OK);
  EXPECT_TRUE(readable(fd));
  EXPECT_TRUE(falls_asleep());
}

TEST_P(Wakeup, SignalBeforeArmIsNotLost) {
  const Worker worker(config_);
  ASSERT_EQ(ucp_worker_signal(worker), UCS_OK);
  EXPECT_TRUE(ucp_worker_arm(worker) == UCS_ERR_BUSY || readable(event_fd(worker)));
}

INSTANTIATE_TEST_SUITE_P(Api, Wakeup, every_transport(), transport_suffix);

using RemoteWakeup = Wakeup;
using WakeupBetweenProcesses = Wakeup;

TEST_P(RemoteWakeup, EventsGoToTheUsersEpollSet) {
  const Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  Config config = config_;
  config.worker.field_mask |= UCP_WORKER_PARAM_FIELD_EVENT_FD | UCP_WORKER_PARAM_FIELD_USER_DATA;
  config.worker.event_fd = epoll;
  config.worker.user_data = this;
  const Worker receiver(config);
  const Worker sender(config_);
  const Endpoint ep(sender, receiver.address());
  expect_delivery(ep, receiver);
  for (ucp_tag_t tag = 0; tag < 10; ++tag) {
    arm(receiver);
    send_pattern(ep, 8, tag);
    if (!is_queued(receiver, tag)) {
      epoll_event event{};
      ASSERT_EQ(epoll_wait(epoll, &event, 1, deadline_ms()), 1);
      EXPECT_EQ(event.data.ptr, this);
    }
    expect_pattern(receiver, 8, tag);
  }
}

TEST_P(WakeupBetweenProcesses, PingPongBetweenSleepingProcesses) {
  const auto play = [&](const Channel& other, bool serve) {
    const Node node(config_, other);
    for (uint64_t round = 0; round < scaled(1000); ++round) {
      const Op received = receive(node.worker, {}, round);
      if (serve) send(node.ep, {}, round).finish();
      sleep_until({node.worker}, [&] { return received.done(); });
      ASSERT_EQ(received.status(), UCS_OK);
      if (!serve) send(node.ep, {}, round).finish();
    }
    other.notify();
    other.await();
  };
  Child child([&](const Channel& parent) { play(parent, false); });
  play(child, true);
  child.join();
}

TEST_P(WakeupBetweenProcesses, PeerDeathWakesTheSleeper) {
  const Config config = config_.with_errors().with_short_patience();
  Child victim([&](const Channel& parent) {
    const Node node(config, parent);
    expect_pattern(node.worker, 8, 1);
    parent.notify();
    parent.await_idle();
  });
  const StderrCapture quiet;
  const Node node(config, victim);
  send_pattern(node.ep, 8, 1);
  victim.await();
  arm(node.worker);
  victim.kill();
  ASSERT_TRUE(readable(event_fd(node.worker), deadline_ms()));
  sleep_until({node.worker}, [&] { return node.ep.failures == 1; });
}

INSTANTIATE_TEST_SUITE_P(Api, RemoteWakeup, transports_between_workers(), transport_suffix);
INSTANTIATE_TEST_SUITE_P(Api, WakeupBetweenProcesses, remote_transports(), transport_suffix);

TEST(ListenerWakeup, ConnectionIsMadeAndLostOnEventsAlone) {
  for (const Transport transport : {Transport::kTcp, Transport::kAll}) {
    Service service(Config(transport).with_wakeup());
    const std::vector<ucp_worker_h> workers{service.server, service.client};
    Endpoint to_listener(service.client, to_server(service.listener.address));
    const Op sent = send(to_listener, {}, 1);
    sleep_until(workers, [&] { return !service.listener.requests.empty(); });
    const Endpoint to_client(service.server, accepting(service.listener.next()));
    sleep_until(workers, [&] { return sent.done() && is_queued(service.server, 1); });
    expect_pattern(service.server, 0, 1);
    const Op closed = close(to_listener);
    sleep_until(workers, [&] { return closed.done() && to_client.failures == 1; });
  }
}

}  // namespace
}  // namespace api_test
