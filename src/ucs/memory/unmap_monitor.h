// Learns from the kernel, through a userfaultfd, when watched memory loses its pages. Thread-safe, without locks.
//
// A thread that unmaps or discards watched memory sleeps until the monitor's thread has read the event, and may hold
// any lock meanwhile. So that thread takes none and never allocates. Memory is watched in write-protect mode with
// nothing protected, so no page fault ever waits for it.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "ucs/async/event.h"
#include "ucs/util/list.h"

namespace ucs {

struct AddressRange {
  uintptr_t begin = 0, end = 0;

  size_t size() const { return end - begin; }
  bool contains(AddressRange other) const { return begin <= other.begin && other.end <= end; }
};

class UnmapMonitor : Pinned {
 public:
  enum class Verdict { kWatched, kUnwatched, kUnknown };

  // Throws if this kernel, or this process's sandbox, does not allow it.
  UnmapMonitor();
  ~UnmapMonitor();

  // False if any part is a file's, or is under another userfaultfd.
  bool watch(AddressRange pages) const;
  void unwatch(AddressRange pages) const;

  // Whether the pages lie in one private anonymous mapping that some userfaultfd watches. One system call, whatever
  // their number. Unknown if other threads keep changing watched memory.
  Verdict probe(AddressRange pages) const;

  // Counts the changes so far, among them every one that ended before this call or before an earlier probe's answer.
  uint64_t count_changes() const;
  // One of those, unless it is too long ago.
  std::optional<AddressRange> change(uint64_t number) const;

 private:
  static constexpr size_t kRemembered = 1024;

  struct Change {
    std::atomic<uintptr_t> begin, end;
  };

  void check_probe() const;
  void serve();
  bool read_events();
  void record(uintptr_t begin, uintptr_t end);

  Descriptor events_;
  Event stop_;
  pthread_t thread_{};
  // Odd from before an event is read, which lets its thread go on, until it is recorded.
  std::atomic<uint32_t> phase_ = 1;
  std::atomic<uint64_t> count_ = 0;
  std::array<Change, kRemembered> changes_{};
};

}  // namespace ucs
