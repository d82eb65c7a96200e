// UD's two state machines, joined by a seeded network and driven by a made-up clock.
#include "uct/ib/ud/reliability.h"

#include <gtest/gtest.h>

#include <random>

#include "checker.h"

namespace reliability_test {
namespace {

using namespace std::chrono_literals;
using namespace uct::ib::ud;

struct Conditions {
  double loss = 0, duplicate = 0;
  Duration delay = 20us, jitter{};
  double consume_odds = 1;  // For each step.
};

// One direction of a conversation. Packet n carries the number n + 1, so that an emptied payload shows.
class Conversation {
 public:
  Conversation(uint64_t seed, Psn first) : sender(first), receiver(first), first_(first), random_(seed) {}

  void offer(uint64_t count) { offered_ += count; }

  void step(Duration elapsed = 10us) {
    now += elapsed;
    while (pushed_ < offered_ && sender.room() > 0) sender.push() = ++pushed_;
    sender.on_tick(now);
    sender.transmit(now, [&](Psn psn, uint64_t payload, Urgency urgency) {
      EXPECT_EQ(payload, Psn{psn - first_} + 1);
      if (chance(send_queue_full)) return false;
      ++transmissions;
      if (psn == drop_once) {
        drop_once.reset();
      } else {
        launch([=, this] { arrive(psn, payload, urgency); });
      }
      return true;
    });
    for (; !flying_.empty() && flying_.begin()->first <= now; flying_.erase(flying_.begin())) flying_.begin()->second();
    if (chance(conditions.consume_odds)) receiver.consume(delivered - std::exchange(consumed_, delivered));
    // The transport also repeats its acknowledgement now and then, since one that opens the window may be lost.
    if (receiver.ack_is_urgent() || now - acked_at_ > (receiver.owes_ack() ? 1ms : 100ms)) acknowledge();
    ASSERT_LE(delivered - consumed_, kWindow);
    ASSERT_LE(Psn{sender.acked() - first_}, delivered);
  }

  // False if it takes longer than `limit` by the made-up clock.
  bool finish(Duration limit, Duration pace = 10us) {
    for (const Time end = now + limit; now < end && !testing::Test::HasFailure(); step(pace)) {
      if (delivered == offered_ && sender.idle()) return true;
    }
    return false;
  }

  Sender<uint64_t> sender;
  Receiver receiver;
  Conditions conditions;
  double send_queue_full = 0;
  std::optional<Psn> drop_once;
  Time now{1s};
  uint64_t delivered = 0, transmissions = 0;

 private:
  bool chance(double odds) { return std::uniform_real_distribution<>()(random_) < odds; }

  void launch(const std::function<void()>& arrival) {
    for (int copies = chance(conditions.duplicate) ? 2 : 1; copies > 0; --copies) {
      const Duration jitter(random_() % (conditions.jitter.count() + 1));
      if (!chance(conditions.loss)) flying_.emplace(now + conditions.delay + jitter, arrival);
    }
  }

  void arrive(Psn psn, uint64_t payload, Urgency urgency) {
    if (urgency != Urgency::kNone) receiver.hurry();
    const auto pass_on = [&](ucs::Bytes bytes) { EXPECT_EQ(ucs::load<uint64_t>(bytes.data()), ++delivered); };
    if (receiver.take_in_order(psn)) return pass_on(ucs::bytes_of(payload));
    receiver.take(psn, ucs::bytes_of(payload), pass_on);
  }

  void acknowledge() {
    launch([this, ack = receiver.ack(), later = receiver.later()] { EXPECT_TRUE(sender.on_ack(ack, later, now)); });
    receiver.note_ack_sent(true);
    acked_at_ = now;
  }

  Psn first_;
  std::mt19937_64 random_;
  std::multimap<Time, std::function<void()>> flying_;
  uint64_t offered_ = 0, pushed_ = 0, consumed_ = 0;
  Time acked_at_ = now;
};

TEST(UdReliability, DeliversOnceAndInOrderWhateverTheNetworkDoes) {
  for (uint64_t seed = 0; seed < (runs_on_valgrind() ? 4 : 40) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto one_of = [&]<typename T>(std::initializer_list<T> values) {
      return values.begin()[random() % values.size()];
    };
    // The numbers wrap in the course of most runs.
    Conversation talk(seed, one_of({0U, 1U << 31}) - random() % 600);
    for (int phase = 0; phase < 4; ++phase) {
      talk.conditions = {.loss = one_of({0., .02, .3, 1.}),
                         .duplicate = one_of({0., .02, .5}),
                         .jitter = one_of({0us, 300us, 20000us}),
                         .consume_odds = one_of({1., .01})};
      talk.send_queue_full = one_of({0., .3});
      talk.offer(random() % 400);
      for (int i = 0; i < 200; ++i) talk.step(one_of({10us, 100us, 1000us}));
    }
    talk.conditions = {};
    EXPECT_TRUE(talk.finish(3s, 200us)) << "delivered " << talk.delivered;
  }
}

TEST(UdReliability, SendsNothingTwiceOnAGoodNetwork) {
  Conversation talk(1, 0);
  talk.offer(3000);
  ASSERT_TRUE(talk.finish(1s));
  EXPECT_EQ(talk.transmissions, 3000U);
  EXPECT_GT(talk.sender.congestion_window(), 64U);
}

TEST(UdReliability, ResendsOnlyWhatWasLostWithoutWaitingForATimeout) {
  Conversation talk(1, 0);
  talk.drop_once = 5;
  talk.offer(16);
  ASSERT_TRUE(talk.finish(2ms));
  EXPECT_EQ(talk.transmissions, 17U);
  EXPECT_LT(talk.sender.congestion_window(), 16U);
}

TEST(UdReliability, TimesOutByTheMeasuredRoundTrip) {
  const auto recovery = [](Duration delay) {
    Conversation talk(1, 0);
    talk.conditions.delay = delay;
    talk.offer(500);
    EXPECT_TRUE(talk.finish(10s, delay / 4));
    EXPECT_LT(talk.transmissions, 600U);
    const Time start = talk.now;
    const uint64_t before = talk.transmissions;
    talk.drop_once = 500;
    talk.offer(1);
    EXPECT_TRUE(talk.finish(10s, delay / 4));
    EXPECT_EQ(talk.transmissions - before, 2U);
    return talk.now - start;
  };
  EXPECT_LT(recovery(40us), 6ms);
  EXPECT_GT(recovery(20ms), 80ms);
}

TEST(UdReliability, BacksOffFromASilentPeer) {
  Conversation talk(1, 0);
  talk.conditions.loss = 1;
  talk.offer(100);
  EXPECT_FALSE(talk.finish(5s, 1ms));
  EXPECT_LT(talk.transmissions, 16U + 20U);
}

TEST(UdReliability, WastesLittleUnderLightLoss) {
  Conversation talk(3, 0);
  talk.conditions.loss = .02;
  talk.offer(3000);
  ASSERT_TRUE(talk.finish(1s));
  EXPECT_LT(talk.transmissions, 3000 * 1.05);
}

TEST(UdReliability, RefusesAnAcknowledgementOfWhatWasNeverSent) {
  Conversation talk(1, 0);
  talk.conditions.loss = 1;
  talk.offer(3);
  talk.step();
  EXPECT_FALSE(talk.sender.on_ack({4, 10}, talk.now));
  // Bits past the last packet, and more room than a window, change nothing either.
  EXPECT_TRUE(talk.sender.on_ack({0, UINT16_MAX}, {~uint64_t{7}, ~0ULL, ~0ULL, ~0ULL}, talk.now));
  EXPECT_EQ(talk.sender.room(), kWindow - 3);
  talk.conditions.loss = 0;
  EXPECT_TRUE(talk.finish(1s, 100us));
}

}  // namespace
}  // namespace reliability_test
