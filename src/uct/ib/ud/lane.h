// A UD lane: a stream of records, cut into datagrams and made reliable.
#pragma once

#include "ucs/thread/peek.h"
#include "uct/ib/lane.h"

namespace uct::ib {

inline constexpr LaneTraits kUdTraits{.transport = "ud_verbs",
                                      .device = "any",
                                      .max_record = kMaxRecord,
                                      .max_bulk = kMaxRecord,
                                      .eager_limit = size_t{32} << 10,
                                      .same_host = false,
                                      .reads = false,
                                      .latency = 2e-6,
                                      .bandwidth = 5e9,
                                      .salvageable = true};

class UdLane final : public RecordLane<UdLane> {
 public:
  UdLane(Engine& engine, LaneKey key) : RecordLane(engine, Purpose::kUdLane, key, kUdTraits) {}
  ~UdLane() override;

  // Takes a kData or kAck. True if the payload is simply the next of the stream, and is left to the caller.
  [[gnu::always_inline]] bool on_datagram(const PacketHeader& header, ucs::Bytes payload) {
    note_data();
    if (state() != State::kOpen) [[unlikely]]
      return false;
    engine().tick_soon(*this);
    if (!sender_.on_ack({header.ack_next, header.ack_room}, engine().now())) [[unlikely]]
      return false;
    silent_patrols_ = 0;
    on_advance();
    const bool in_order = header.type == PacketType::kData && receiver_.take_in_order(header.psn);
    if (!in_order || header.ack_now != 0 || sender_.unsent() != 0) [[unlikely]]
      on_unusual(header, in_order ? ucs::Bytes() : payload);
    return in_order;
  }
  void on_consumed(uint32_t arrivals) override {
    receiver_.consume(arrivals);
    if (receiver_.ack_is_urgent()) engine().put_off(*this);
  }
  void transmit() override;
  LaneHealth health() const override { return {.retransmits = ucs::peek(sender_.retransmits())}; }

 private:
  friend class RecordLane<UdLane>;

  Terms prepare() override;
  void start(const Terms& peer) override;
  void on_open() override;
  void on_closed() override;
  ud::Time on_open_tick(ud::Time now) override;
  void keep_alive() override;
  void settle_traits() override;

  bool has_room() const override { return sender_.room() >= packets_per_record_; }
  uint64_t seek_confirmation() override;
  bool has_reached(uint64_t mark) const override {
    return ud::distance(static_cast<ud::Psn>(mark), sender_.acked()) >= 0;
  }
  bool is_confirmed() const override { return sender_.idle(); }
  void hold_unacknowledged(StreamRemains& remains) override;

  [[gnu::always_inline]] bool make_room() {
    if (!has_room()) return false;
    try {
      sender_.reserve(packets_per_record_);
    } catch (const std::bad_alloc&) {
      close(UCS_ERR_NO_MEMORY, "out of memory");
      return false;
    }
    return true;
  }
  [[gnu::always_inline]] void queue(std::byte* data, size_t size) {
    if (Slice* tail = sender_.unsent_tail(); tail != nullptr && tail->is_followed_by(cursor_.chunk(), data)) {
      const size_t added = std::min<size_t>(size, packet_size_ - tail->size);
      tail->size += added;
      data += added;
      size -= added;
    }
    while (size != 0) {
      const auto part = static_cast<uint32_t>(std::min<size_t>(size, packet_size_));
      sender_.push().fill(cursor_.chunk(), data, part);
      data += part;
      size -= part;
    }
  }
  bool has_plenty() const { return sender_.unsent() > 4; }

  bool is_clear() const { return sender_.is_clear() && has_room() && rail().datagrams().is_clear(); }
  [[gnu::always_inline]] void post_short(std::byte* data, size_t size) {
    engine().tick_soon(*this);
    const ud::Psn psn = sender_.queued();
    sender_.push_sent(engine().now()).fill(cursor_.chunk(), data, size);
    receiver_.note_ack_sent(/*selective=*/false);
    rail().datagrams().post_short(destination(), [&] { return header(PacketType::kData, psn, false); }, {data, size});
  }
  Slice* growing_slice() {
    Slice* tail = sender_.unsent_tail();
    return tail != nullptr && tail->size + kShortRecord <= packet_size_ ? tail : nullptr;
  }

  [[gnu::always_inline]] PacketHeader header(PacketType type, ud::Psn psn, bool ack_now) const {
    const ud::Ack ack = receiver_.ack();
    return {peer_id(), psn, ack.next, ack.room, type, ack_now};
  }
  bool send_due();
  bool send_ack();
  void on_unusual(const PacketHeader& header, ucs::Bytes payload);

  ud::Sender<Slice> sender_;
  ud::Receiver receiver_;
  uint32_t packet_size_ = 0;  // Of the stream's bytes in one.
  uint32_t packets_per_record_ = 0;
  ud::Urgency probe_ = ud::Urgency::kNone;  // What is due, if the peer is to be asked for an acknowledgement.
  ud::Time window_probe_at_ = kNever;
  unsigned window_probes_ = 0;
  unsigned silent_patrols_ = 0;
  bool keep_alive_due_ = false;
  bool is_counted_ = false;  // Among its rail's.
};

}  // namespace uct::ib
