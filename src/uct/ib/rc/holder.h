// A connection's use of a Channel.
#pragma once

#include "uct/ib/engine.h"

namespace uct::ib {

class ChannelHolder : public ChannelOwner {
 public:
  // Null until it is first prepared.
  Channel* channel() const { return channel_.get(); }
  bool is_drained() const { return !channel_ || channel_->is_drained(); }

 protected:
  ~ChannelHolder() = default;

  Terms make_channel(Engine& engine, Rail& rail, RcLane* recipient) {
    drop_channel();
    if (rail.channels() == nullptr) {
      rail.open_channels(std::min(engine.switchboard().rc_limit(), kMostChannels));
      engine.update_polling();
    }
    channel_ = rail.channels()->make_channel(*this, recipient);
    return channel_->terms();
  }
  void close_channel(Engine& engine) {
    if (channel_) channel_->close();
    engine.tick_soon();
  }
  void drop_channel() {
    if (Channel* channel = channel_.get()) channel->group().dispose_of(std::move(channel_));
  }

 private:
  static constexpr size_t kMostChannels = 8192;

  std::unique_ptr<Channel> channel_;
};

}  // namespace uct::ib
