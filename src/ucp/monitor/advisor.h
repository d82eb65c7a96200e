// Holds a context's hints, from its file or from `sluice tune`. Thread-safe.
// Nobody is told of a change: an endpoint compares editions when a message takes the long way.
#pragma once

#include <atomic>
#include <mutex>

#include "ucs/monitor/hints.h"
#include "uct/lane.h"

namespace ucp {

class Advisor : ucs::Pinned {
 public:
  // `setting` is UCX_HINTS.
  explicit Advisor(const std::string& setting);

  // Zero until there have been hints. It changes whenever they do, by expiring too.
  uint32_t edition() noexcept {
    if (const std::time_t end = expires_.load(std::memory_order_relaxed); end != 0 && std::time(nullptr) >= end)
      expire();
    return edition_.load(std::memory_order_relaxed);
  }
  ucs::hints::Ranking ranking(const uct::LaneTraits& lane) noexcept;
  size_t hints_in_force();

  // False if the user has named a file or wants none, or if these are of no use.
  bool offer(std::string_view text);

 private:
  bool adopt(std::optional<ucs::hints::Hints> hints, const std::vector<std::string>& complaints);
  void expire() noexcept;

  bool takes_offers_;
  std::atomic<uint32_t> edition_ = 0;
  std::atomic<std::time_t> expires_ = 0;
  std::mutex mutex_;
  ucs::hints::Hints hints_;
};

}  // namespace ucp
