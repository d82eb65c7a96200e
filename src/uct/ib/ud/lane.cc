#include "uct/ib/ud/lane.h"

#include "ucs/sys/host.h"

namespace uct::ib {
namespace {

constexpr std::chrono::milliseconds kWindowProbePause{20};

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
  ++rail().ud_lanes;
  is_counted_ = true;
  engine().tick_soon();
  BasicLane::on_open();
}

void UdLane::on_closed() {
  if (std::exchange(is_counted_, false) && --rail().ud_lanes == 0) engine().rearm(rail());
  BasicLane::on_closed();
}

// A bulk record fills whole packets, and is not put together again by the receiver.
void UdLane::settle_traits() {
  BasicLane::settle_traits();
  own_traits_.max_bulk = Chunk::kSize / packet_size_ * packet_size_ - sizeof(RecordHeader);
}

BasicLane* UdLane::on_datagram(const PacketHeader& header, ucs::Bytes payload) {
  note_data();
  if (state() != State::kOpen) [[unlikely]]
    return nullptr;
  engine().tick_soon(*this);
  const ud::Ack ack{header.ack_next, header.ack_room};
  ud::SelectiveAck later;
  const bool is_data = header.type == PacketType::kData;
  if (!(is_data ? !payload.empty() && sender_.on_ack(ack, engine().now())
                : ucs::take(payload, later) && sender_.on_ack(ack, later, engine().now()))) [[unlikely]] {
    return nullptr;
  }
  silent_patrols_ = 0;
  on_advance();
  if (header.ack_now != 0) receiver_.hurry();
  const bool in_order = is_data && receiver_.take_in_order(header.psn);
  if (is_data && !in_order) [[unlikely]]
    take_out_of_order(header.psn, payload);
  if (!is_data || sender_.unsent() != 0 || receiver_.ack_is_urgent()) engine().put_off(*this);
  return in_order ? this : nullptr;
}

[[gnu::noinline]] void UdLane::take_out_of_order(ud::Psn psn, ucs::Bytes payload) try {
  receiver_.take(psn, payload, [this](ucs::Bytes bytes) { keep(bytes); });
} catch (const std::bad_alloc&) {
  // It will be sent again.
}

void UdLane::on_consumed(uint32_t arrivals) {
  receiver_.consume(arrivals);
  if (receiver_.ack_is_urgent()) engine().put_off(*this);
}

[[gnu::always_inline]] inline PacketHeader UdLane::header(PacketType type, ud::Psn psn, bool ack_now) const {
  const ud::Ack ack = receiver_.ack();
  return {peer_id(), psn, ack.next, ack.room, type, ack_now};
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
  } else if (window_probe_at_ == kNever || now >= window_probe_at_) {
    if (window_probe_at_ != kNever) probe_ = std::max(probe_, ud::Urgency::kAckNow);
    window_probe_at_ = now + kWindowProbePause;
  }
  if (sender_.idle()) release_idle_chunk();
  if (!send_due()) return now;
  return std::min({sender_.on_tick(now), window_probe_at_, watch_for_chunks(now)});
}

// Patrols are counted instead of time, so that a job that was suspended does not wake to find every peer dead.
void UdLane::keep_alive() {
  const unsigned limit = engine().patrols_per_timeout();
  if (++silent_patrols_ > limit) return close(UCS_ERR_ENDPOINT_TIMEOUT, engine().silence_text());
  if (silent_patrols_ <= limit / 4) return;
  probe_ = ud::Urgency::kWake;
  engine().tick_soon(*this);
}

void UdLane::hold_unacknowledged(StreamRemains& remains) {
  for (ud::Psn psn = sender_.acked(); psn != sender_.queued(); ++psn) remains.hold_sent(sender_.payload(psn).bytes());
}

}  // namespace uct::ib
