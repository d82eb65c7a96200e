// An RC lane: records as sends on its own channel, and direct transfers on that and on its stripes.
#pragma once

#include "uct/ib/lane.h"
#include "uct/ib/rc/stripe.h"
#include "uct/ib/rc/transfers.h"

namespace uct::ib {

inline constexpr LaneTraits kRcTraits{.transport = "rc_verbs",
                                      .device = "any",
                                      .max_record = kMaxRecord,
                                      .max_bulk = kMaxSend - sizeof(RecordHeader),
                                      .eager_limit = kMaxRecord,
                                      .same_host = false,
                                      .reads = false,
                                      .latency = 1.5e-6,
                                      .bandwidth = 12e9,
                                      .direct = true,
                                      .salvageable = true};

class RcLane final : public RecordLane<RcLane>, ChannelHolder {
 public:
  RcLane(Engine& engine, LaneKey key);
  ~RcLane() override;

  ucs::Lease expose(ucs::Bytes memory, MemoryKey& key) override;
  ucs_status_t get(std::span<std::byte> to, FarPlace from, Completion& completion) override;
  ucs_status_t put(FarPlace to, ucs::Bytes from, Completion& completion) override;
  bool commit_write(Kind kind, uint64_t word, size_t size, size_t prefix, FarPlace to) override;

  [[gnu::always_inline]] void on_receive() {
    note_data();
    heard_ = true;
    on_advance();
  }
  void on_consumed(uint32_t arrivals) override {
    if (channel()->give_credits(arrivals)) engine().put_off(*this);
  }
  void transmit() override { channel()->post(); }
  bool answer_stripe(const Control& hello, const Path& path) override;

 private:
  friend class RecordLane<RcLane>;

  Terms prepare() override { return make_channel(engine(), rail(), this); }
  void start(const Terms& peer) override { channel()->start(path(), peer, engine().settings()); }
  void on_open() override;
  void on_closed() override;
  void on_widen() override { dial_stripe(); }
  ud::Time on_open_tick(ud::Time now) override;
  void keep_alive() override;

  bool has_room() const override { return channel()->has_room(); }
  uint64_t seek_confirmation() override { return channel()->confirm(); }
  bool has_reached(uint64_t mark) const override { return channel()->has_reached(mark); }
  bool is_confirmed() const override { return channel()->is_confirmed(); }
  bool has_unconfirmed_write() const override { return channel()->has_unconfirmed_write(); }
  bool is_quiet() const override;
  void hold_unacknowledged(StreamRemains& remains) override;
  unsigned report_transfers() override;

  void on_part_ended(const Work& work, bool succeeded) override;
  void on_retired() override;
  void on_broken(std::string reason) override { close(UCS_ERR_ENDPOINT_TIMEOUT, std::move(reason)); }
  void on_drained() override;

  bool make_room() const { return channel()->has_room(); }
  void queue(std::byte* data, size_t size) { channel()->send(cursor_.chunk(), data, size); }
  bool is_clear() const { return channel()->is_clear(); }
  [[gnu::always_inline]] void post_short(std::byte* data, size_t size) {
    channel()->post_short(cursor_.chunk(), data, size);
  }
  Slice* growing_slice() { return channel()->growing_slice(); }
  bool has_plenty() const { return channel()->has_plenty(); }

  ucs::Lease register_memory(ucs::Bytes memory, unsigned access);
  ucs_status_t begin(std::span<std::byte> local, FarPlace far, Completion& completion, bool is_get);
  bool issue_transfers();
  void post_everywhere();
  void widen();
  void dial_stripe();
  size_t live_stripes() const;

  Transfers transfers_;
  std::vector<std::unique_ptr<Stripe>> stripes_;
  ud::Time stripes_expected_until_;
  unsigned widenings_ = 0;
  bool heard_ = false;  // Since the last patrol.
};

}  // namespace uct::ib
