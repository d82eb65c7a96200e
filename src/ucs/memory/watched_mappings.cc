#include "ucs/memory/watched_mappings.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "ucs/log/log.h"
#include "ucs/sys/mapping.h"
#include "ucs/util/error.h"

namespace ucs {
namespace {

using Verdict = UnmapMonitor::Verdict;

// Each costs a system call at every use.
constexpr size_t kMostPieces = 16;
constexpr std::chrono::milliseconds kRefusalLifetime{100};

struct KernelMapping {
  AddressRange extent;
  bool private_anonymous = false;
};

// One that is not private_anonymous if there is none.
KernelMapping find_mapping(uintptr_t address) {
  const auto close_file = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close_file)> maps(std::fopen("/proc/thread-self/maps", "re"), close_file);
  AddressRange extent;
  char sharing = 0;
  uint64_t inode = 0;
  // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers.
  while (maps && std::fscanf(maps.get(), "%" SCNxPTR "-%" SCNxPTR " %*3c%c %*s %*s %" SCNu64 "%*[^\n]", &extent.begin,
                             &extent.end, &sharing, &inode) == 4) {
    if (address < extent.begin) break;
    if (address < extent.end) return {extent, sharing == 'p' && inode == 0};
  }
  return {};
}

}  // namespace

std::shared_ptr<WatchedMappings> WatchedMappings::share() {
  struct Current {
    std::mutex mutex;
    std::weak_ptr<WatchedMappings> mappings;
  };
  static Current* const current = [] {
    pthread_atfork(nullptr, nullptr, [] {
      if (current != nullptr) new (current) Current;
    });
    return new Current;
  }();

  const std::lock_guard held(current->mutex);
  std::shared_ptr<WatchedMappings> mappings = current->mappings.lock();
  try {
    if (!mappings) current->mappings = mappings = std::make_shared<WatchedMappings>();
  } catch (const Error& error) {
    log::diag("memory will be registered anew for each transfer: {}", error.what());
  }
  return mappings;
}

bool WatchedMappings::Claim::stake(AddressRange pages) {
  const std::lock_guard held(mappings_.mutex_);
  while (pages.size() != 0 && pieces_.size() < kMostPieces) {
    pieces_.reserve(pieces_.size() + 1);  // A new area must get its claim.
    Area* area = mappings_.area_at_start_of(pages);
    if (area == nullptr) break;
    ++area->claims;
    pieces_.push_back({area, {pages.begin, std::min(pages.end, area->extent.end)}});
    pages.begin = pieces_.back().pages.end;
  }
  return pages.size() == 0;
}

Verdict WatchedMappings::Claim::verify() const {
  for (const auto& [area, pages] : pieces_) {
    const Verdict verdict = mappings_.monitor_.probe(pages);
    if (verdict != Verdict::kWatched) return verdict;
    std::atomic_thread_fence(std::memory_order_acquire);  // After what the kernel read for the probe.
    if (area->superseded) return Verdict::kUnwatched;
  }
  return Verdict::kWatched;
}

WatchedMappings::Claim::~Claim() {
  const std::lock_guard held(mappings_.mutex_);
  for (const Piece& piece : pieces_) mappings_.release(piece.area);
}

WatchedMappings::Area* WatchedMappings::area_at_start_of(AddressRange pages) {
  const auto next = areas_.upper_bound(pages.begin);
  if (next != areas_.end() && next->second->extent.begin <= pages.begin) {
    pages.end = std::min(pages.end, next->first);
    const Verdict verdict = monitor_.probe(pages);
    if (verdict == Verdict::kUnknown) return nullptr;
    // Watching what is watched changes nothing, but fails if the watch is another userfaultfd's.
    if (verdict == Verdict::kWatched) return monitor_.watch(pages) ? next->second : nullptr;
  }
  return watch_mapping_at(pages.begin);
}

WatchedMappings::Area* WatchedMappings::watch_mapping_at(uintptr_t address) {
  const auto now = std::chrono::steady_clock::now();
  const auto applies = [&](const Refusal& refusal) {
    return now < refusal.expiry && refusal.extent.contains({address, address + 1});
  };
  if (std::ranges::any_of(refusals_, applies)) return nullptr;

  const auto [extent, private_anonymous] = find_mapping(address);
  if (private_anonymous) {
    auto area = std::make_unique<Area>();
    area->extent = extent;
    for (auto old = areas_.upper_bound(extent.begin); old != areas_.end() && old->second->extent.begin < extent.end;) {
      old->second->superseded = true;
      old = areas_.erase(old);
    }
    if (monitor_.watch(extent)) {
      areas_.emplace(extent.end, area.get());
      return area.release();
    }
  }
  refusals_[refusal_count_++ % refusals_.size()] = {extent, now + kRefusalLifetime};
  return nullptr;
}

void WatchedMappings::release(Area* area) noexcept {
  if (--area->claims != 0) return;
  const std::unique_ptr<Area> unclaimed(area);
  AddressRange rest = area->extent;
  if (!area->superseded) areas_.erase(rest.end);
  // A watched mapping may since have grown or moved across either end, and would be split if only a part were let go.
  const auto mapping_across = [this](uintptr_t edge) {
    const bool crossed = monitor_.probe({edge - page_size(), edge + page_size()}) != Verdict::kUnwatched;
    const AddressRange whole = crossed ? find_mapping(edge).extent : AddressRange{};
    return whole.contains({edge - 1, edge + 1}) ? whole : AddressRange{edge, edge};
  };
  rest = {mapping_across(rest.begin).begin, mapping_across(rest.end).end};
  for (auto other = areas_.upper_bound(rest.begin); rest.begin < rest.end; ++other) {
    const AddressRange kept = other != areas_.end() ? other->second->extent : AddressRange{rest.end, rest.end};
    if (rest.begin < kept.begin) monitor_.unwatch({rest.begin, std::min(rest.end, kept.begin)});
    if (other == areas_.end()) break;
    rest.begin = kept.end;
  }
}

}  // namespace ucs
