#include "uct/ib/remains.h"

#include "ucs/util/error.h"

namespace uct::ib {

// A write before the last byte received has landed, since a queue pair keeps their order.
std::vector<std::byte> StreamRemains::unreceived(uint64_t peer_received) const {
  size_t to_skip = static_cast<uint32_t>(peer_received - first_held_);
  size_t start = peer_received >> 32;
  for (auto part = parts_.begin(); to_skip != 0 && part != parts_.end(); ++part) {
    const size_t skipped = part->is_in_stream ? std::min(part->size, to_skip) : part->size;
    if (part->is_in_stream) to_skip -= skipped;
    start += skipped;
  }
  if (to_skip != 0 || start > held_.size()) {
    throw ucs::Error(UCS_ERR_IO_ERROR, "it lacks what it had acknowledged, or has what was never sent");
  }
  return {held_.begin() + static_cast<ptrdiff_t>(start), held_.end()};
}

void StreamRemains::resume(ucs::Bytes bytes, LaneOwner& owner) {
  received_ += uint64_t{bytes.size()} << 32;
  LaneOwner* const reader = &owner;
  if (!reader_.read(bytes, reader)) throw ucs::Error(UCS_ERR_IO_ERROR, "it sent a malformed record");
}

}  // namespace uct::ib
