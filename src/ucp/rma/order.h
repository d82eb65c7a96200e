// What an endpoint knows about its one-sided operations that went by record, which is what flush and
// fence need.
//
// They are numbered as they are posted. The target takes them in that order, so any answer confirms
// all before it, and a fence needs no waiting between them, with one exception: the target may read a
// get's bytes late. An access to mapped memory, or by a direct lane, bypasses the target's processor, so after a
// fence it waits for them all. Direct accesses have no order among themselves, and are only counted.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "ucp/monitor/counters.h"
#include "ucp/proto/wire.h"

namespace ucp {

class RmaOrder {
 public:
  enum class Path : uint8_t { kBypass, kRecords };

  uint64_t issued() const { return issued_; }
  void issue() {
    ++issued_;
    if (takes_words()) [[unlikely]]
      set_takes_words(false);
  }
  void issue_get() {
    issue();
    last_get_ = issued_;
  }
  void confirm(uint64_t number) { confirmed_ = std::max(confirmed_, number); }
  bool confirmed_through(uint64_t number) const { return confirmed_ >= number; }
  bool all_confirmed() const { return confirmed_ == issued_; }

  void issue_direct() { ++direct_issued_; }
  void start_direct() { ++direct_under_way_; }
  void end_direct(bool started) {
    ++direct_ended_;
    if (started) --direct_under_way_;
  }
  bool direct_under_way() const { return direct_under_way_ != 0; }

  // Nothing is under way, and the lane has not ended.
  bool is_idle() const { return ((issued_ ^ confirmed_) | mapped_waiting_) == 0; }
  // Only if it is_idle() and its worker has no lock, which a put of one word then learns with one load. It is atomic
  // because that put asks before it knows about the lock.
  bool takes_words() { return std::atomic_ref(takes_words_).load(std::memory_order_relaxed); }
  void set_takes_words(bool takes) { std::atomic_ref(takes_words_).store(takes, std::memory_order_relaxed); }

  // Whether a fence holds an operation back. Ask before each issue(), with the worker's count of fences.
  bool fenced(uint64_t fences, Path path) {
    if (std::exchange(fences_seen_, fences) != fences) {
      before_fence_ = issued_;
      get_before_fence_ = last_get_;
      direct_before_fence_ = direct_issued_;
    }
    return confirmed_ < (path == Path::kBypass ? before_fence_ : get_before_fence_) ||
           direct_ended_ < direct_before_fence_;
  }
  // Tells whether the operations held back need a new barrier in front of them, and counts on one if so.
  bool claim_barrier() {
    const uint64_t through = before_fence_ + direct_before_fence_;
    return std::exchange(barrier_through_, through) != through;
  }

  Tally accesses;  // Puts, gets and atomics, by any path but the next.
  uint64_t words_taken = 0;

  // Accesses to mapped memory that wait in the outbox. Later ones must not overtake them.
  bool any_mapped_waiting() const { return mapped_waiting_ != 0; }
  void add_mapped_waiting() {
    ++mapped_waiting_;
    set_takes_words(false);
  }
  void end_mapped_waiting() { --mapped_waiting_; }

  // Records of puts and atomics that get no answer. A peer that closes says how many it has taken.
  uint64_t unanswered_sent = 0;
  uint64_t unanswered_taken = 0;

  // What is still to come of the peer's long put.
  struct {
    uint64_t token = 0;
    wire::Range rest{};
    bool refused = false;
  } arriving;

  // Short puts may go as a direct lane's writes, which are not counted here.
  bool may_write_directly = false;

  // A failure that no request reports, kept for the next flush.
  void note_fault(ucs_status_t status) {
    if (fault_ == UCS_OK) fault_ = status;
  }
  bool has_fault() const { return fault_ != UCS_OK; }
  ucs_status_t take_fault() { return std::exchange(fault_, UCS_OK); }

  // The lane has ended, so what is unconfirmed may be lost.
  void abandon(ucs_status_t status, bool writes_in_doubt) {
    if ((writes_in_doubt || !all_confirmed()) && status != UCS_ERR_CANCELED) note_fault(status);
    confirmed_ = issued_;
    add_mapped_waiting();  // For good.
  }

 private:
  uint64_t issued_ = 0;
  uint64_t confirmed_ = 0;
  uint64_t mapped_waiting_ = 0;
  uint64_t last_get_ = 0;
  uint64_t fences_seen_ = 0;
  uint64_t before_fence_ = 0;
  uint64_t get_before_fence_ = 0;
  uint64_t direct_issued_ = 0;
  uint64_t direct_ended_ = 0;
  uint64_t direct_before_fence_ = 0;
  uint64_t direct_under_way_ = 0;
  uint64_t barrier_through_ = 0;
  ucs_status_t fault_ = UCS_OK;
  bool takes_words_ = false;
};

}  // namespace ucp
