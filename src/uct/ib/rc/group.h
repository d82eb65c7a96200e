// What a worker's RC queue pairs on one port share: a receive queue and a completion queue.
#pragma once

#include <endian.h>

#include "ucs/util/hash_map.h"
#include "uct/ib/rc/channel.h"
#include "uct/ib/verbs/receive_buffers.h"

namespace uct::ib {

class ChannelGroup : ucs::Pinned {
 public:
  // With room for about `channels` of them. Throws.
  ChannelGroup(const Device& device, const Port& port, ibv_comp_channel* events, size_t channels);

  // Throws if the completion queue has no room for another.
  std::unique_ptr<Channel> make_channel(ChannelOwner& owner, RcLane* recipient);
  // Closes it and keeps it until it has drained, unless the adapter might use the user's memory meanwhile.
  void dispose_of(std::unique_ptr<Channel> channel);

  ibv_cq* completions() const { return completions_.get(); }

  using Recipient = RcLane;
  // For a receive, gives its lane and its contents. give_back() follows in any case.
  [[gnu::always_inline]] RcLane* on_completion(const ibv_wc& completion, ucs::Bytes& contents) {
    if (completion.qp_num != last_number_) [[unlikely]]
      look_up(completion.qp_num);
    if (last_ == nullptr) [[unlikely]]
      return nullptr;
    if (!ReceiveBuffers::is_receive(completion) || completion.status != IBV_WC_SUCCESS) {
      last_->on_completion(completion);
      return nullptr;
    }
    contents = ReceiveBuffers::contents(completion);
    return last_->on_receive(be32toh(completion.imm_data));
  }
  void give_back(const ibv_wc& completion) {
    if (ReceiveBuffers::is_receive(completion)) buffers_.give_back(completion.wr_id);
  }
  void refill() {
    if (buffers_.has_batch()) post_receives();
  }

  // Closing takes two steps with a look at the completion queue in between, since a queue pair that is destroyed may
  // take its completions with it. The second tells whether any is still closing.
  void note_quiet_channels(ud::Time now);
  bool finish_quiet_channels();
  // After an asynchronous event.
  void report_broken_channels();

  // For its channels.
  const Device& device() const { return device_; }
  const Port& port() const { return port_; }
  const PinnedBuffer& probe() const { return probe_; }
  // How many sends a peer may have outstanding. Together they may have more than there are buffers, and then must
  // retry.
  uint16_t credits() const { return static_cast<uint16_t>(buffers_.count() / 2); }
  ibv_qp_init_attr pair_attributes() const;
  uint32_t next_serial() { return ++serial_; }
  void enrol(uint32_t number, Channel& channel) {
    channels_.emplace(number, &channel);
    look_up(number);
  }
  void forget(uint32_t number) {
    channels_.erase(number);
    look_up(number);
  }
  void await_drain(Channel& channel) { closing_.push_back(channel); }

 private:
  void look_up(uint32_t number);
  void post_receives();

  const Device& device_;
  const Port& port_;
  ReceiveBuffers buffers_;
  PinnedBuffer probe_;
  size_t capacity_;
  Owned<ibv_cq> completions_;
  Owned<ibv_srq> receives_;
  ucs::HashMap<Channel*> channels_;
  uint32_t last_number_ = 0;
  Channel* last_ = nullptr;
  ucs::List<Channel, Closing> closing_, quiet_;
  std::vector<std::unique_ptr<Channel>> disowned_;
  uint32_t serial_ = 0;
};

}  // namespace uct::ib
