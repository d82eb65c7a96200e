#include "uct/ib/lane.h"

#include "ucs/util/error.h"
#include "uct/announce.h"

namespace uct::ib {
namespace {

constexpr std::chrono::microseconds kBurstGap{20};
// A burst that goes on fills a send much sooner.
constexpr std::chrono::microseconds kStall{200};
constexpr uint64_t kMostSendsBeforeGathering = 1 << 20;

// Runs a callback without the lock.
template <typename Callback>
void call_unlocked(Engine& engine, Callback callback) {
  const ucs::BriefLock::Released released(engine.lock());
  callback();
}

}  // namespace

BasicLane::BasicLane(Engine& engine, Purpose purpose, LaneKey key, const LaneTraits& traits)
    : Lane(own_traits_),
      Connection(engine, purpose, key),
      own_traits_(traits),
      index_entry_(engine.switchboard().lanes().emplace(key, this)),
      records_(kMaxRecord, Chunk::kSize) {}

void BasicLane::retire() {
  Connection::retire();
  notify_namesakes();
  engine().switchboard().lanes().erase(index_entry_);
  ucs::Link<Attention>::unlink();
  ucs::Link<PutOff>::unlink();
  cursor_.release();
  if (is_owned_) engine().count_owned_lanes(-1);
}

void BasicLane::hand_over() {
  is_owned_ = true;
  takes_at_once_ = kept_.empty();
  if (was_opened()) settle_traits();
  engine().count_owned_lanes(+1);
}

void BasicLane::on_open() {
  identity_ = id() ^ peer_id() ^ 1;  // Ids are odd.
  announce_lane(engine().host().settings(), traits().transport, rail().name(),
                [this] { return fmt::format("worker {:016x}", key().peer); });
  engine().notify(*this);
  notify_namesakes();
}

void BasicLane::on_closed() { engine().notify(*this); }

// When this side's call has been refused, it will try the kind of lane that the peer has made already.
bool BasicLane::waits_for_rival() const {
  const auto [first, end] = engine().switchboard().lanes().equal_range(key());
  return std::any_of(first, end, [this](const auto& entry) {
    const BasicLane& rival = *entry.second;
    return rival.purpose() != purpose() && rival.is_owned_ && !rival.was_opened() && !rival.failure_told_ &&
           !rival.is_cancelled_;
  });
}

void BasicLane::notify_namesakes() {
  for (auto [entry, end] = engine().switchboard().lanes().equal_range(key()); entry != end; ++entry) {
    if (!entry->second->is_owned_) engine().notify(*entry->second);
  }
}

bool BasicLane::follows_closely() const {
  return ucs::Link<PutOff>::is_linked() || ucs::Clock::now() - last_post_ < kBurstGap;
}

// Its sender is computing, or is watching memory for the answer to a put, and so gains nothing from gathering.
void BasicLane::note_stall(ud::Time now) {
  if (sends_in_epoch_ <= sends_before_gathering_ || now - last_post_ < kStall) return;
  sends_before_gathering_ = std::min(16 * sends_before_gathering_, kMostSendsBeforeGathering);
  sends_in_epoch_ = 0;
}

void BasicLane::patrol() {
  sends_before_gathering_ = std::max(sends_before_gathering_ / 4, kSendsBeforeGathering);
  keep_alive();
}

void BasicLane::keep(ucs::Bytes bytes) noexcept {
  if (is_deaf_) return;
  try {
    ucs::append(kept_, bytes);
    ++arrivals_kept_;
    takes_at_once_ = false;
    engine().notify(*this);
  } catch (const std::bad_alloc&) {
    is_deaf_ = true;
    close(UCS_ERR_NO_MEMORY, "out of memory");
  }
}

// The rest of the stream cannot be understood.
[[gnu::cold]] void BasicLane::fail_to_deliver(bool by_exception) noexcept {
  const ucs_status_t status = by_exception ? ucs::report_exception("receiving over RDMA") : UCS_ERR_IO_ERROR;
  const std::lock_guard held(engine().lock());
  is_deaf_ = true;
  close(status, by_exception ? "a record was lost" : "it sent a malformed record");
}

unsigned BasicLane::attend() {
  unsigned events = 0;
  if (!is_owned_) {
    if (!was_opened() && state() == State::kClosed) {
      call_unlocked(engine(), [this] { delete this; });
    } else if (was_opened() && !waits_for_rival()) {
      hand_over();
      // It is attended to again, unless the host has destroyed it.
      engine().notify(*this);
      call_unlocked(engine(), [this] { engine().host().adopt(std::unique_ptr<Lane>(this), key()); });
      return 1;
    }
    return 0;
  }
  if (was_opened()) settle_traits();
  // Looked at first, since only then is what is kept all that there will be.
  const bool is_over = is_quiet();
  events += deliver_kept();
  events += report_transfers();
  events += complete_flushes();
  if (is_over && !is_cancelled_ && !std::exchange(failure_told_, true)) {
    Ending end = ending();
    if (end.status == UCS_ERR_ENDPOINT_TIMEOUT && !was_opened()) end.status = UCS_ERR_UNREACHABLE;
    call_unlocked(engine(), [&] { owner().on_failure(end.status, end.reason); });
    notify_namesakes();
    events += 1 + complete_flushes();
  }
  if (waits_for_room_ && can_send()) {
    waits_for_room_ = false;
    call_unlocked(engine(), [this] { announce_room(); });
    ++events;
  }
  is_awaited_ = waits_for_room_ || !flushes_.empty();
  if (waits_for_room_ && state() == State::kOpen) engine().tick_soon(*this);
  return events;
}

unsigned BasicLane::deliver_kept() {
  if (kept_.empty()) return 0;
  const std::vector<std::byte> bytes = std::exchange(kept_, {});
  const uint32_t arrivals = std::exchange(arrivals_kept_, 0);
  takes_at_once_ = true;
  call_unlocked(engine(), [&] { deliver(bytes); });
  on_consumed(arrivals);
  return 1;
}

ucs_status_t BasicLane::outcome_of(const Flush& flush) const {
  if (transfers_reported_ < flush.transfers) return UCS_INPROGRESS;
  if (flush.mode == FlushMode::kCancel) return UCS_OK;
  if (is_cancelled_) return failure_told_ ? ending().status : UCS_ERR_CANCELED;
  if (has_reached(flush.mark)) return UCS_OK;
  // As on any lane, records that a peer closed without reading are not this side's failure.
  if (ending().status == UCS_ERR_CONNECTION_RESET && !has_unconfirmed_write()) return UCS_OK;
  return failure_told_ ? ending().status : UCS_INPROGRESS;
}

unsigned BasicLane::complete_flushes() {
  unsigned completed = 0;
  for (; !flushes_.empty(); ++completed) {
    const Flush flush = flushes_.front();
    const ucs_status_t status = outcome_of(flush);
    if (status == UCS_INPROGRESS) break;
    flushes_.erase(flushes_.begin());
    call_unlocked(engine(), [&] { flush.completion->on_complete(status); });
  }
  return completed;
}

ucs_status_t BasicLane::flush(FlushMode mode, Completion& completion) {
  const std::lock_guard held(engine().lock());
  const bool is_clear = flushes_.empty() && transfers_reported_ == transfers_begun_;
  uint64_t mark = 0;
  if (is_cancelled_) mode = FlushMode::kCancel;
  if (mode == FlushMode::kCancel) {
    is_cancelled_ = is_deaf_ = true;
    reader_ = nullptr;
    close(UCS_ERR_CANCELED, {});
    notify_namesakes();
    if (is_clear) return UCS_OK;
  } else if (failure_told_) {
    return ending().status;
  } else if (!was_opened() || (is_clear && is_confirmed())) {
    return UCS_OK;
  } else {
    mark = seek_confirmation();
  }
  flushes_.push_back({&completion, mark, transfers_begun_, mode});
  is_awaited_ = true;
  if (outcome_of(flushes_.front()) != UCS_INPROGRESS) engine().notify(*this);
  return UCS_INPROGRESS;
}

bool BasicLane::hurry() {
  if (state() != State::kOpen || is_confirmed()) return true;
  seek_confirmation();
  return false;
}

bool BasicLane::flushed() const {
  const std::lock_guard held(engine().lock());
  return !was_opened() || (transfers_reported_ == transfers_begun_ && (is_cancelled_ || is_confirmed()));
}

ucs_status_t BasicLane::pending_add(Pending& pending) {
  const std::lock_guard held(engine().lock());
  if (can_send()) return UCS_ERR_BUSY;
  enqueue(pending);
  is_awaited_ = waits_for_room_ = true;
  if (state() != State::kOpen) return UCS_OK;
  transmit();
  engine().tick_soon(*this);
  return UCS_OK;
}

// Other lanes' chunks come free without a word.
ud::Time BasicLane::watch_for_chunks(ud::Time now) {
  if (!waits_for_room_ || !has_room()) return kNever;
  if (has_memory()) {
    engine().notify(*this);
    return kNever;
  }
  seek_confirmation();
  return now;
}

std::unique_ptr<Remains> BasicLane::salvage() {
  const std::lock_guard held(engine().lock());
  if (ending().status != UCS_ERR_ENDPOINT_TIMEOUT || is_deaf_) return nullptr;
  auto remains = std::make_unique<StreamRemains>(std::move(records_), received_, sent_);
  hold_unacknowledged(*remains);
  return remains;
}

bool BasicLane::give_up() {
  const std::lock_guard held(engine().lock());
  if (is_cancelled_ || failure_told_) return false;
  close(UCS_ERR_ENDPOINT_TIMEOUT, "it found the connection broken");
  return ending().status == UCS_ERR_ENDPOINT_TIMEOUT;
}

}  // namespace uct::ib
