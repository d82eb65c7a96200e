#include "uct/ib/rc/transfers.h"

#include "ucs/memory/annotate.h"

namespace uct::ib {
namespace {

constexpr size_t kPartsWhenStriped = 16;
constexpr size_t kLeastStripedPart = Transfers::kLeastStriped / 2;
// On one channel, while others may yet join.
constexpr size_t kPartsAheadOfOthers = 2;

bool can_carry(const Channel& channel, const Transfer& transfer) {
  return remote_key(transfer.key, channel.peer_slot()) &&
         Registrations::pinning_of(transfer.lease).local_key(channel.device());
}

// The one with the least to do. What another rail carries could overtake a record that is being written.
Channel* choose_channel(Transfers::Channels channels, const Transfer& transfer, bool striped) {
  Channel* best = channels.front();
  if (!striped || best->has_unconfirmed_write()) return best;
  for (Channel* channel : channels.subspan(1)) {
    if (channel->parts_in_flight() < best->parts_in_flight() && can_carry(*channel, transfer)) best = channel;
  }
  return best;
}

}  // namespace

void Transfers::add(Transfer transfer) {
  if (transfer.local.size() >= kLeastStriped) failed_parts_.reserve(kMostRails * Channel::kDepth);
  if (spare_.empty()) spare_.emplace_back();
  spare_.front() = std::move(transfer);
  active_.splice(active_.end(), spare_, spare_.begin());
  if (next_ == active_.end()) --next_;
}

bool Transfers::issue(Channels channels, ChunkPool& chunks, bool more_may_come) {
  bool any = false;
  for (; !failed_parts_.empty(); any = true) {
    Part& part = failed_parts_.back();
    const size_t size = queue(part, channels, chunks, more_may_come);
    if (size == 0) return any;
    part.offset += size;
    if ((part.size -= size) == 0) failed_parts_.pop_back();
  }
  for (; next_ != active_.end(); any = true) {
    const size_t size =
        queue({&*next_, next_->issued, next_->local.size() - next_->issued}, channels, chunks, more_may_come);
    if (size == 0) return any;
    if ((next_->issued += size) == next_->local.size()) ++next_;
  }
  return any;
}

// Returns how much of it was queued.
size_t Transfers::queue(Part part, Channels channels, ChunkPool& chunks, bool more_may_come) {
  Transfer& transfer = *part.transfer;
  const bool striped =
      transfer.lease && transfer.local.size() >= kLeastStriped && (more_may_come || channels.size() > 1);
  Channel& channel = *choose_channel(channels, transfer, striped);
  if (!channel.has_slots() || (striped && more_may_come && channel.parts_in_flight() >= kPartsAheadOfOthers)) return 0;
  size_t size = std::min(part.size, transfer.lease ? channel.max_message() : kMaxSend);
  if (!transfer.is_get) size = std::min(size, channel.device().longest_write());
  if (striped) size = std::min(size, std::max(transfer.local.size() / kPartsWhenStriped + 1, kLeastStripedPart));

  Work work;
  work.op = transfer.is_get ? Work::Op::kRead : Work::Op::kWrite;
  work.remote_address = transfer.remote_address + part.offset;
  work.remote_key = *remote_key(transfer.key, channel.peer_slot());
  if (transfer.lease) {
    work.local = {nullptr, transfer.local.data() + part.offset, static_cast<uint32_t>(size)};
    work.local_key = *Registrations::pinning_of(transfer.lease).local_key(channel.device());
  } else {
    std::byte* landing = landing_.fit(size, chunks);
    if (landing == nullptr) return 0;
    work.local = {landing_.chunk(), landing, static_cast<uint32_t>(size)};
    landing_.advance(size);
  }
  // What follows may take another rail, so a write counts only once it is in memory.
  if (!transfer.is_get) {
    channel.add(work);
    work.op = Work::Op::kMarker;
  }
  work.transfer = &transfer;
  channel.add(std::move(work));
  return size;
}

bool Transfers::on_part_ended(const Work& work, bool succeeded) {
  Transfer& transfer = *work.transfer;
  const auto part = transfer.local.subspan(work.remote_address - transfer.remote_address, work.local.size);
  if (!succeeded) {
    // Any more are from the lane's own channel, whose failure is the end of all.
    if (failed_parts_.size() < failed_parts_.capacity()) {
      failed_parts_.push_back({&transfer, static_cast<size_t>(part.data() - transfer.local.data()), part.size()});
    }
    return false;
  }
  if (work.local.chunk) ucs::copy(part.data(), work.local.bytes());
  if (transfer.is_get) ucs::mark_initialised(part.data(), part.size());
  transfer.done += part.size();
  return oldest_is_done();
}

Transfer Transfers::take_oldest() {
  if (!oldest_is_done()) {
    failed_parts_.clear();
    next_ = active_.end();
  }
  spare_.splice(spare_.begin(), active_, active_.begin());
  return std::move(spare_.front());
}

}  // namespace uct::ib
