#include "ucp/core/discard.h"

#include "ucp/core/worker.h"

namespace ucp {

// Owns itself. Every step is a call of flush(), and every way out is through run().
class Discards::Discard final : public ucs::Link<>, uct::LaneOwner, uct::Pending, uct::Completion, ucs::Callback {
 public:
  Discard(Discards& discards, std::unique_ptr<uct::Lane> lane, uct::Completion* gone)
      : discards_(discards), lane_(std::move(lane)), gone_(gone) {
    lane_->set_owner(*this);
  }

  void flush(uct::FlushMode mode) {
    mode_ = mode;
    ucs::Link<Pending>::unlink();
    unschedule();
    // Counted first, in case the lane completes it inside the call.
    ++flushes_;
    accepted_ = true;
    const ucs_status_t status = lane_->flush(mode_, *this);
    if (status == UCS_INPROGRESS) return;
    if (status != UCS_ERR_NO_RESOURCE) return on_complete(status);
    --flushes_;
    accepted_ = false;
    if (lane_->pending_add(*this) != UCS_OK) discards_.worker_.defer_cleanup(*this);
  }

  // Turns a drain into a cancel, or hurries one that is waiting for room.
  void cancel() {
    if (!over() && (mode_ != uct::FlushMode::kCancel || !accepted_)) flush(uct::FlushMode::kCancel);
  }

  void end() {
    Discards& discards = discards_;
    uct::Completion* gone = gone_;
    delete this;
    if (--discards.count_ == 0) {
      ucs::drain(discards.waiters_, [&](ucs::Callback& waiter) { discards.worker_.defer(waiter); });
    }
    if (gone != nullptr) gone->on_complete(UCS_OK);
  }

 private:
  bool over() const { return accepted_ && flushes_ == 0; }

  void on_record(uct::Kind /*kind*/, uint64_t /*word*/, ucs::Bytes /*payload*/) override {}
  void on_failure(ucs_status_t /*status*/, std::string_view /*reason*/) override {
    cancel();
    if (accepted_) return;
    // A dead lane will never have room.
    ucs::Link<Pending>::unlink();
    unschedule();
    accepted_ = true;
    if (over()) discards_.worker_.defer_cleanup(*this);
  }
  void on_room() override { flush(mode_); }

  // Whatever the status: there is nothing else to try.
  void on_complete(ucs_status_t /*status*/) override {
    --flushes_;
    if (over()) discards_.worker_.defer_cleanup(*this);
  }

  void run() override { over() ? end() : flush(mode_); }

  Discards& discards_;
  std::unique_ptr<uct::Lane> lane_;
  uct::Completion* gone_;
  uct::FlushMode mode_ = uct::FlushMode::kLocal;
  unsigned flushes_ = 0;   // In progress: a cancel may join a drain.
  bool accepted_ = false;  // The lane has taken the latest flush.
};

void Discards::begin(std::unique_ptr<uct::Lane> lane, uct::FlushMode mode, uct::Completion* gone) {
  auto* discard = new Discard(*this, std::move(lane), gone);
  all_.push_back(*discard);
  ++count_;
  discard->flush(mode);
}

void Discards::cancel_all() {
  for (ucs::Link<>& discard : all_) static_cast<Discard&>(discard).cancel();
}

void Discards::abandon_all() {
  while (!all_.empty()) static_cast<Discard&>(all_.front()).end();
}

}  // namespace ucp
