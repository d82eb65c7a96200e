#include "ucp/core/discard.h"

#include "ucp/core/worker.h"
#include "ucp/wireup/route.h"

namespace ucp {

// Owns itself once it has begun. Every step is a call of flush(), and every way out is through end().
class Discard final : public ucs::Link<>, uct::LaneOwner, uct::Pending, uct::Completion, ucs::Callback {
 public:
  Discard(Discards& discards, std::unique_ptr<uct::Lane> lane) : discards_(discards), lane_(std::move(lane)) {}

  std::unique_ptr<uct::Lane>& lane() { return lane_; }

  const Survivor* survivor() const { return survivor_; }

  void begin(uct::FlushMode mode, Survivor* survivor) {
    survivor_ = survivor;
    lane_->pending_purge([](uct::Pending& /*waiter*/) {});
    lane_->set_owner(*this);
    discards_.all_.push_back(*this);
    ++discards_.count_;
    flush(mode);
  }

  // Turns a drain into a cancel, or hurries one that is waiting for room.
  void cancel() {
    if (!over() && (mode_ != uct::FlushMode::kCancel || !accepted_)) flush(uct::FlushMode::kCancel);
  }

  bool lingers() const { return mode_ == uct::FlushMode::kLocal && accepted_ && lane_->traits().lingers; }

  void end() {
    Discards& discards = discards_;
    Survivor* survivor = survivor_;
    delete this;
    if (--discards.count_ == 0) {
      ucs::drain(discards.waiters_, [&](ucs::Callback& waiter) { discards.worker_.defer(waiter); });
    }
    if (survivor != nullptr) survivor->on_lane_gone();
  }

 private:
  bool over() const { return accepted_ && flushes_ == 0; }

  void flush(uct::FlushMode mode) {
    mode_ = mode;
    ucs::Link<Pending>::unlink();
    unschedule();
    // Counted first, in case the lane completes it inside the call.
    ++flushes_;
    accepted_ = true;
    const ucs_status_t status = ask_lane();
    if (status == UCS_INPROGRESS) return;
    if (status != UCS_ERR_NO_RESOURCE && status != UCS_ERR_NO_MEMORY) return on_complete(status);
    --flushes_;
    accepted_ = false;
    if (status == UCS_ERR_NO_MEMORY || lane_->pending_add(*this) != UCS_OK) discards_.worker_.defer_cleanup(*this);
  }

  ucs_status_t ask_lane() {
    try {
      const bool said_all =
          mode_ == uct::FlushMode::kCancel || survivor_ == nullptr || survivor_->send_last_words(*lane_);
      return said_all ? lane_->flush(mode_, *this) : UCS_ERR_NO_RESOURCE;
    } catch (const std::bad_alloc&) {
      return UCS_ERR_NO_MEMORY;
    }
  }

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
  Survivor* survivor_ = nullptr;
  uct::FlushMode mode_ = uct::FlushMode::kLocal;
  unsigned flushes_ = 0;   // In progress: a cancel may join a drain.
  bool accepted_ = false;  // The lane has taken the latest flush.
};

HeldLane::HeldLane(Discards& discards, std::unique_ptr<uct::Lane> lane)
    : discard_(new Discard(discards, std::move(lane))) {}

HeldLane::HeldLane(Discards& discards, Route& route, uint64_t pair) {
  auto discard = std::make_unique<Discard>(discards, nullptr);
  discard->lane() = route.connect_next(pair);
  if (discard->lane()) discard_.reset(discard.release());
}

uct::Lane& HeldLane::operator*() const { return *discard_->lane(); }

void HeldLane::discard(uct::FlushMode mode, Survivor* survivor) noexcept { discard_.release()->begin(mode, survivor); }

void HeldLane::Cancel::operator()(Discard* discard) const noexcept { discard->begin(uct::FlushMode::kCancel, nullptr); }

void Discards::refuse(std::unique_ptr<uct::Lane> lane) noexcept {
  try {
    HeldLane(*this, std::move(lane)).discard(uct::FlushMode::kCancel);
  } catch (...) {
    ucs::report_exception("refusing a connection");
  }
}

// An end may start others, which join the back of the list, but ends no other.
void Discards::leave_lingering() {
  for (auto next = all_.begin(); next != all_.end();) {
    auto& discard = static_cast<Discard&>(*next++);
    if (discard.lingers()) discard.end();
  }
}

void Discards::cancel_all(const Survivor* only_of) {
  for (ucs::Link<>& link : all_) {
    auto& discard = static_cast<Discard&>(link);
    if (only_of == nullptr || discard.survivor() == only_of) discard.cancel();
  }
}

void Discards::abandon_all() {
  while (!all_.empty()) static_cast<Discard&>(all_.front()).end();
}

}  // namespace ucp
