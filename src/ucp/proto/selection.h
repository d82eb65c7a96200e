// Which protocol carries an operation of a given size over a given lane.
#pragma once

#include <algorithm>

#include "ucp/monitor/advisor.h"
#include "ucs/config/settings.h"
#include "uct/lane.h"

namespace ucp {

enum class Protocol : uint8_t {
  kWhole,       // One record.
  kSlices,      // Several records, which a stream's receiver need not put together.
  kPush,        // An offer, and the body right behind it.
  kRendezvous,  // An offer; the body moves once the receiver has a place for it.
};

// kAnyOrSlices is for a stream's contiguous bytes.
enum class Demand : uint8_t { kAny, kAnyOrSlices, kEager, kRendezvous };

class ProtocolTable {
 public:
  ProtocolTable() = default;
  ProtocolTable(const uct::LaneTraits& lane, const ucs::Settings& settings)
      : max_record_(lane.max_record), far_access_from_(lane.reads ? kLeastFarAccess : SIZE_MAX) {
    const size_t chosen = lane.same_host ? settings.rndv_thresh_intra : settings.rndv_thresh_inter;
    rendezvous_from_ = chosen == ucs::kSizeAuto ? lane.eager_limit + 1 : chosen;
    user_chose_ = chosen != ucs::kSizeAuto;
    if (lane.reads && !user_chose_) most_sliced_ = kMostSliced;
  }

  // Takes in the hints if they have changed, or the lane has learnt its device, and tells whether it did.
  bool heed(Advisor& advisor, const uct::LaneTraits& lane) {
    const uint32_t edition = advisor.edition();
    if (edition == 0 || (edition == edition_ && lane.device == device_)) [[likely]]
      return false;
    edition_ = edition;
    device_ = lane.device;
    hinted_ = advisor.ranking(lane);
    if (user_chose_) hinted_.eager = hinted_.rendezvous = 0;
    return true;
  }

  // `prefix` is what must share a record with the body.
  Protocol for_message(size_t body, size_t prefix, Demand demand) const {
    if (demand == Demand::kAnyOrSlices && body >= rendezvous_from_ && body <= most_sliced_) return Protocol::kSlices;
    if (demand == Demand::kRendezvous || (demand != Demand::kEager && prefers_rendezvous(body))) {
      return Protocol::kRendezvous;
    }
    return body <= max_record_ - prefix ? Protocol::kWhole : Protocol::kPush;
  }

  // Whether the body of a rendezvous is to come in records instead of being read. Nothing: time both.
  std::optional<bool> pulls(size_t body, const uct::LaneTraits& lane) const {
    if (covers(hinted_.pull, body)) return true;
    if (covers(hinted_.read, body) || body <= lane.eager_limit) return false;
    return std::nullopt;
  }

  // Unless hints say otherwise.
  size_t rendezvous_from() const { return rendezvous_from_; }
  // Payloads shorter than this are kWhole, unless a rendezvous is demanded.
  size_t whole_below() const {
    const size_t unhinted = std::min(rendezvous_from_, max_record_ + 1);
    return hinted_.rendezvous == 0 ? unhinted
                                   : std::min(unhinted, ucs::hints::over(std::countr_zero(hinted_.rendezvous)) + 1);
  }

  // From this size, a put or get is copied between the address spaces instead of travelling in records.
  size_t far_access_from() const { return far_access_from_; }
  void forgo_far_access() { far_access_from_ = SIZE_MAX; }

 private:
  // Smaller ones fit a ring, and so leave at once whatever the target is doing.
  static constexpr size_t kLeastFarAccess = size_t{128} << 10;
  // A stream takes its rendezvous one at a time, so only beyond this size is the wait for each worth it.
  static constexpr size_t kMostSliced = size_t{256} << 10;

  static bool covers(uint16_t classes, size_t size) {
    return classes != 0 && size > ucs::hints::kFloor && (classes >> ucs::hints::class_of(size) & 1) != 0;
  }
  bool prefers_rendezvous(size_t body) const {
    return body >= rendezvous_from_ ? !covers(hinted_.eager, body) : covers(hinted_.rendezvous, body);
  }

  size_t max_record_ = 0;
  size_t rendezvous_from_ = 0;
  size_t most_sliced_ = 0;
  size_t far_access_from_ = SIZE_MAX;
  ucs::hints::Ranking hinted_;
  const char* device_ = nullptr;
  uint32_t edition_ = 0;
  bool user_chose_ = false;
};

}  // namespace ucp
