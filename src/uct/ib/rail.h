// A worker's use of one port.
#pragma once

#include "uct/ib/rc/group.h"
#include "uct/ib/ud/queue.h"

namespace uct::ib {

class Rail : ucs::Pinned {
 public:
  // Throws UCS_ERR_NO_DEVICE.
  Rail(size_t index, std::shared_ptr<Device> device, Port port);

  // Among its worker's.
  size_t index() const { return index_; }
  // Such as mlx5_0:1. It lasts as long as the process, since clients keep such pointers.
  const char* name() const { return name_; }
  const std::shared_ptr<Device>& device() const { return device_; }
  const Port& port() const { return port_; }
  ChunkPool& chunks() { return chunks_; }
  DatagramQueue& datagrams() { return datagrams_; }
  // Null until open_channels().
  ChannelGroup* channels() { return channels_ ? &*channels_ : nullptr; }
  void open_channels(size_t count) { channels_.emplace(*device_, port_, events_.get(), count); }

  // Becomes readable at the completions that arm() has asked for: all of them, or only solicited ones and errors.
  int event_descriptor() const { return events_->fd; }
  void take_events();
  void arm(bool for_all);

  // Whether the device has had asynchronous events since the last such call.
  bool check_device();
  bool is_up() const { return is_up_; }

  // While there are none, progress leaves the datagrams to the service thread.
  size_t ud_lanes = 0;

 private:
  size_t index_;
  std::shared_ptr<Device> device_;
  const char* name_;
  Port port_;
  Owned<ibv_comp_channel> events_;
  ChunkPool chunks_;
  DatagramQueue datagrams_;
  std::optional<ChannelGroup> channels_;
  uint64_t device_events_seen_;
  bool is_up_ = true;
};

}  // namespace uct::ib
