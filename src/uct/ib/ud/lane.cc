#include "uct/ib/ud/lane.h"

#include "ucs/sys/host.h"

namespace uct::ib {
namespace {

constexpr std::chrono::milliseconds kWindowProbePause{20};
constexpr unsigned kMostProbeDoublings = 5;

}  // namespace

UdLane::~UdLane() {
  const std::lock_guard held(engine().lock());
  retire();
  sender_ = ud::Sender<Slice>();
}

Terms UdLane::prepare() {
  Terms terms{};
  terms.psn = static_cast<ud::Psn>(ucs::random_word());
  sender_ = ud::Sender<Slice>(terms.psn);
  return terms;
}

void UdLane::start(const Terms& peer) {
  receiver_ = ud::Receiver(peer.psn);
  packet_size_ = bytes_in(mtu_of(rail().port(), path())) - sizeof(PacketHeader);
  packets_per_record_ = Chunk::kSize / packet_size_ + 1;
}

void UdLane::on_open() {
  is_counted_ = true;
  if (++rail().ud_lanes == 1) engine().update_polling();
  BasicLane::on_open();
}

void UdLane::on_closed() {
  if (std::exchange(is_counted_, false) && --rail().ud_lanes == 0) engine().update_polling();
  BasicLane::on_closed();
}

// A bulk record fills whole packets, and is not put together again by the receiver.
void UdLane::settle_traits() {
  BasicLane::settle_traits();
  own_traits_.max_bulk = Chunk::kSize / packet_size_ * packet_size_ - sizeof(RecordHeader);
}

// `payload` is empty if it has been taken.
[[gnu::noinline]] void UdLane::on_unusual(const PacketHeader& header, ucs::Bytes payload) try {
  engine().put_off(*this);
  if (header.ack_now != 0) receiver_.hurry();
  if (header.type == PacketType::kAck) {
    ud::SelectiveAck later;
    if (ucs::take(payload, later)) sender_.on_ack({header.ack_next, header.ack_room}, later, engine().now());
  } else if (!payload.empty()) {
    receiver_.take(header.psn, payload, [this](ucs::Bytes bytes) { keep(bytes); });
  }
} catch (const std::bad_alloc&) {
  // It will be sent again.
}

// False if the port's queue is full.
bool UdLane::send_due() {
  DatagramQueue& queue = rail().datagrams();
  bool all_went = sender_.transmit(
      engine().now(), [&](ud::Psn psn, const Slice& payload, ud::Urgency urgency) __attribute__((always_inline)) {
        if (!queue.send(destination(), header(PacketType::kData, psn, urgency != ud::Urgency::kNone), payload,
                        urgency == ud::Urgency::kWake)) {
          return false;
        }
        receiver_.note_ack_sent(/*selective=*/false);
        return true;
      });
  if (receiver_.ack_is_urgent() || probe_ != ud::Urgency::kNone) all_went = send_ack() && all_went;
  queue.ring();
  return all_went;
}

[[gnu::noinline]] bool UdLane::send_ack() {
  if (!rail().datagrams().send(destination(), header(PacketType::kAck, 0, probe_ != ud::Urgency::kNone),
                               ucs::bytes_of(receiver_.later()), probe_ == ud::Urgency::kWake)) {
    return false;
  }
  receiver_.note_ack_sent(/*selective=*/true);
  probe_ = ud::Urgency::kNone;
  return true;
}

void UdLane::transmit() {
  if (state() != State::kOpen) [[unlikely]]
    return;
  engine().tick_soon(*this);
  send_due();
}

uint64_t UdLane::seek_confirmation() {
  if (!sender_.idle()) probe_ = std::max(probe_, ud::Urgency::kAckNow);
  transmit();
  return sender_.queued();
}

ud::Time UdLane::on_open_tick(ud::Time now) {
  sender_.on_tick(now);
  if (receiver_.owes_ack()) receiver_.hurry();
  // With nothing in flight, a lost word of more room would never be repeated.
  if (!waits_for_room() || !sender_.idle() || has_room()) {
    window_probe_at_ = kNever;
    window_probes_ = 0;
  } else if (window_probe_at_ == kNever || now >= window_probe_at_) {
    if (window_probe_at_ != kNever) probe_ = std::max(probe_, ud::Urgency::kAckNow);
    window_probe_at_ = now + kWindowProbePause * (1 << std::min(window_probes_++, kMostProbeDoublings));
  }
  if (keep_alive_due_ && rail().datagrams().take_probe_turn()) {
    keep_alive_due_ = false;
    probe_ = ud::Urgency::kWake;
  }
  if (sender_.idle()) release_idle_chunk();
  if (!send_due()) return rail().datagrams().is_broken() ? now + kWindowProbePause : now;
  return std::min({sender_.on_tick(now), window_probe_at_, watch_for_chunks(now), keep_alive_due_ ? now : kNever});
}

// Patrols are counted instead of time, so that a job that was suspended does not wake to find every peer dead.
void UdLane::keep_alive() {
  const unsigned limit = engine().patrols_per_timeout();
  if (++silent_patrols_ > limit) return close(UCS_ERR_ENDPOINT_TIMEOUT, engine().silence_text());
  if (silent_patrols_ <= limit / 4) return;
  keep_alive_due_ = true;
  engine().tick_soon(*this);
}

void UdLane::hold_unacknowledged(StreamRemains& remains) {
  for (ud::Psn psn = sender_.acked(); psn != sender_.queued(); ++psn) remains.hold_sent(sender_.payload(psn).bytes());
}

}  // namespace uct::ib
