// What uct/lane.h and uct/transport.h promise, on every transport. Each case runs once between nodes that poll and
// once between nodes that sleep whenever they can.
#include "uct/conformance.h"

#include <random>
#include <thread>

#include "checker.h"
#include "ucs/util/error.h"
#include "uct/shm/transport.h"
#include "uct/tcp/transport.h"

namespace unit_test {
namespace {

using uct::FlushMode;

std::vector<Variant> between_workers() {
  return both_ways({{"shm", &uct::shm::component()}, {"tcp", &uct::tcp::component()}});
}

INSTANTIATE_TEST_SUITE_P(Uct, Conformance, testing::ValuesIn(between_workers()), variant_name);
INSTANTIATE_TEST_SUITE_P(Uct, TwoWorkerConformance, testing::ValuesIn(between_workers()), variant_name);
INSTANTIATE_TEST_SUITE_P(Self, Conformance, testing::ValuesIn(both_ways({{"self", &uct::self::component()}})),
                         variant_name);

TEST_P(Conformance, DescribesItself) {
  End& near = join();
  End& far = *near.peer;
  const uct::LaneTraits& traits = near.lane->traits();
  EXPECT_EQ(traits.transport, GetParam().component->name);
  EXPECT_GE(traits.max_record, uct::kLeastMaxRecord);
  EXPECT_GE(traits.max_bulk, traits.max_record);
  EXPECT_LE(b->transport().address().size(), 1024U);
  EXPECT_EQ(a->transport().obstacle(b->id().uid, b->transport().address()), "");
  EXPECT_NE(a->transport().obstacle(random_id().uid, {}), "");
  EXPECT_EQ(far.key, (uct::LaneKey{a->id().uid, pair_at(false)}));
}

TEST_P(Conformance, KeepsOrderAndContentAtAllSizesAndKinds) {
  End& near = join();
  End& far = *near.peer;
  const size_t most = near.lane->traits().max_record;
  for (size_t size = 0; size < 300; ++size) send(near, size, 1 + size % uct::kLastKind);
  for (size_t size = 512; size < most; size *= 2) {
    for (const size_t near_size : {size - 1, size, size + 1}) send(near, std::min(near_size, most));
  }
  send(near, most);
  send(near, std::min<size_t>(near.lane->traits().max_bulk, 3 << 20), uct::kBulk);
  send(near, 1);
  expect_delivery(near, far);
}

TEST_P(Conformance, CommitsWhatWasUsedAndForgetsOtherReservations) {
  End& near = join();
  End& far = *near.peer;
  const size_t most = near.lane->traits().max_record;
  for (const size_t reserved : {size_t{0}, size_t{8}, size_t{48}, size_t{49}, size_t{1000}, most}) {
    for (const size_t size : {size_t{0}, reserved / 2, reserved}) {
      std::byte* forgotten = nullptr;
      ASSERT_TRUE(until([&] { return (forgotten = near.lane->reserve(most - size)) != nullptr; }));
      std::memset(forgotten, 0x02, most - size);
      expect_delivery(near, far);
      ASSERT_TRUE(until([&] { return near.build_in_place(reserved, size); }));
      send(far, 1);
    }
  }
  settle();
  expect_delivery(near, far);
}

TEST_P(Conformance, DeliversWithNoFurtherCallBySender) {
  End& near = join();
  End& far = *near.peer;
  for (int i = 0; i < 20; ++i) send(near, 100);
  EXPECT_TRUE(eventually([&] {
    b->step();
    return far.received == near.sent;
  }));
}

TEST_P(Conformance, GivesEachWaiterOneTurnWhenThereIsRoom) {
  End& near = join();
  End& far = *near.peer;
  Waiter first, second;
  wait_for_room(near, first);
  wait_for_room(near, second);
  second.then = [&] {
    EXPECT_EQ(first.turns, 1U);
    EXPECT_FALSE(second.is_linked());
    EXPECT_TRUE(near.send(8));
  };
  EXPECT_TRUE(until([&] { return second.turns != 0; }));
  expect_delivery(near, far);
  settle();
  EXPECT_EQ(first.turns + second.turns, 2U);
}

TEST_P(Conformance, NeverStrandsAWaiterThatComesAfterTheRoom) {
  End& near = join();
  End& far = *near.peer;
  near.fill();
  expect_delivery(near, far);
  settle();
  Waiter late;
  const ucs_status_t status = near.lane->pending_add(late);
  if (status == UCS_OK) {
    EXPECT_TRUE(until([&] { return late.turns == 1; }));
  } else {
    EXPECT_EQ(status, UCS_ERR_BUSY);
    EXPECT_FALSE(late.is_linked());
  }
  EXPECT_TRUE(near.send(near.lane->traits().max_record));
}

TEST_P(Conformance, PurgesWaitersInOrder) {
  End& near = join();
  End& far = *near.peer;
  Waiter first, second;
  wait_for_room(near, first);
  wait_for_room(near, second);
  std::vector<uct::Pending*> purged;
  near.lane->pending_purge([&](uct::Pending& pending) { purged.push_back(&pending); });
  EXPECT_EQ(purged, (std::vector<uct::Pending*>{&first, &second}));
  expect_delivery(near, far);
  settle();
  EXPECT_EQ(first.turns + second.turns, 0U);
}

TEST_P(Conformance, PayloadSurvivesAReplyFromTheCallback) {
  End& near = join();
  End& far = *near.peer;
  const size_t rounds = runs_on_valgrind() ? 300 : 3000;
  for (End* end : {&near, &far}) {
    end->when_received = [end, rounds](ucs::Bytes payload) {
      if (end->sent.size() < rounds) {
        EXPECT_TRUE(end->send((payload.size() + 1) % 70));
      }
    };
  }
  send(near, 0);
  EXPECT_TRUE(until([&] { return far.sent.size() == rounds; }));
  expect_delivery(near, far);
  expect_delivery(far, near);
}

TEST_P(Conformance, ReadsThePeersMemoryOrSaysThatItCannot) {
  End& near = join();
  for (const size_t size : {1, 4097, 16384, 1000003}) {
    const Data source = pattern(size, size);
    Data copy(size);
    const ucs_status_t status = near.lane->read(copy, reinterpret_cast<uintptr_t>(source.data()));
    EXPECT_EQ(status, near.lane->traits().reads ? UCS_OK : UCS_ERR_UNSUPPORTED);
    EXPECT_EQ(copy == source, status == UCS_OK);
  }
}

TEST_P(Conformance, ReachesRegisteredMemoryOnlyIfItIsDirect) {
  End& near = join();
  const bool direct = near.lane->traits().direct;
  const Data source = pattern(1, 100);
  Data copy(source.size());
  uct::MemoryKey key{};
  const ucs::Lease lease = near.peer->lane->expose(source, key);
  EXPECT_EQ(lease != nullptr, direct);
  EXPECT_EQ(finish([&](Outcome& outcome) { return near.lane->get(copy, place_of(source, key), outcome); }),
            direct ? UCS_OK : UCS_ERR_UNSUPPORTED);
  EXPECT_EQ(copy == source, direct);
}

TEST_P(Conformance, GivesUpWithNothingLostOrElseGoesOn) {
  std::mt19937 random(5);
  for (int round = 0; round < 10; ++round) {
    make_nodes();
    End& near = join();
    End& far = *near.peer;
    for (int i = 0; i < 30 * round; ++i) {
      End& end = random() % 2 == 0 ? near : far;
      end.send(random() % (i % 8 == 0 ? end.lane->traits().max_record : 64));
      if (random() % 8 == 0) (&end == &near ? a : b)->step();
    }
    if (near.lane->give_up()) {
      EXPECT_TRUE(far.lane->give_up());
      hand_over(near, far);
    }
    expect_delivery(near, far);
    expect_delivery(far, near);
  }
}

TEST_P(Conformance, IsFlushedWhileItConnects) {
  const End& near = a->connect(*b, pair_at(true));
  Outcome unused;
  EXPECT_TRUE(near.lane->flushed());
  EXPECT_EQ(near.lane->flush(FlushMode::kLocal, unused), UCS_OK);
}

TEST_P(Conformance, FlushedRecordsOutliveTheLaneAndPrecedeTheFailure) {
  End& near = join();
  End& far = *near.peer;
  for (int i = 0; i < 200; ++i) send(near, i);
  near.fill();
  EXPECT_EQ(flush(near, FlushMode::kLocal), UCS_OK);
  EXPECT_TRUE(near.lane->flushed());
  near.lane.reset();
  EXPECT_TRUE(until([&] { return far.failure.has_value(); }));
  EXPECT_EQ(far.failure, UCS_ERR_CONNECTION_RESET);
  EXPECT_EQ(far.received, near.sent);
  EXPECT_FALSE(far.send(1));
  EXPECT_EQ(far.lane->reserve(1), nullptr);
  settle();
}

TEST_P(Conformance, ReportsAHangUpToAnIdleOrBlockedPeer) {
  for (const bool blocked : {false, true}) {
    make_nodes();
    End& near = join();
    End& far = *near.peer;
    settle();
    Waiter waiter;
    if (blocked) wait_for_room(far, waiter);
    near.lane.reset();
    EXPECT_TRUE(until([&] { return far.failure.has_value(); }));
    EXPECT_EQ(far.failure, UCS_ERR_CONNECTION_RESET);
  }
}

TEST_P(Conformance, CancelEndsSendingAndThePeersAccess) {
  End& near = join();
  End& far = *near.peer;
  near.fill();
  Outcome drain;
  const bool draining = near.lane->flush(FlushMode::kLocal, drain) == UCS_INPROGRESS;
  EXPECT_EQ(flush(near, FlushMode::kCancel), UCS_OK);
  EXPECT_EQ(drain.status, draining ? UCS_ERR_CANCELED : UCS_INPROGRESS);
  EXPECT_FALSE(near.send(1));
  const Data source = pattern(1, 100);
  Data copy(source.size());
  EXPECT_NE(far.lane->read(copy, reinterpret_cast<uintptr_t>(source.data())), UCS_OK);
  settle();
  EXPECT_FALSE(near.send(1));
}

TEST_P(Conformance, MayBeCancelledFromItsOwnCallback) {
  End& near = join();
  End& far = *near.peer;
  Outcome outcome;
  bool cancelled = false;
  far.when_received = [&](ucs::Bytes /*payload*/) {
    if (std::exchange(cancelled, true)) return;
    const ucs_status_t status = far.lane->flush(FlushMode::kCancel, outcome);
    if (status != UCS_INPROGRESS) outcome.status = status;
  };
  near.fill();
  EXPECT_TRUE(until([&] { return outcome.status == UCS_OK; }));
  far.lane.reset();
  EXPECT_TRUE(until([&] { return near.failure.has_value(); }));
}

TEST_P(Conformance, ArmsWhenIdleAndWakesForARecord) {
  End& near = join();
  End& far = *near.peer;
  for (const size_t size : {8, 8, 4000, 8}) {
    settle();
    EXPECT_TRUE(until([&] { return b->asleep() == b->may_sleep(); }));
    ASSERT_TRUE(near.send(size));
    expect_delivery(near, far);
  }
}

TEST_P(Conformance, IsNotPolledOnceItsLanesAreGone) {
  EXPECT_FALSE(a->transport().active());
  End& near = join();
  near.lane.reset();
  near.peer->lane.reset();
  EXPECT_TRUE(until([&] { return !a->transport().active() && !b->transport().active(); }));
}

// Bit i of `order` says which node takes the i-th step.
TEST_P(Conformance, JoinsTwoAttemptsInEveryOrderOfProgress) {
  for (unsigned order = 0; order < 32; ++order) {
    SCOPED_TRACE(order);
    make_nodes((order & 16) != 0);
    End& near = a->connect(*b, pair_at(true));
    End& far = b->connect(*a, pair_at(false));
    for (unsigned step = 0; step < 4; ++step) {
      for (End* end : {&near, &far}) end->send(step % 2 == 0 ? 8 : 200);
      ((order >> step & 1) != 0 ? a : b)->step();
    }
    for (End* end : {&near, &far}) send(*end, 8);
    expect_delivery(near, far);
    expect_delivery(far, near);
    settle();
    EXPECT_TRUE(a->adopted.empty() && b->adopted.empty());
    EXPECT_FALSE(near.failure || far.failure);
  }
}

// The survivor's attempt may become a lane of its own, but no end may be left talking to nobody.
TEST_P(Conformance, SurvivesAnAttemptThatIsDestroyedWhileBothConnect) {
  for (unsigned order = 0; order < 16 * 3; ++order) {
    SCOPED_TRACE(order);
    make_nodes((order & 8) != 0);
    End& doomed = a->connect(*b, pair_at(true));
    End& survivor = b->connect(*a, pair_at(false));
    for (unsigned step = 0; step < 3; ++step) {
      if (step == order / 16) {
        doomed.send(8);
        doomed.send(200);
        if (!doomed.sent.empty()) {
          ASSERT_EQ(flush(doomed, FlushMode::kLocal), UCS_OK);
        }
        doomed.lane.reset();
      }
      ((order >> step & 1) != 0 ? a : b)->step();
    }
    // It either fails or turns out to be joined to a new lane, both ways.
    ASSERT_TRUE(until([&] {
      if (!a->adopted.empty() && a->adopted[0]->sent.empty()) a->adopted[0]->send(300);
      return survivor.failure ||
             (!a->adopted.empty() && !survivor.received.empty() && survivor.received == a->adopted[0]->sent);
    }));
    EXPECT_TRUE(until([&] {
      const End& heir = b->adopted.empty() ? survivor : *b->adopted[0];
      return doomed.sent.empty() || (heir.failure && heir.received == doomed.sent);
    }));
  }
}

TEST_P(Conformance, CarriesRandomTrafficBothWays) {
  End& near = join();
  End& far = *near.peer;
  std::mt19937 random(20);
  const size_t most = near.lane->traits().max_record;
  for (int round = 0; round < 6000; ++round) {
    End& end = random() % 2 == 0 ? near : far;
    const size_t size = random() % (random() % 4 == 0 ? most + 1 : 64);
    // The nodes fall behind for a while in every thousand rounds, so that the lane fills.
    switch (random() % (round % 1000 < 400 ? 2 : 4)) {
      case 0:
        end.send(size, 1 + random() % uct::kLastKind);
        break;
      case 1:
        end.build_in_place(std::min(most, size + random() % 16), size);
        break;
      default:
        (&end == &near ? a : b)->step();
    }
  }
  expect_delivery(near, far);
  expect_delivery(far, near);
}

TEST_P(TwoWorkerConformance, RefusesAWrongSecret) {
  const auto patient = std::exchange(a, make_node(0, kShortTimeout));
  End& stranger = a->connect({b->id().uid, b->id().secret ^ 1}, 1, b->transport().address());
  stranger.send(8);
  EXPECT_TRUE(until([&] { return stranger.failure.has_value(); }));
  EXPECT_TRUE(stranger.failure != UCS_ERR_UNREACHABLE || stranger.sent.empty());
  EXPECT_TRUE(b->adopted.empty());
  a = patient;
  join();
}

TEST_P(TwoWorkerConformance, AGoneWorkerIsUnreachable) {
  const uct::WorkerId id = b->id();
  const Data address = b->transport().address();
  b = a = make_node(0, kShortTimeout);
  try {
    End& end = a->connect(id, 1, address);
    EXPECT_TRUE(until([&] { return end.failure.has_value(); }));
    EXPECT_EQ(end.failure, UCS_ERR_UNREACHABLE);
  } catch (const ucs::Error& error) {
    EXPECT_EQ(error.status(), UCS_ERR_UNREACHABLE);
  }
}

TEST_P(TwoWorkerConformance, KeepsLanesUnderOneKeyApartInTime) {
  End& old_near = join();
  End& old_far = *old_near.peer;
  End& near = join();
  End& far = *near.peer;
  old_near.lane.reset();
  EXPECT_TRUE(until([&] { return old_far.failure.has_value(); }));
  send(near, 500);
  expect_delivery(near, far);
}

// Here arming really races with the peer's sends and reads.
TEST_P(TwoWorkerConformance, ThreadsLoseNoWakeUp) {
  End& near = join();
  End& far = *near.peer;
  const auto converse = [](Node& node, End& end) {
    const auto wait = [&](auto done) {
      return eventually([&] {
        if (done()) return true;
        if (node.asleep()) {
          EXPECT_TRUE(readable(node.reactor().poller().fd(), kPatience));
        }
        node.step();
        return false;
      });
    };
    for (size_t round = 0; round < 600; ++round) {
      const int burst = round % 100 == 0 ? 30 : 1;
      for (int i = 0; i < burst; ++i) {
        while (!end.send(burst == 1 ? round % 64 : end.lane->traits().max_record)) {
          Waiter waiter;
          if (end.lane->pending_add(waiter) == UCS_OK) {
            ASSERT_TRUE(wait([&] { return waiter.turns != 0; }));
          }
        }
      }
      ASSERT_TRUE(wait([&] { return end.received.size() >= end.sent.size(); }));
    }
  };
  std::thread other(converse, std::ref(*b), std::ref(far));
  converse(*a, near);
  other.join();
  EXPECT_EQ(far.received, near.sent);
  EXPECT_EQ(near.received, far.sent);
}

TEST(SelfTransport, JoinsAnOrdinaryLaneToItself) {
  Node node(uct::self::component());
  End& end = node.connect(node, 0);
  end.when_received = [&](ucs::Bytes /*payload*/) { EXPECT_TRUE(end.send(8)); };
  ASSERT_TRUE(end.send(100));
  for (size_t calls = 1; calls < 5; ++calls) {
    node.step();
    EXPECT_EQ(end.received.size(), calls) << "an echo must not hold one progress call for ever";
  }
  EXPECT_TRUE(node.adopted.empty());
}

}  // namespace
}  // namespace unit_test
