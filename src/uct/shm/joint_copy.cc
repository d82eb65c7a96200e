#include "uct/shm/joint_copy.h"

#include <sched.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "ucs/log/log.h"
#include "ucs/memory/annotate.h"
#include "ucs/sys/descriptor.h"
#include "ucs/sys/host.h"
#include "ucs/util/error.h"

namespace uct::shm {
namespace {

using enum std::memory_order;

// Below this, inviting help costs more than it saves.
constexpr size_t kLeastShared = size_t{16} << 10;
// Long enough to hide the system call, and short enough for both sides to finish together.
constexpr size_t kMaxChunk = size_t{512} << 10;
// About the time that such a chunk takes.
constexpr unsigned kSpinsBeforeLooking = 4096;

static_assert(JointCopy::kMaxLength / kMaxChunk <= UINT16_MAX);
static_assert(sizeof(iovec) == 16 && offsetof(CopyJob, target_length) == offsetof(CopyJob, target_base) + 8);
static_assert(std::atomic<CopyJob::Unclaimed>::is_always_lock_free);

size_t divide_up(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }

// A fault concerns one buffer, such as device memory; any other error will come again.
bool lasting(ssize_t result) { return result < 0 && errno != EFAULT && errno != ENOMEM; }

pid_t this_thread() {
  static thread_local pid_t thread = 0;
  static thread_local unsigned generation = 0;
  if (thread == 0 || generation != ucs::fork_generation()) {
    thread = gettid();
    generation = ucs::fork_generation();
  }
  return thread;
}

}  // namespace

bool JointCopy::begin(CopyJob& job, std::span<std::byte> to, uint64_t from) {
  to_ = to;
  from_ = from;
  chunk_ = 0;
  if (to.size() < kLeastShared || !watchable_ || job.finished.load(acquire) != helper_claims_) return false;
  // An even number of equal chunks.
  chunk_ = ucs::round_up(divide_up(to.size(), 2 * divide_up(to.size(), 2 * kMaxChunk)), ucs::kCacheLine);
  job.source.store(from, relaxed);
  job.destination.store(reinterpret_cast<uintptr_t>(to.data()), relaxed);
  job.length.store(to.size(), relaxed);
  job.chunk.store(chunk_, relaxed);
  job.fumbled.store(false, relaxed);
  const auto chunks = static_cast<uint16_t>(divide_up(to.size(), chunk_));
  job.unclaimed.store({job.unclaimed.load(relaxed).serial + 1, 1, chunks}, release);  // The first is ours.
  return true;
}

bool JointCopy::finish(CopyJob& job) {
  if (chunk_ == 0) return read(0, to_.size());
  const size_t chunks = divide_up(to_.size(), chunk_);
  bool ok = read(0, chunk_);
  size_t mine = 1;
  // Acquire: a helper's claim publishes its iovec and thread.
  CopyJob::Unclaimed left = job.unclaimed.load(acquire);
  while (mine < std::min<size_t>(left.back, chunks)) {
    // After a refusal the rest is claimed all the same, to end the job.
    if (!job.unclaimed.compare_exchange_weak(left, {left.serial, static_cast<uint16_t>(mine + 1), left.back},
                                             acquire)) {
      continue;
    }
    ok = ok && read(mine * chunk_, (mine + 1) * chunk_);
    left.front = ++mine;
  }
  if (mine == chunks) return ok;
  helper_claims_ += chunks - mine;
  if (!await_helper(job)) return ok && read(mine * chunk_, to_.size());
  ucs::mark_initialised(to_.data(), to_.size());
  return ok;
}

bool JointCopy::read(size_t begin, size_t end) {
  for (end = std::min(end, to_.size()); begin < end;) {
    const iovec local{to_.data() + begin, end - begin};
    const iovec remote{reinterpret_cast<void*>(from_ + begin), end - begin};
    const ssize_t copied = process_vm_readv(peer_, &local, 1, &remote, 1, 0);
    if (lasting(copied)) {
      ucs::log::diag("cannot read from process {} ({}); its large messages will go through shared memory", peer_,
                     ucs::errno_text(errno));
      may_read_ = false;
    }
    if (copied <= 0) return false;
    begin += copied;
  }
  return true;
}

// Returns once the helper can write no more, and tells whether all its chunks arrived.
bool JointCopy::await_helper(CopyJob& job) const {
  for (unsigned spins = 0; job.finished.load(acquire) != helper_claims_; ++spins) {
    if (spins < kSpinsBeforeLooking) {
      ucs::relax();
      continue;
    }
    const pid_t helper = job.thread.load(relaxed);
    if (!ucs::thread_may_be_inside(helper, SYS_process_vm_writev)) {
      job.target_length.store(0, seq_cst);
      if (!ucs::thread_may_be_inside(helper, SYS_process_vm_writev)) return false;
    }
    sched_yield();
  }
  return !job.fumbled.load(relaxed);
}

unsigned JointCopy::help(CopyJob& job) {
  unsigned taken = 0;
  CopyJob::Unclaimed left = job.unclaimed.load(acquire);
  while (may_help_ && left.front < left.back) {
    // If the claim below succeeds, the job has not ended, so these fields were its own.
    const uint64_t chunk = job.chunk.load(relaxed);
    const uint64_t offset = (left.back - 1) * chunk;
    const iovec local{reinterpret_cast<void*>(job.source.load(relaxed) + offset),
                      std::min(chunk, job.length.load(relaxed) - offset)};
    job.target_base.store(job.destination.load(relaxed) + offset, relaxed);
    job.target_length.store(local.iov_len, relaxed);
    job.thread.store(this_thread(), relaxed);
    if (!job.unclaimed.compare_exchange_weak(left, {left.serial, left.front, static_cast<uint16_t>(left.back - 1)},
                                             acq_rel, acquire)) {
      continue;
    }
    const ssize_t copied = process_vm_writev(peer_, &local, 1, reinterpret_cast<const iovec*>(&job.target_base), 1, 0);
    if (lasting(copied)) may_help_ = false;
    if (copied != static_cast<ssize_t>(local.iov_len)) job.fumbled.store(true, relaxed);
    job.finished.fetch_add(1, release);
    ++taken;
    const uint32_t serial = left.serial;
    left = job.unclaimed.load(acquire);
    if (left.serial != serial) break;  // This worker has other things to do between jobs.
  }
  return taken;
}

}  // namespace uct::shm
