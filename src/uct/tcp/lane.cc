// The data path of a TCP lane.
#include "uct/tcp/lane.h"

#include <netinet/tcp.h>

#include <cerrno>

#include "ucs/util/error.h"
#include "uct/tcp/transport.h"

namespace uct::tcp {
namespace {

using namespace std::chrono_literals;

// A burst is written when it reaches this size, which fits the kernel's largest packet.
constexpr size_t kGatherLimit = size_t{62} << 10;
// A longer payload would be copied only to go alone.
constexpr size_t kGatheredPayload = kGatherLimit / 2;

// Sends that follow a write this closely are a burst.
constexpr auto kBurstGap = 10us;
// Gathered bytes are lost if the process is killed before they are written. So a lane first shows, with
// this many sends in quick succession, that it has something to gain, and shows it again after a rest.
constexpr unsigned kSendsBeforeGathering = 32;
constexpr auto kRest = 100ms;

// Keeps one busy peer from holding up the others.
constexpr unsigned kReadsPerTurn = 4;

Header header_of(Kind kind, uint64_t word, size_t size) { return {kind, static_cast<uint32_t>(size), word}; }

}  // namespace

bool TcpLane::send(Kind kind, uint64_t word, ucs::Bytes payload) {
  return has_room_ && post(header_of(kind, word, payload.size()), payload, true);
}

bool TcpLane::send_ahead(Kind kind, uint64_t word, ucs::Bytes payload) {
  if (!has_room_) return false;
  const auto held = transport_.courier().lock();
  transmitted_ = false;
  gather(header_of(kind, word, payload.size()), payload);
  return true;
}

std::byte* TcpLane::reserve(size_t /*size*/) { return has_room_ ? transport_.scratch() : nullptr; }

void TcpLane::commit(Kind kind, uint64_t word, size_t size) {
  if (outlet_) post(header_of(kind, word, size), {transport_.scratch(), size}, false);
}

bool TcpLane::post(const Header& header, ucs::Bytes payload, bool may_refuse) {
  Outlet& outlet = **outlet_;
  Courier& courier = transport_.courier();
  const auto held = courier.lock();
  transmitted_ = false;
  if (payload.size() <= kGatheredPayload && (outlet.held() != 0 || is_in_burst())) [[likely]] {
    if (outlet.held() + payload.size() <= kGatherLimit || outlet.drain()) [[likely]] {
      gather(header, payload);
      return true;
    }
  }
  const bool taken = outlet.write(header, payload);
  if (!taken && !may_refuse) outlet.hold(header, payload);
  if (outlet.held() != 0) courier.guarantee(outlet);
  if (!taken || outlet.held() != 0) block();
  if (size_t& bulk = own_traits_.max_bulk; taken && payload.size() >= bulk) {
    bulk = std::clamp(has_room_ ? 2 * bulk : bulk / 2, kLeastBulk, kMaxBulk);
  }
  last_write_ = ucs::Clock::now();
  heard_ = false;
  transport_.heat(*this);
  return taken;
}

// Under the courier's lock.
[[gnu::always_inline]] inline void TcpLane::gather(const Header& header, ucs::Bytes payload) {
  Outlet& outlet = **outlet_;
  outlet.hold(header, payload);
  transport_.courier().guarantee(outlet);
  transport_.note_burst(*this);
}

// What follows an arrival is likely its answer, which somebody is waiting for.
bool TcpLane::is_in_burst() {
  if (heard_) return false;
  const auto gap = ucs::Clock::now() - last_write_;
  if (gap > kRest) quick_sends_ = 0;
  if (gap > kBurstGap) return false;
  quick_sends_ = std::min(quick_sends_ + 1, kSendsBeforeGathering);
  return quick_sends_ == kSendsBeforeGathering;
}

void TcpLane::end_burst() {
  const auto held = transport_.courier().lock();
  if (!(*outlet_)->drain()) block();
}

bool TcpLane::receive() {
  if (!outlet_) return false;
  reader_ = &owner();
  Inbox::Result result = Inbox::Result::kMaybeMore;
  unsigned reads = 0;
  try {
    for (; result == Inbox::Result::kMaybeMore && reads < kReadsPerTurn && outlet_; ++reads) {
      const bool heard = std::exchange(heard_, true);
      result = inbox_.receive((*outlet_)->fd(), transport_.staging(), reader_);
      if (result == Inbox::Result::kNothing) heard_ = heard;
    }
  } catch (...) {
    // The rest of what was read is lost, so the stream cannot go on.
    fail(ucs::report_exception("receiving over TCP"), "a record could not be handled");
    return true;
  }
  if (result == Inbox::Result::kEnded) on_end(errno);
  if (result == Inbox::Result::kCorrupt) fail(UCS_ERR_IO_ERROR, "it sent a malformed record");
  return result != Inbox::Result::kNothing || reads > 1;
}

void TcpLane::on_socket() {
  receive();
  if (outlet_ && !has_room_) try_unblock();
  if (outlet_) transport_.heat(*this);
  transport_.end_bursts();
}

void TcpLane::block() {
  if (std::exchange(has_room_, false)) update_watch();
}

// A socket that has failed never gets this far. Its lane ends when it has read what did arrive.
void TcpLane::try_unblock() {
  {
    const auto held = transport_.courier().lock();
    if (!(*outlet_)->drain() || (*outlet_)->error() != 0) return;
  }
  if (!flushes_.empty()) {
    if (!flushed()) return;
    ucs::set_option((*outlet_)->fd(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, 0);
  }
  has_room_ = true;
  update_watch();
  complete_flushes();
  if (has_room_) announce_room();
}

void TcpLane::complete_flushes() {
  for (const Flush& flush : std::exchange(flushes_, {})) flush.completion->on_complete(flush.status);
}

void TcpLane::set_polled(bool polled) {
  polled_ = polled;
  update_watch();
}

// Even a watch for nothing costs each arriving packet a look at the Reactor's set.
void TcpLane::update_watch() {
  const uint32_t events = (polled_ ? 0U : uint32_t{EPOLLIN}) | (has_room_ ? 0U : uint32_t{EPOLLOUT});
  if (events == 0) return watch_.reset();
  if (watch_) return watch_->modify(events);
  watch_.emplace(transport_.host().reactor().poller(), (*outlet_)->fd(), events, [this] { on_socket(); });
}

bool TcpLane::flushed() const {
  if (transmitted_ || !outlet_) return true;
  const auto held = transport_.courier().lock();
  Outlet& outlet = **outlet_;
  transmitted_ = outlet.drain() && outlet.error() == 0 && ucs::bytes_untransmitted(outlet.fd()) == 0;
  return transmitted_;
}

ucs_status_t TcpLane::flush(FlushMode mode, Completion& completion) {
  if (mode == FlushMode::kCancel) {
    stop(UCS_ERR_CANCELED, false);
    if (flushes_.empty()) return UCS_OK;
  } else if (status_ != UCS_OK) {
    return status_;
  } else if (flushes_.empty()) {
    if (flushed()) return UCS_OK;
    // The socket now counts as writable only when it has transmitted everything. New sends wait for that.
    ucs::set_option((*outlet_)->fd(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
    block();
  }
  flushes_.push_back({&completion, UCS_OK});
  return UCS_INPROGRESS;
}

ucs_status_t TcpLane::pending_add(Pending& pending) {
  if (has_room_) return UCS_ERR_BUSY;
  enqueue(pending);
  return UCS_OK;
}

}  // namespace uct::tcp
