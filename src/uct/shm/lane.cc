// The data path of a shared-memory lane.
#include "uct/shm/lane.h"

#include "uct/shm/transport.h"

namespace uct::shm {
namespace {

// Keeps one busy peer from holding up the others.
constexpr unsigned kRecordsPerPoll = 64;

static_assert(SlotLine::kMaxPayload >= ucs::kShortCopy, "the slot keeps the promise of RingWriter::bypass");

constexpr size_t kBytesToEarnLongLaps = 4 * Ring::kShortLap;

}  // namespace

bool ShmLane::send(Kind kind, uint64_t word, ucs::Bytes payload) {
  if (!slot_.takes(payload.size())) return send_by_ring(kind, word, payload);
  ucs::copy_short(slot_.payload(), payload);
  commit_to_slot(kind, word, payload.size());
  return true;
}

[[gnu::noinline]] bool ShmLane::send_by_ring(Kind kind, uint64_t word, ucs::Bytes payload) {
  if (!writer_.has_room(payload.size())) [[unlikely]]
    return false;
  ucs::copy(writer_.payload(payload.size()), payload);
  commit_to_ring(kind, word, payload.size(), payload.size());
  return true;
}

std::byte* ShmLane::reserve(size_t size) {
  reserved_ = size;
  if (slot_.takes(size)) return slot_.payload();
  return writer_.has_room(size) ? writer_.payload(size) : nullptr;
}

void ShmLane::commit(Kind kind, uint64_t word, size_t size) {
  slot_.takes(reserved_) ? commit_to_slot(kind, word, size) : commit_to_ring(kind, word, size, reserved_);
}

[[gnu::always_inline]] inline void ShmLane::commit_to_slot(Kind kind, uint64_t word, size_t size) {
  slot_.commit(kind, word, size, writer_.position());
  writer_.close_express();  // Its headers have the old parity.
  notify(own_->reader_wants_bell);
}

[[gnu::always_inline]] inline void ShmLane::commit_to_ring(Kind kind, uint64_t word, size_t size, size_t room) {
  writer_.commit(kind, slot_.sent_parity(), word, size, room);
  notify(own_->reader_wants_bell);
  to_claim_ = !std::exchange(expects_reply_, true) && size >= Ring::kSpacedRecord ? size : 0;
  if (to_claim_ != 0) chore_sign_.raise();
  // The express way has no fence, and looks at the flag before the record instead of after it. That is
  // good enough for a peer that never sleeps.
  if (!peer_may_sleep_) writer_.open_express(slot_.sent_parity(), own_->reader_wants_bell);
  if (slot_.takes(0)) writer_.bypass();
  if (size >= Ring::kLongRecord && (long_bytes_ += size) > kBytesToEarnLongLaps && writer_.has_short_laps())
      [[unlikely]] {
    long_bytes_ = 0;
    if (transport_.grant_long_laps()) writer_.lengthen_laps();
  }
}

// The peer raises the flag, fences and looks for work; this side makes work and looks at the flag.
// Only a peer that may sleep needs the fence here too. One that merely stops polling this lane looks
// again later (see ShmTransport::tick).
[[gnu::always_inline]] inline void ShmLane::notify(std::atomic<bool>& wants_bell) {
  if (peer_may_sleep_) ucs::full_fence();
  if (wants_bell.load(std::memory_order_relaxed)) [[unlikely]]
    ring_bell(wants_bell);
}

[[gnu::noinline]] void ShmLane::ring_bell(std::atomic<bool>& wants_bell) {
  if (!wants_bell.exchange(false)) return;
  const bool asleep = !peers_doorbell_ || peers_doorbell_.get<Doorbell>()->ring(peers_bell_);
  if (asleep && greeted_ && socket_) send_wakeup(socket_->fd());  // A greeting still owed will wake it.
}

unsigned ShmLane::attend() { return pacer_.may_be_napping() ? attend_after_nap() : look(); }

[[gnu::noinline]] unsigned ShmLane::attend_after_nap() { return pacer_.naps_on(sent_mark()) ? 0 : look(); }

[[gnu::always_inline]] inline unsigned ShmLane::look() {
  SlotLine::Control control;
  if (peers_ == nullptr || !slot_.poll(reader_.position(), control))
    return reader_.peek().kind() != 0 || chore_sign_.shows() ? serve() : 0;
  deliver_slot(control);
  return 1;
}

[[gnu::noinline]] unsigned ShmLane::serve() {
  unsigned events = peers_ != nullptr ? receive() : 0;
  if (chore_sign_.shows()) [[unlikely]]
    events += do_chores(events == 0);
  if (pacer_.may_be_napping()) chore_sign_.raise();  // Which keeps the worker from looking at the ring.
  if (events != 0) worked_ = true;
  return events;
}

unsigned ShmLane::receive() {
  Segment& peers = *peers_;
  unsigned events = 0;
  for (bool express = true, packed = false; events < kRecordsPerPoll && peers_ != nullptr; ++events) {
    const Ring::Header header = reader_.peek();
    if (header.kind() == 0) {
      if (packed) pacer_.begin_nap(sent_mark());
      break;
    }
    if (SlotLine::Control control;
        header.mark() != slot_.received_parity() && slot_.poll(reader_.position(), control)) {
      deliver_slot(control);  // The other parity says that a record in the slot comes first.
    } else if (header.mark() != slot_.received_parity() || header.size() > Ring::kMaxPayload) {
      fail(UCS_ERR_IO_ERROR, "its shared memory is corrupt");
    } else {
      packed = header.size() < Ring::kSpacedRecord;
      // Once the owner has declined a short record, it is not asked again in this call.
      const bool ask = express && header.size() < Ring::kLongRecord;
      const bool run = deliver_ring(header, ask);
      if (ask) express = run;
      if (run) events += kRecordsPerPoll / 4;
      if (reader_.return_space()) [[unlikely]]
        notify(peers.writer_wants_bell);
    }
  }
  return events;
}

// Tells whether the owner took a run of records the express way.
[[gnu::always_inline]] inline bool ShmLane::deliver_ring(Ring::Header header, bool express) {
  if (std::exchange(expects_reply_, false)) reader_.prefetch(header);
  std::span<std::byte> delivered;
  if (express) delivered = reader_.deliver_express(header.mark(), owner());
  const bool run = !delivered.empty();
  if (!run) delivered = reader_.deliver(header, owner());
  if (header.size() < Ring::kSpacedRecord) {
    pacer_.count(delivered.size());
    if (header.size() > ucs::kShortCopy && pacer_.soils()) RingReader::soil(delivered);
  }
  return run;
}

unsigned ShmLane::do_chores(bool idle) {
  unsigned events = 0;
  chore_sign_.lower();
  if (peers_ != nullptr) {
    const CopyJob::Unclaimed chunks = peers_->job.unclaimed.load(std::memory_order_relaxed);
    chore_sign_.watch(peers_->job.unclaimed, chunks);
    if (chunks.any()) events = copy_.help(peers_->job);
  }
  if (has_pending() && writer_.has_room(Ring::kMaxPayload)) {
    announce_room();
    ++events;
  }
  if (to_claim_ != 0 && idle && events == 0) writer_.claim(std::exchange(to_claim_, 0));
  if (has_pending() || to_claim_ != 0) chore_sign_.raise();
  return events;
}

[[gnu::always_inline]] inline void ShmLane::deliver_slot(SlotLine::Control control) {
  if (control.size() > SlotLine::kMaxPayload) [[unlikely]]
    return fail(UCS_ERR_IO_ERROR, "its shared memory is corrupt");
  worked_ = true;
  expects_reply_ = false;
  writer_.bypass();  // So that the reply takes the slot.
  slot_.deliver(control, owner());
}

ucs_status_t ShmLane::read(std::span<std::byte> to, uint64_t from) {
  if (stopped_) return UCS_ERR_CONNECTION_RESET;
  const auto withdrawn = [this] { return peers_ != nullptr && peers_->withdrawn.load(std::memory_order_relaxed); };
  while (!to.empty()) {
    if (!copy_.may_read()) return UCS_ERR_UNSUPPORTED;
    if (withdrawn()) return UCS_ERR_CONNECTION_RESET;  // Spares the destination whatever the buffer holds by now.
    const auto part = to.first(std::min(to.size(), JointCopy::kMaxLength));
    if (copy_.begin(own_->job, part, from)) notify(own_->reader_wants_bell);
    const bool copied = copy_.finish(own_->job);
    // The peer raises this before it lets its user have the buffer back, so it is checked after the copy.
    ucs::full_fence();
    if (withdrawn()) return UCS_ERR_CONNECTION_RESET;
    if (!copied) return UCS_ERR_UNSUPPORTED;
    to = to.subspan(part.size());
    from += part.size();
  }
  return UCS_OK;
}

ucs_status_t ShmLane::flush(FlushMode mode, Completion& /*completion*/) {
  if (mode == FlushMode::kCancel) stop();
  return UCS_OK;
}

ucs_status_t ShmLane::pending_add(Pending& pending) {
  if (writer_.has_room(Ring::kMaxPayload)) return UCS_ERR_BUSY;
  enqueue(pending);
  chore_sign_.raise();
  transport_.heat(*this);
  transport_.host().rouse();
  return UCS_OK;
}

void ShmLane::ask_for_bell() {
  if (peers_ != nullptr) peers_->reader_wants_bell.store(true, std::memory_order_relaxed);
  if (has_pending()) own_->writer_wants_bell.store(true, std::memory_order_relaxed);
}

bool ShmLane::has_work() {
  SlotLine::Control control;
  return (peers_ != nullptr && (reader_.peek().kind() != 0 || slot_.poll(reader_.position(), control))) ||
         (has_pending() && writer_.has_room(Ring::kMaxPayload));
}

bool ShmLane::stayed_idle() { return !std::exchange(worked_, false) && !has_pending() && !owes_greeting(); }

}  // namespace uct::shm
