#include "uct/ib/rc/group.h"

#include "ucs/log/log.h"
#include "ucs/util/error.h"

namespace uct::ib {
namespace {

size_t shared_buffer_count(const Device& device) {
  if (device.limits().max_srq == 0)
    throw ucs::Error(UCS_ERR_NO_DEVICE, "{} has no shared receive queues", device.name());
  return std::min<size_t>(must_be_frugal() ? 128 : 512, device.limits().max_srq_wr);
}

// Every request may complete, signalled or not. Channels that are closing need room too.
size_t channel_capacity(const Device& device, size_t buffers, size_t wanted) {
  const size_t entries = std::max<size_t>(device.limits().max_cqe, buffers) - buffers;
  return std::min(wanted + wanted / 2 + 64, entries / Channel::kDepth);
}

}  // namespace

ChannelGroup::ChannelGroup(const Device& device, const Port& port, ibv_comp_channel* events, size_t channels)
    : device_(device),
      port_(port),
      buffers_(device, shared_buffer_count(device), kMaxSend),
      probe_(device, 2 * sizeof(uint64_t), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ),
      capacity_(channel_capacity(device, buffers_.count(), channels)),
      completions_(
          made(ibv_create_cq(device.context(), static_cast<int>(buffers_.count() + capacity_ * Channel::kDepth),
                             nullptr, events, 0),
               "cannot create a completion queue")) {
  ibv_srq_init_attr wanted{nullptr, {static_cast<uint32_t>(buffers_.count()), 1, 0}};
  receives_ = made(ibv_create_srq(device.domain(), &wanted), "cannot create a shared receive queue");
  post_receives();
}

std::unique_ptr<Channel> ChannelGroup::make_channel(ChannelOwner& owner, RcLane* recipient) {
  if (channels_.size() >= capacity_) {
    throw ucs::Error(UCS_ERR_EXCEEDS_LIMIT, "{} has room for only {} queue pairs a worker", device_.name(), capacity_);
  }
  disowned_.reserve(std::bit_ceil(channels_.size() + 1));  // So that disposing of one cannot fail.
  return std::make_unique<Channel>(*this, owner, recipient);
}

void ChannelGroup::dispose_of(std::unique_ptr<Channel> channel) {
  channel->disown();
  channel->close();
  if (!channel->is_drained() && channel->parts_in_flight() == 0) disowned_.push_back(std::move(channel));
}

ibv_qp_init_attr ChannelGroup::pair_attributes() const {
  ibv_qp_init_attr attributes{};
  attributes.send_cq = attributes.recv_cq = completions();
  attributes.srq = receives_.get();
  attributes.qp_type = IBV_QPT_RC;
  return attributes;
}

void ChannelGroup::note_quiet_channels(ud::Time now) {
  ucs::List<Channel, Closing> closing;
  closing.swap(closing_);
  ucs::drain(closing, [&](Channel& channel) { (channel.is_quiet(now) ? quiet_ : closing_).push_back(channel); });
}

bool ChannelGroup::finish_quiet_channels() {
  ucs::drain(quiet_, [](Channel& channel) { channel.finish_closing(); });
  std::erase_if(disowned_, [](const auto& channel) { return channel->is_drained(); });
  return !closing_.empty();
}

// An owner that closes one channel may close others, so the table is read afresh for each.
void ChannelGroup::report_broken_channels() {
  std::vector<uint64_t> numbers;
  for (const auto& [number, channel] : channels_) {
    if (channel->is_broken()) numbers.push_back(number);
  }
  for (const uint64_t number : numbers) {
    if (const auto found = channels_.find(number); found != channels_.end()) {
      found->second->report("the adapter refused one of its requests");
    }
  }
}

[[gnu::noinline]] void ChannelGroup::look_up(uint32_t number) {
  const auto found = channels_.find(number);
  last_number_ = number;
  last_ = found != channels_.end() ? found->second : nullptr;
}

[[gnu::noinline]] void ChannelGroup::post_receives() {
  ibv_recv_wr* refused = nullptr;
  if (ibv_post_srq_recv(receives_.get(), buffers_.take_unposted(), &refused) == 0) return;
  for (ibv_recv_wr* next = nullptr; refused != nullptr; refused = next) {
    next = refused->next;
    buffers_.give_back(refused->wr_id);
  }
}

}  // namespace uct::ib
