#include "uct/ib/remains.h"

#include "ucs/util/error.h"

namespace uct::ib {

std::vector<std::byte> StreamRemains::unreceived(Intake peers) const {
  const uint64_t arrived = (peers.packets - first_packet_) & kPsnMask;
  // An adapter need not keep the number up to date, or tell it after an error.
  bool is_credible = peers.packets != kUnknownPsn && arrived <= packets_ && packets_ <= kPsnMask;
  size_t to_skip = static_cast<uint32_t>(peers.bytes - first_held_);
  std::vector<std::byte> owed;
  for (const Part& part : parts_) {
    if (part.is_in_stream) {
      const size_t skipped = std::min(part.bytes.size(), to_skip);
      is_credible = is_credible && (skipped == 0 || part.through <= arrived);
      to_skip -= skipped;
      ucs::append(owed, ucs::Bytes(part.bytes).subspan(skipped));
    } else if (to_skip == 0) {  // Otherwise it has landed, since a queue pair keeps the order of writes and sends.
      if (!is_credible && owed.empty() && part.through <= packets_) {
        throw ucs::Error(UCS_ERR_ENDPOINT_TIMEOUT, "its path broke, and its adapter does not tell if a put had landed");
      }
      if (!is_credible || part.through > arrived) ucs::append(owed, part.bytes);
    }
  }
  const size_t resumed = peers.bytes >> 32;
  if (to_skip != 0 || resumed > owed.size()) {
    throw ucs::Error(UCS_ERR_IO_ERROR, "it lacks what it had acknowledged, or has what was never sent");
  }
  return {owed.begin() + static_cast<ptrdiff_t>(resumed), owed.end()};
}

void StreamRemains::resume(ucs::Bytes bytes, LaneOwner& owner) {
  intake_.bytes += uint64_t{bytes.size()} << 32;
  LaneOwner* const reader = &owner;
  if (!reader_.read(bytes, reader)) throw ucs::Error(UCS_ERR_IO_ERROR, "it sent a malformed record");
}

}  // namespace uct::ib
