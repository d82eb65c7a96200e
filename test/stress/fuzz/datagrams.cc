// The state machines that make datagrams reliable, given any packet numbers, acknowledgements and delays.
#include "target.h"
#include "uct/ib/ud/reliability.h"

namespace fuzz {
namespace {

namespace ud = uct::ib::ud;

// Numbers are given relative to those expected, and start close to where they wrap.
constexpr ud::Psn kFirstPsn = UINT32_MAX - 20;

enum class SenderEvent : uint8_t { kPush, kAck, kSelectiveAck, kDelay, kCount };

// Whatever it has been told, a sender that is then answered truly must get everything out.
void acknowledge_wildly(ucs::Bytes input) {
  ud::Sender<std::unique_ptr<ud::Psn>> sender(kFirstPsn);
  ud::Time now;
  const auto transmit = [&](unsigned most) {
    sender.on_tick(now);
    sender.transmit(now, [&](ud::Psn psn, const std::unique_ptr<ud::Psn>& payload, ud::Urgency /*urgency*/) {
      require(payload && *payload == psn, "only a packet that is still owed is sent");
      return most-- > 0;
    });
  };
  while (!input.empty()) {
    const auto event = static_cast<SenderEvent>(next<uint8_t>(input) % static_cast<uint8_t>(SenderEvent::kCount));
    if (event == SenderEvent::kPush) {
      for (unsigned count = next<uint8_t>(input); count > 0 && sender.room() > 0; --count) {
        const ud::Psn psn = sender.queued();
        sender.push() = std::make_unique<ud::Psn>(psn);
      }
    } else if (event == SenderEvent::kDelay) {
      now += std::chrono::milliseconds(next<uint16_t>(input));
    } else {
      const ud::Ack ack{sender.acked() + next<ud::Psn>(input), next<uint16_t>(input)};
      event == SenderEvent::kAck ? sender.on_ack(ack, now) : sender.on_ack(ack, next<ud::SelectiveAck>(input), now);
    }
    transmit(next<uint8_t>(input));
    require(sender.queued() - sender.acked() + sender.room() <= ud::kWindow, "a window bounds what is kept");
    require(sender.queued() - sender.acked() >= sender.unsent(), "only what was sent is acknowledged");
  }
  for (unsigned round = 0; !sender.idle(); ++round) {
    require(round <= ud::kWindow, "true acknowledgements drain the sender");
    transmit(ud::kWindow);
    require(sender.on_ack({sender.queued() - sender.unsent(), ud::kWindow}, now), "a true acknowledgement is taken");
  }
}

const Target kUdSender(
    "ud_sender",
    [] {
      constexpr uint8_t kMany = 40;
      const Data push = join(SenderEvent::kPush, kMany, kMany), wait = join(SenderEvent::kDelay, uint16_t{600}, kMany);
      return std::vector<Data>{join(push, SenderEvent::kSelectiveAck, ud::Psn{2}, uint16_t{200}, ud::SelectiveAck{0xf0},
                                    kMany, wait, wait, SenderEvent::kAck, ud::Psn{3}, uint16_t{256}, kMany)};
    },
    acknowledge_wildly);

void send_wildly(ucs::Bytes input) {
  ud::Receiver receiver(kFirstPsn);
  ud::Psn passed = kFirstPsn, consumed = kFirstPsn;
  while (!input.empty()) {
    const auto [shift, count, consumes] = next<std::array<uint8_t, 3>>(input);
    ud::Psn psn = receiver.next() + (next<uint16_t>(input) << shift % 17);
    for (unsigned i = 0; i <= count; ++i, ++psn) {
      const auto pass_on = [&](ucs::Bytes payload) {
        require(ucs::load<ud::Psn>(payload.data()) == passed++, "packets are passed on once, in order");
      };
      receiver.take_in_order(psn) ? pass_on(ucs::bytes_of(psn)) : receiver.take(psn, ucs::bytes_of(psn), pass_on);
    }
    require(receiver.ack().next == passed && passed - consumed + receiver.ack().room == ud::kWindow,
            "a window bounds what is held");
    require((receiver.later()[0] & 1) == 0, "the next packet is never kept back");
    if (receiver.owes_ack()) receiver.note_ack_sent(consumes % 2 == 0);
    const uint32_t done = std::min<uint32_t>(consumes, passed - consumed);
    receiver.consume(done);
    consumed += done;
  }
}

const Target kUdReceiver(
    "ud_receiver",
    [] {
      using Step = std::array<uint8_t, 5>;
      return std::vector<Data>{join(Step{0, 3, 0, 5, 0}, Step{0, 30, 9, 0, 0}, Step{0, 255, 255, 0, 0})};
    },
    send_wildly);

}  // namespace
}  // namespace fuzz
