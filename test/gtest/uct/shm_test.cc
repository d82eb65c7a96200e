// What is particular to shared memory: its rings and slot, damaged peers, and cold lanes.
#include <sys/socket.h>
#include <unistd.h>

#include <random>

#include "uct/node.h"
#include "uct/shm/transport.h"

namespace unit_test {
namespace {

using uct::Ring;
using namespace uct::shm;

bool hung_up(const ucs::Descriptor& socket) { return !still_connected(socket.get()); }

// A peer played by hand. Its id is the lowest, so it leads and the slot in use is its own.
struct Puppet {
  explicit Puppet(Node& node) : socket(connect_socket(node.id().uid)) { greeting.secret = node.id().secret; }

  void greet() const { ASSERT_EQ(send_greeting(socket.get(), greeting, segment_file, doorbell_file), Sent::kYes); }
  void write_slot(SlotLine::Control control) const { segment.slot.control = control.bits(); }

  ucs::Descriptor socket;
  Greeting greeting;
  ucs::Descriptor segment_file = ucs::make_sealed_file("test", sizeof(Segment));
  ucs::Descriptor doorbell_file = ucs::make_sealed_file("test", sizeof(Doorbell));
  ucs::Mapping memory = ucs::Mapping::of_sealed_file(segment_file, sizeof(Segment));
  Segment& segment = *memory.get<Segment>();
};

class Shm : public TwoNodes {
 protected:
  Shm() {
    a = std::make_shared<Node>(component());
    b = std::make_shared<Node>(component());
  }

  End& admit(const Puppet& puppet) {
    const size_t known = b->adopted.size();
    puppet.greet();
    EXPECT_TRUE(until([&] { return b->adopted.size() > known; }));
    return *b->adopted.at(known);
  }

  void expect_refusal(const ucs::Descriptor& socket) {
    EXPECT_TRUE(until([&] { return hung_up(socket); }));
    EXPECT_TRUE(b->adopted.empty());
  }
};

TEST_F(Shm, RecordsOfEverySizeCrossTheRingsEnd) {
  End& near = join(0);
  End& far = *near.peer;
  for (size_t lap = 0; lap < 16; ++lap) {
    for (size_t i = 0; i < 7 + lap % 2 * 4; ++i) send(near, Ring::kMaxPayload);
    for (size_t i = 0; i < 1400; ++i) send(near, (lap + i % 2) % 7 * 8);
    expect_delivery(near, far);
    near.sent.clear();
    far.received.clear();
  }
}

// Every sequence of five events: a small or large record from either side, or a step by either.
TEST_F(Shm, SlotAndRingStayInOrderInEveryInterleaving) {
  End& near = join(0);
  End& far = *near.peer;
  for (unsigned sequence = 0; sequence < 6 * 6 * 6 * 6 * 6; ++sequence) {
    for (unsigned rest = sequence, left = 5; left > 0; rest /= 6, --left) {
      const unsigned event = rest % 6;
      if (event < 4) {
        send(event % 2 == 0 ? near : far, SlotLine::kMaxPayload + event / 2);
      } else {
        (event == 4 ? a : b)->step();
      }
    }
  }
  expect_delivery(near, far);
  expect_delivery(far, near);
}

TEST_F(Shm, RepliesInTheLineThatBroughtTheRequest) {
  const Puppet puppet(*b);
  End& end = admit(puppet);
  puppet.segment.slot.content.word = 77;
  puppet.write_slot({/*by_leader=*/1, /*kind=*/5, /*size=*/0, /*poll_style=*/255, /*position=*/0});
  ASSERT_TRUE(until([&] { return !end.received.empty(); }));
  EXPECT_EQ(end.received[0], (Record{5, 77, {}}));
  ASSERT_TRUE(end.send(8));
  EXPECT_EQ(puppet.segment.slot.content.word, end.sent[0].word);
}

TEST_F(Shm, CorruptRingOrSlotFailsTheLaneAlone) {
  End& healthy = join(0);
  const auto header = [](uint8_t mark, uint32_t size) {
    return [=](const Puppet& puppet) {
      Ring::header_at(puppet.segment.ring.bytes.data()) = Ring::Header(2, mark, size).bits();
    };
  };
  const std::vector<std::function<void(const Puppet&)>> damages{
      header(0, Ring::kMaxPayload + 1), header(0, UINT32_MAX), header(1, 8), header(200, 8), [](const Puppet& puppet) {
        puppet.write_slot({1, 2, SlotLine::kMaxPayload + 1, 0, 0});
      }};
  for (const auto& damage : damages) {
    const Puppet puppet(*b);
    End& end = admit(puppet);
    damage(puppet);
    EXPECT_TRUE(until([&] { return end.failure.has_value(); }));
    EXPECT_EQ(end.failure, UCS_ERR_IO_ERROR);
    EXPECT_TRUE(end.received.empty());
  }
  send(healthy, 100);
  expect_delivery(healthy, *healthy.peer);
}

TEST_F(Shm, ASegmentOfNoiseFailsTheLane) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const Puppet puppet(*b);
    End& end = admit(puppet);
    ucs::copy(puppet.memory.get(), pattern(seed, offsetof(Segment, ring) + Ring::kShortLap));
    puppet.segment.ring.bytes[0] = std::byte{2};
    // These are flags and the peer's word for what may be copied, which the next case covers.
    puppet.segment.reader_wants_bell = puppet.segment.writer_wants_bell = puppet.segment.withdrawn = false;
    puppet.segment.job.unclaimed.store({});
    EXPECT_TRUE(until([&] { return end.failure.has_value(); }));
  }
}

TEST_F(Shm, ACopyJobWithAWildDestinationIsFumbled) {
  const Puppet puppet(*b);
  const End& end = admit(puppet);
  CopyJob& job = puppet.segment.job;
  const Data source(64);
  job.source = reinterpret_cast<uintptr_t>(source.data());
  job.destination = 8;
  job.length = 64;
  job.chunk = 16;
  job.unclaimed = {1, 1, 4};
  EXPECT_TRUE(until([&] { return job.finished == 3; }));
  EXPECT_TRUE(job.fumbled);
  EXPECT_FALSE(end.failure);
}

TEST_F(Shm, AHangUpIsReportedThoughTheRingNeverRunsDry) {
  Puppet puppet(*b);
  End& end = admit(puppet);
  for (size_t at = 0; at <= Ring::kShortLap; at += Ring::kPrefix) {
    Ring::header_at(&puppet.segment.ring.bytes[at]) =
        Ring::Header(2, 0, 0, Ring::kPrefix, at >= Ring::kShortLap).bits();
  }
  end.when_received = [&](ucs::Bytes /*payload*/) {
    if (end.received.size() > Ring::kSize) throw std::runtime_error("the ring is read round and round");
  };
  puppet.socket = {};
  EXPECT_TRUE(until([&] { return end.failure.has_value(); }));
}

TEST_F(Shm, RefusesMemoryThatCouldRaiseABusError) {
  for (ucs::Descriptor Puppet::*file : {&Puppet::segment_file, &Puppet::doorbell_file}) {
    Puppet unsealed(*b), too_short(*b);
    unsealed.*file = ucs::Descriptor(memfd_create("test", MFD_CLOEXEC));
    ASSERT_EQ(ftruncate((unsealed.*file).get(), sizeof(Segment)), 0);
    too_short.*file = ucs::make_sealed_file("test", 64);
    for (const Puppet* puppet : {&unsealed, &too_short}) {
      puppet->greet();
      expect_refusal(puppet->socket);
    }
  }
}

TEST_F(Shm, DropsNoiseAndOtherVersions) {
  Puppet newer(*b);
  newer.greeting.protocol += uint64_t{1} << 56;
  newer.greet();
  expect_refusal(newer.socket);
  for (const size_t size : {size_t{1}, sizeof(Greeting) / 2, sizeof(Greeting), size_t{5000}}) {
    const Puppet noisy(*b);
    Data noise = pattern(size, 5000);
    ucs::copy(noise.data(), ucs::bytes_of(noisy.greeting));  // Right as far as it goes, but without memory.
    ASSERT_EQ(::send(noisy.socket.get(), noise.data(), size, 0), static_cast<ssize_t>(size));
    expect_refusal(noisy.socket);
  }
  join(0);
}

TEST_F(Shm, DropsASilentConnection) {
  b = std::make_shared<Node>(component(), NodeOptions{.sleeps = true, .peer_timeout = std::chrono::milliseconds(20)});
  expect_refusal(Puppet(*b).socket);
  join(0);
}

TEST_F(Shm, ColdLanesWakeThroughTheDoorbell) {
  for (const bool sleeps : {false, true}) {
    b = std::make_shared<Node>(component(), NodeOptions{.sleeps = sleeps});
    std::vector<End*> ends;
    for (uint64_t pair = 0; pair < 70; ++pair) ends.push_back(&join(pair));
    const Puppet idle(*b);
    admit(idle);
    std::mt19937 random(1);
    for (int round = 0; round < 4; ++round) {
      for (int i = 0; i < 40000; ++i) b->transport().progress();
      EXPECT_TRUE(idle.segment.reader_wants_bell) << "idle lanes are still polled";
      b->step();
      std::ranges::shuffle(ends, random);
      // One step must do, since the slow check of cold lanes would hide a lost bell from a longer wait.
      for (End* end : std::span(ends).first(20)) {
        ASSERT_TRUE(end->send(round % 2 == 0 ? 8 : 100));
        b->step();
        ASSERT_EQ(end->peer->received, end->sent);
      }
    }
  }
}

TEST_F(Shm, RetriesWhileThePeersBacklogIsFull) {
  for (const bool peer_survives : {true, false}) {
    a = b = std::make_shared<Node>(component(), NodeOptions{.sleeps = true});
    const uct::WorkerId id = random_id();
    ucs::Descriptor listener = bind_socket(id.uid);
    ASSERT_EQ(listen(listener.get(), 0), 0);
    const ucs::Descriptor first_in_line = connect_socket(id.uid);
    End& end = a->connect(id, 0, a->transport().address());
    EXPECT_FALSE(end.send(8));
    Waiter waiter;
    ASSERT_EQ(end.lane->pending_add(waiter), UCS_OK);
    settle();
    ASSERT_TRUE(readable(a->reactor().poller().fd(), kPatience));
    settle();
    EXPECT_EQ(waiter.turns, 0U);
    listener = {};
    if (peer_survives) b = std::make_shared<Node>(component(), NodeOptions{.id = id});
    ASSERT_TRUE(until([&] { return waiter.turns != 0 || end.failure; }));
    EXPECT_EQ(end.failure, peer_survives ? std::nullopt : std::optional(UCS_ERR_UNREACHABLE));
    if (!peer_survives) continue;
    ASSERT_TRUE(end.send(8));
    ASSERT_TRUE(until([&] { return !b->adopted.empty(); }));
    expect_delivery(end, *b->adopted[0]);
  }
}

}  // namespace
}  // namespace unit_test
