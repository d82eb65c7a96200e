// Runs unchanged code under Relacy, a checker for the C++ memory model.
//
// The code is compiled with ThreadSanitizer's instrumentation, and linked with this in place of that tool's run-time.
// So every atomic operation and fence reaches Relacy, which chooses the schedule and lets loads return stale values.
// Plain accesses to shared mappings are checked for races. Every write is undone after each execution, so a model
// sets itself up once, and must make no system call and no allocation while it runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace order {

inline constexpr unsigned kMostThreads = 3;

class Model {
 public:
  virtual ~Model() = default;

  virtual unsigned threads() const { return 2; }
  virtual void run(unsigned thread) = 0;
  // After all threads have ended.
  virtual void conclude() {}
};

// Fails the execution unless it holds. Outside one, it ends the program.
void check(bool holds);

enum class Access : uint8_t { kNone, kLoad, kStore, kUpdate, kFence };

// Makes one thread's accesses of one kind to an object relaxed, or drops its fences.
struct Weakening {
  unsigned thread = 0;
  Access access = Access::kNone;
  const void* object = nullptr;
  size_t size = 0;
};

struct Effort {
  unsigned preemptions;  // Every execution with at most this many is tried,
  unsigned random_runs;  // and then these, which have no such bound.
};

struct Verdict {
  uint64_t executions = 0;
  std::string fault;  // Empty if none was found.
  std::string history;
};

Verdict explore(Model& model, Effort effort, const Weakening& weakening = {});

}  // namespace order
