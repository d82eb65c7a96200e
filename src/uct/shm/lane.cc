// The data path of a shared-memory lane.
#include "uct/shm/lane.h"

#include "uct/shm/transport.h"

namespace uct::shm {
namespace {

// Keeps one busy peer from holding up the others.
constexpr unsigned kRecordsPerPoll = 64;

}  // namespace

// The commonest send, a short record into the ring, makes no call.
bool ShmLane::send(Kind kind, uint64_t word, ucs::Bytes payload) {
  const size_t size = payload.size();
  if (size > ucs::kShortCopy || slot_.takes(size) || peer_may_sleep_ || !writer_.had_room(size)) {
    return send_any(kind, word, payload);
  }
  ucs::copy_short(writer_.payload(size), payload);
  writer_.commit(kind, slot_.sent_parity(), word, size, size);
  if (own_->reader_wants_bell.load(std::memory_order_relaxed)) [[unlikely]]
    return ring_bell(own_->reader_wants_bell);
  return true;
}

[[gnu::noinline, gnu::flatten]] bool ShmLane::send_any(Kind kind, uint64_t word, ucs::Bytes payload) {
  std::byte* room = reserve(payload.size());
  if (room == nullptr) [[unlikely]]
    return false;
  ucs::copy(room, payload);
  commit(kind, word, payload.size());
  return true;
}

std::byte* ShmLane::reserve(size_t size) {
  reserved_ = size;
  if (slot_.takes(size)) return slot_.payload();
  return writer_.has_room(size) ? writer_.payload(size) : nullptr;
}

void ShmLane::commit(Kind kind, uint64_t word, size_t size) {
  if (slot_.takes(reserved_)) {
    slot_.commit(kind, word, size, writer_.position());
  } else {
    writer_.commit(kind, slot_.sent_parity(), word, size, reserved_);
  }
  notify(own_->reader_wants_bell);
}

// The peer raises the flag, fences and looks for work; this side makes work and looks at the flag.
// Only a peer that may sleep needs the fence here too. One that merely stops polling this lane looks
// again later (see ShmTransport::tick).
void ShmLane::notify(std::atomic<bool>& wants_bell) {
  if (peer_may_sleep_) ucs::full_fence();
  if (wants_bell.load(std::memory_order_relaxed)) [[unlikely]]
    ring_bell(wants_bell);
}

// Returns true, so that a send can end by jumping here.
[[gnu::noinline]] bool ShmLane::ring_bell(std::atomic<bool>& wants_bell) {
  if (!wants_bell.exchange(false)) return true;
  const bool asleep = !peers_doorbell_ || peers_doorbell_.get<Doorbell>()->ring(peers_bell_);
  if (asleep && greeted_ && socket_) send_wakeup(socket_->fd());  // A greeting still owed will wake it.
  return true;
}

unsigned ShmLane::poll() {
  unsigned events = peers_ != nullptr ? receive() : 0;
  if (has_pending() && writer_.has_room(Ring::kMaxPayload)) [[unlikely]] {
    announce_room();
    ++events;
  }
  if (events != 0) worked_ = true;
  return events;
}

unsigned ShmLane::receive() {
  if (deliver_slot()) return 1;
  Segment& peers = *peers_;
  unsigned events = 0;
  for (; events < kRecordsPerPoll && peers_ != nullptr; ++events) {
    const Ring::Header header = reader_.peek();
    if (header.kind == 0) break;
    if (header.mark == slot_.received_parity() && header.size <= Ring::kMaxPayload) [[likely]] {
      reader_.deliver(header, owner());
      if (reader_.return_space()) [[unlikely]]
        notify(peers.writer_wants_bell);
    } else if (!deliver_slot()) {  // The other parity says that a record in the slot comes first.
      fail(UCS_ERR_IO_ERROR, "its shared memory is corrupt");
    }
  }
  if (peers.job.open()) [[unlikely]]
    events += copy_.help(peers.job);
  return events;
}

[[gnu::always_inline]] inline bool ShmLane::deliver_slot() {
  SlotLine::Control control{};
  if (!slot_.poll(reader_.position(), control)) return false;
  if (control.size <= SlotLine::kMaxPayload) [[likely]] {
    slot_.deliver(control, owner());
  } else {
    fail(UCS_ERR_IO_ERROR, "its shared memory is corrupt");
  }
  return true;
}

ucs_status_t ShmLane::read(std::span<std::byte> to, uint64_t from) {
  if (peers_ == nullptr) return UCS_ERR_CONNECTION_RESET;
  while (!to.empty()) {
    if (!copy_.may_read()) return UCS_ERR_UNSUPPORTED;
    const auto part = to.first(std::min(to.size(), JointCopy::kMaxLength));
    if (copy_.begin(own_->job, part, from)) notify(own_->reader_wants_bell);
    const bool copied = copy_.finish(own_->job);
    // The peer raises this before it lets its user have the buffer back, so it is checked after the copy.
    ucs::full_fence();
    if (peers_->withdrawn.load(std::memory_order_relaxed)) return UCS_ERR_CONNECTION_RESET;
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
  transport_.heat(*this);
  transport_.host().rouse();
  return UCS_OK;
}

void ShmLane::ask_for_bell() {
  if (peers_ != nullptr) peers_->reader_wants_bell.store(true, std::memory_order_relaxed);
  if (has_pending()) own_->writer_wants_bell.store(true, std::memory_order_relaxed);
}

bool ShmLane::has_work() {
  SlotLine::Control control{};
  return (peers_ != nullptr && (reader_.peek().kind != 0 || slot_.poll(reader_.position(), control))) ||
         (has_pending() && writer_.has_room(Ring::kMaxPayload));
}

bool ShmLane::stayed_idle() { return !std::exchange(worked_, false) && !has_pending() && !owes_greeting(); }

}  // namespace uct::shm
