// Which of the process's mappings the UnmapMonitor watches, and for whom. Thread-safe.
//
// A mapping is watched whole. Watching a part would split it, after which the application's mremap of it fails.
// Only private anonymous memory is watched: a file's pages, shared memory's too, can go without any event.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "ucs/memory/unmap_monitor.h"

namespace ucs {

class WatchedMappings : Pinned {
  struct Area;

 public:
  // Keeps some pages watched. It must not outlive the WatchedMappings.
  class Claim : Pinned {
   public:
    explicit Claim(WatchedMappings& mappings) : mappings_(mappings) {}
    ~Claim();

    // Once. False if the pages cannot be watched.
    bool stake(AddressRange pages);
    // Whether they have been watched ever since, so that the monitor has counted each change. Takes no lock.
    UnmapMonitor::Verdict verify() const;

   private:
    struct Piece {
      Area* area;
      AddressRange pages;
    };

    WatchedMappings& mappings_;
    std::vector<Piece> pieces_;
  };

  // The process's own, which lasts while anybody holds it. A forked child gets a new one. Null if none can be had.
  static std::shared_ptr<WatchedMappings> share();

  const UnmapMonitor& monitor() const { return monitor_; }

 private:
  // A mapping as it was when the watch began. Its claims own it.
  struct Area {
    AddressRange extent;
    size_t claims = 0;
    // Set before any part is watched anew. Some calls, such as shmat, replace a mapping without an event.
    std::atomic<bool> superseded = false;
  };

  struct Refusal {
    AddressRange extent;
    std::chrono::steady_clock::time_point expiry;
  };

  Area* area_at_start_of(AddressRange pages);
  Area* watch_mapping_at(uintptr_t address);
  void release(Area* area) noexcept;

  UnmapMonitor monitor_;
  std::mutex mutex_;
  std::map<uintptr_t, Area*> areas_;  // By their ends. They do not overlap.
  // Finding a mapping is slow, and should not be done for each use of memory that cannot be watched.
  std::array<Refusal, 16> refusals_{};
  size_t refusal_count_ = 0;
};

}  // namespace ucs
