// Which protocol carries an operation of a given size over a given lane.
#pragma once

#include <algorithm>

#include "ucs/config/settings.h"
#include "uct/lane.h"

namespace ucp {

enum class Protocol : uint8_t {
  kWhole,       // One record.
  kPush,        // An offer, and the body right behind it.
  kRendezvous,  // An offer; the body moves once the receiver has a place for it.
};

enum class Demand : uint8_t { kAny, kEager, kRendezvous };

class ProtocolTable {
 public:
  ProtocolTable() = default;
  ProtocolTable(const uct::LaneTraits& lane, const ucs::Settings& settings)
      : max_record_(lane.max_record), far_access_from_(lane.reads ? kLeastFarAccess : SIZE_MAX) {
    const size_t chosen = lane.same_host ? settings.rndv_thresh_intra : settings.rndv_thresh_inter;
    rendezvous_from_ = chosen == ucs::kSizeAuto ? lane.eager_limit + 1 : chosen;
  }

  // `prefix` is what must share a record with the body.
  Protocol for_message(size_t body, size_t prefix, Demand demand) const {
    if (demand == Demand::kRendezvous || (demand == Demand::kAny && body >= rendezvous_from_)) {
      return Protocol::kRendezvous;
    }
    return body <= max_record_ - prefix ? Protocol::kWhole : Protocol::kPush;
  }

  size_t rendezvous_from() const { return rendezvous_from_; }
  // Payloads shorter than this are kWhole, unless a rendezvous is demanded.
  size_t whole_below() const { return std::min(rendezvous_from_, max_record_ + 1); }

  // From this size, a put or get is copied between the address spaces instead of travelling in records.
  size_t far_access_from() const { return far_access_from_; }
  void forgo_far_access() { far_access_from_ = SIZE_MAX; }

 private:
  // Smaller ones fit a ring, and so leave at once whatever the target is doing.
  static constexpr size_t kLeastFarAccess = size_t{128} << 10;

  size_t max_record_ = 0;
  size_t rendezvous_from_ = 0;
  size_t far_access_from_ = SIZE_MAX;
};

}  // namespace ucp
