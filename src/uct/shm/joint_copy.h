// A copy between two address spaces that both processes work on.
//
// The reader posts a job, and takes chunks from its front with process_vm_readv. The owner of the
// source, if it is polling, takes chunks from the back with process_vm_writev. So each core meets the
// same pages when buffers are reused, and the reader finishes alone if the helper is away.
//
// No write by the helper outlives the reader's call. The helper's destination iovec is in shared
// memory, where the kernel fetches it as the system call begins. A process is never stopped inside
// that call, so a reader that has emptied the iovec and then finds the helper at rest outside it
// knows that it will write nothing more.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <span>

#include "ucs/sys/cpu.h"
#include "ucs/util/bytes.h"

namespace uct::shm {

struct alignas(ucs::kApart) CopyJob {
  // The chunks that nobody has claimed. The serial number keeps a late claim from hitting a later job.
  struct alignas(8) Unclaimed {
    uint32_t serial;
    uint16_t front, back;

    bool any() const { return front < back; }
  };

  std::atomic<Unclaimed> unclaimed;
  std::atomic<uint64_t> source, destination;
  std::atomic<uint32_t> length, chunk;

  // Written by the helper.
  std::atomic<uint64_t> target_base, target_length;  // A struct iovec.
  std::atomic<pid_t> thread;
  std::atomic<uint32_t> finished;  // Claims over the lane's life, ended well or not.
  std::atomic<bool> fumbled;       // One of this job's claims did not end well.
};

class JointCopy {
 public:
  // One job's length at most, which bounds how long the reader waits for a chunk.
  static constexpr size_t kMaxLength = size_t{64} << 20;

  // `peer` is zero if that process is not visible here. `watchable`: its threads can be found in /proc.
  void set_peer(pid_t peer, bool watchable) {
    peer_ = peer;
    may_read_ = may_help_ = peer != 0;
    watchable_ = watchable;
  }

  bool may_read() const { return may_read_; }
  bool may_help() const { return may_help_; }

  // Posts a job if help is worth having, and tells whether it did. finish() must follow in either case.
  bool begin(CopyJob& job, std::span<std::byte> to, uint64_t from);
  // False if the kernel refused.
  bool finish(CopyJob& job);

  // Works on the peer's job until no chunk is left. Returns how many it took.
  unsigned help(CopyJob& job);

 private:
  bool read(size_t begin, size_t end);
  bool await_helper(CopyJob& job) const;

  pid_t peer_ = 0;
  bool may_read_ = false;
  bool may_help_ = false;
  bool watchable_ = false;
  uint32_t helper_claims_ = 0;  // Ahead of CopyJob::finished while a fenced-off helper has not resumed.

  // The job under way.
  std::span<std::byte> to_;
  uint64_t from_ = 0;
  size_t chunk_ = 0;  // Zero: none was posted.
};

}  // namespace uct::shm
