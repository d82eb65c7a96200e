// A further queue pair of an RC lane, on another rail. It carries only parts of large transfers, and its failure costs
// nothing but their repetition.
#pragma once

#include "uct/ib/rc/holder.h"

namespace uct::ib {

class Stripe final : public Connection, public ChannelHolder {
 public:
  // The lane hears of what it carries, of its opening through on_retired(), and of its end through on_drained().
  Stripe(Engine& engine, LaneKey key, ChannelOwner& lane) : Connection(engine, Purpose::kStripe, key), lane_(lane) {}
  // Under the Engine's lock.
  ~Stripe() {
    retire();
    drop_channel();
  }

  bool is_open() const { return state() == State::kOpen; }
  bool is_closed() const { return state() == State::kClosed; }

 private:
  Terms prepare() override { return make_channel(engine(), rail(), nullptr); }
  void start(const Terms& peer) override { channel()->start(path(), peer, engine().settings()); }
  void on_open() override { lane_.on_retired(); }
  void on_closed() override {
    close_channel(engine());
    if (channel() == nullptr) lane_.on_drained();
  }

  void on_part_ended(const Work& work, bool succeeded) override { lane_.on_part_ended(work, succeeded); }
  void on_retired() override { lane_.on_retired(); }
  void on_broken(std::string reason) override { close(UCS_ERR_ENDPOINT_TIMEOUT, std::move(reason)); }
  void on_drained() override { lane_.on_drained(); }

  ChannelOwner& lane_;
};

}  // namespace uct::ib
