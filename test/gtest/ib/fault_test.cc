// What the adapter reports, what the network does, and what a lane leaves behind.
#include <infiniband/verbs.h>

#include <random>

#include "ib/on_fabric.h"
#include "ucs/util/error.h"

namespace unit_test {
namespace {

using namespace std::chrono_literals;
using test_verbs::counters;

class Faults : public OnFabric {
 protected:
  void be_impatient() {
    options.peer_timeout = 400ms;
    options.tune = [](ucs::Settings& settings) { settings.rc_timeout = 5ms; };
  }
};

INSTANTIATE_TEST_SUITE_P(Ib, Faults, testing::Values("rc", "ud"), transport_name);

TEST_P(Faults, AFatalEventFailsTheLaneAndWakesItsWorker) {
  options.sleeps = true;
  if (!is_rc()) options.peer_timeout = 1s;
  for (const int event : {IBV_EVENT_DEVICE_FATAL, IBV_EVENT_CQ_ERR, IBV_EVENT_QP_FATAL}) {
    SCOPED_TRACE(ibv_event_type_str(static_cast<ibv_event_type>(event)));
    start();
    End& near = join(1);
    ASSERT_TRUE(until([&] { return a->asleep(); }));
    test_verbs::raise_event("test0", event);
    // UD's queue pair has no state that a lane depends on, and is simply started again.
    if (event == IBV_EVENT_QP_FATAL && !is_rc()) return expect_traffic(near);
    EXPECT_TRUE(until([&] { return near.failure.has_value(); }));
    EXPECT_FALSE(near.send(8));
  }
}

TEST_P(Faults, OtherEventsDoNoHarm) {
  start();
  End& near = join(1);
  for (const int event : {IBV_EVENT_COMM_EST, IBV_EVENT_SM_CHANGE, IBV_EVENT_CLIENT_REREGISTER, IBV_EVENT_GID_CHANGE,
                          IBV_EVENT_PKEY_CHANGE, IBV_EVENT_PORT_ACTIVE}) {
    test_verbs::raise_event("test0", event);
    pass(2ms);
    expect_traffic(near);
  }
  expect_traffic(join(2));
}

TEST_P(Faults, ABriefOutageLosesNothing) {
  options.tune = [](ucs::Settings& settings) { settings.rc_timeout = 500ms; };
  start();
  End& near = join(1);
  near.fill();
  test_verbs::set_link("test1", false);
  pass(5ms);
  test_verbs::set_link("test1", true);
  expect_traffic(near);
}

TEST_P(Faults, ABrokenLinkEndsAFlushAndBothLanes) {
  be_impatient();
  start();
  End& near = join(1);
  test_verbs::set_link("test1", false);
  near.send(100);
  EXPECT_LT(flush(near, uct::FlushMode::kLocal), UCS_OK);
  EXPECT_TRUE(until([&] { return near.failure && near.peer->failure; }));
  test_verbs::set_link("test1", true);
  expect_traffic(join(2));
}

TEST_P(Faults, RecordsAreAcknowledgedWhileTheApplicationIsAway) {
  options.peer_timeout = 1s;
  start();
  End& near = join(1);
  const auto away = std::exchange(b, a);
  test_verbs::set_weather({.loss = 0.1});
  for (int i = 0; i < 40; ++i) send(near, 1000);
  EXPECT_EQ(flush(near, uct::FlushMode::kLocal), UCS_OK);
  test_verbs::set_weather({});
  near.fill();
  pass(1300ms);
  EXPECT_FALSE(near.failure) << near.failure_reason;
  b = away;
  expect_traffic(near);
}

TEST_P(Faults, LostPacketsAreResentWhileTheSenderIsAway) {
  start();
  End& near = join(1);
  test_verbs::set_weather({.loss = 0.3});
  for (int i = 0; i < 20; ++i) ASSERT_TRUE(near.send(3000));
  const auto away = std::exchange(a, b);
  expect_delivery(near, *near.peer);
  a = away;
}

TEST_P(Faults, ClosedLanesGiveEverythingBack) {
  start();
  const auto churn = [&](uint64_t first_pair) {
    for (uint64_t pair = first_pair; pair < first_pair + 12; ++pair) {
      End& near = join(pair);
      near.fill();
      near.peer->fill();
      if (pair % 3 != 0) {
        EXPECT_EQ(flush(near, pair % 3 == 1 ? uct::FlushMode::kLocal : uct::FlushMode::kCancel), UCS_OK);
      }
      near.lane.reset();
      ASSERT_TRUE(until([&] { return near.peer->failure.has_value(); }));
      near.peer->lane.reset();
      near.sent = near.received = near.peer->sent = near.peer->received = {};
    }
    EXPECT_TRUE(until([] { return counters("test0").rc_queue_pairs + counters("test1").rc_queue_pairs == 0; }));
  };
  churn(1);
  const uint64_t locked = counters("test0").locked_bytes;
  churn(100);
  EXPECT_LE(counters("test0").locked_bytes, locked + locked / 2);
  EXPECT_EQ(counters("test0").lost_receives + counters("test1").lost_receives, 0U);
}

TEST_P(Faults, ManySendersCannotStarveEachOtherOfReceives) {
  start();
  std::vector<End*> ends;
  for (uint64_t pair = 1; pair <= 24; ++pair) ends.push_back(&join(pair));
  const auto away = std::exchange(b, a);
  for (End* end : ends) {
    for (int i = 0; i < 300; ++i) end->send(100);
    a->step();
  }
  pass(20ms);
  b = away;
  for (End* end : ends) expect_delivery(*end, *end->peer);
}

using RcFaults = Faults;
INSTANTIATE_TEST_SUITE_P(Ib, RcFaults, testing::Values("rc"), transport_name);

// Some records have arrived with their acknowledgements lost, and none may come twice.
TEST_P(RcFaults, RemainsHoldExactlyWhatABrokenLinkDidNotDeliver) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    test_verbs::Plan plan;
    plan.seed = seed;
    options.tune = [](ucs::Settings& settings) { settings.rc_timeout = 1ms; };
    start(plan);
    End& near = join(1);
    End& far = *near.peer;
    std::mt19937 random(seed);
    const unsigned cut_at = random() % 200;
    for (unsigned i = 0; i < cut_at + 20; ++i) {
      if (i == cut_at) test_verbs::set_link("test1", false);
      End& end = random() % 2 == 0 ? near : far;
      end.send(random() % (i % 8 == 0 ? end.lane->traits().max_record : 64));
      if (random() % 8 == 0) (&end == &near ? a : b)->step();
    }
    ASSERT_TRUE(until([&] { return near.failure || far.failure; }));
    (near.failure ? far : near).lane->give_up();
    hand_over(near, far);
    EXPECT_EQ(far.received, near.sent);
    EXPECT_EQ(near.received, far.sent);
  }
}

// A write that has landed may have been read and overwritten since, though its acknowledgement was lost.
TEST_P(RcFaults, AWriteEitherLandsOrIsHandedOverOrIsReportedInDoubt) {
  constexpr size_t kWrites = 12, kSlot = 6000;
  unsigned landed_unacknowledged = 0, doubts = 0;
  for (uint64_t seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    test_verbs::Plan plan;
    plan.seed = seed;
    plan.lag = 1000;
    plan.counts_packets = seed % 4 != 0;
    start(plan);
    End &near = join(1), &far = *near.peer;
    Data window(kWrites * kSlot);
    uct::MemoryKey key{};
    const uct::Component& component = uct::ib::rc_component();
    const ucs::Lease lease = component.expose(component.devices(b->settings()), window, true, true, key);
    ASSERT_EQ(flush(near, uct::FlushMode::kLocal), UCS_OK);
    for (size_t slot = 0; slot < kWrites; ++slot) {
      const size_t size = slot % 3 == 0 ? kSlot : 8;
      std::fill_n(near.lane->reserve(size), size, std::byte{1});
      ASSERT_TRUE(near.lane->commit_write(9, slot, size, 0, place_of(ucs::Bytes(window).subspan(slot * kSlot), key)));
    }
    test_verbs::set_link("test0", false);
    near.lane->give_up();
    far.lane->give_up();
    try {
      hand_over(near, far);
    } catch (const ucs::Error& error) {
      EXPECT_FALSE(plan.counts_packets) << error.what();
      ++doubts;
      continue;
    }
    for (size_t slot = 0; slot < kWrites; ++slot) {
      const auto is_it = [&](const Record& record) { return record.kind == 9 && record.word == slot; };
      EXPECT_EQ(static_cast<int>(window[slot * kSlot]) + std::ranges::count_if(far.received, is_it), 1) << slot;
    }
    landed_unacknowledged += static_cast<unsigned>(window[0]);
  }
  EXPECT_NE(landed_unacknowledged, 0U);
  EXPECT_NE(doubts, 0U);
}

TEST_P(RcFaults, MemoryThatCannotBeRegisteredIsCopied) {
  constexpr size_t kSize = 24 << 20;
  test_verbs::Plan plan;
  plan.locked_limit = 2 * kSize;
  start(plan);
  End& near = join(1);
  Data source(kSize), local(kSize);
  source[0] = source[kSize / 3] = source.back() = std::byte{1};
  uct::MemoryKey key{}, unused{};
  const ucs::Lease lease = near.peer->lane->expose(source, key);
  ASSERT_NE(lease, nullptr);
  EXPECT_EQ(near.lane->expose(local, unused), nullptr);
  const uct::FarPlace place = place_of(source, key);
  EXPECT_EQ(finish([&](Outcome& outcome) { return near.lane->put(place, local, outcome); }), UCS_ERR_UNSUPPORTED);
  EXPECT_EQ(finish([&](Outcome& outcome) { return near.lane->get(local, place, outcome); }), UCS_OK);
  EXPECT_EQ(std::memcmp(local.data(), source.data(), kSize), 0);
}

}  // namespace
}  // namespace unit_test
