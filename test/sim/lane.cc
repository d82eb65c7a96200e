#include "test/sim/lane.h"

#include "ucp/failover/failover.h"

namespace sim {
namespace {

// At least the bytes with which a worker tells its address.
constexpr size_t kIntroduction = 128;

class SimRemains final : public uct::Remains {
 public:
  SimRemains(const Link::End& end, uint64_t received, uct::RecordReader reader)
      : end_(end), received_(received), reader_(std::move(reader)) {}

  uct::Intake received() const override { return {received_}; }

  std::vector<std::byte> unreceived(uct::Intake peers) const override {
    require(peers.bytes >= end_.delivered && peers.bytes <= end_.sent.size(), "the peer's position is impossible");
    return {end_.sent.begin() + static_cast<long>(peers.bytes), end_.sent.end()};
  }

  void resume(ucs::Bytes bytes, uct::LaneOwner& owner) override {
    if (!bytes.empty()) tally("pieces of remains resumed");
    received_ += bytes.size();
    require(reader_.read(bytes, &owner), "remains were resumed at the wrong place");
  }

 private:
  const Link::End& end_;
  uint64_t received_;
  uct::RecordReader reader_;
};

}  // namespace

// An adapter may hear of a dead port at once, and otherwise its peer's silence tells.
SimLane::SimLane(Port& port, sim::Link& link, size_t side)
    : Lane(Network::current().traits[link.medium]),
      link_(link),
      mine_(link.ends.at(side)),
      theirs_(link.ends.at(1 - side)),
      port_(port),
      patience_(is_on_rails(link.medium) && !one_in(3) ? kPeerTimeout * static_cast<int>(below(2)) / 8 : kPeerTimeout) {
  mine_.lane = this;
  if (side == 1) link.adopted = mine_.connected = true;
  port.lanes.push_back(*this);
}

SimLane::~SimLane() {
  trace("host {} destroys lane {:04x}", mine_.host, link_.identity >> 48);
  require(flushes_.empty(), "a lane was destroyed with a flush in progress");
  require(!has_pending(), "a lane was destroyed while something waited for room on it");
  require(!port_.calling_back, "a lane was destroyed during a callback");
  stop();
  mine_.lane = nullptr;
}

bool SimLane::send(uct::Kind kind, uint64_t word, ucs::Bytes payload) {
  const Running ours;
  require(payload.size() <= (kind == uct::kBulk ? traits().max_bulk : traits().max_record), "a record is too long");
  if (!may_send() || !has_room() || one_in(network_.weather.no_room)) return false;
  write(kind, word, payload);
  return true;
}

std::byte* SimLane::reserve(size_t size) {
  const Running ours;
  require(size <= traits().max_record, "a reservation is too long");
  if (!may_send() || !has_room() || one_in(network_.weather.no_room)) return nullptr;
  reserved_.resize(size + 1);
  return reserved_.data();
}

void SimLane::commit(uct::Kind kind, uint64_t word, size_t size) {
  const Running ours;
  require(size < reserved_.size() && is_listening(), "a commit has no reservation");
  write(kind, word, {reserved_.data(), size});
  reserved_.clear();
}

void SimLane::write(uct::Kind kind, uint64_t word, ucs::Bytes payload) {
  trace("host {} sends kind {} word {:x} size {} on lane {:04x}", mine_.host, kind, word, payload.size(),
        link_.identity >> 48);
  const uct::RecordHeader header{kind, static_cast<uint32_t>(payload.size()), word};
  ucs::append(mine_.sent, ucs::bytes_at(&header, sizeof header));
  ucs::append(mine_.sent, payload);
  on_written();
}

ucs_status_t SimLane::flush(uct::FlushMode mode, uct::Completion& completion) {
  const Running ours;
  const bool cancels = mode == uct::FlushMode::kCancel;
  if (state_ == State::kOver) return cancels ? UCS_OK : UCS_ERR_CONNECTION_RESET;
  // A worker that is being destroyed gives a cancel only a second, which is two turns here.
  const bool may_refuse = !cancels || !std::exchange(asked_to_cancel_, true);
  if (may_refuse && is_listening() && mine_.connected && one_in(network_.weather.no_room)) return UCS_ERR_NO_RESOURCE;
  if (!cancels && flushes_.empty() && flushed()) return UCS_OK;
  if (cancels) state_ = State::kCancelling;  // The peer may go on using this process's memory until the next poll.
  flushes_.push_back({&completion, taken(), cancels});
  return UCS_INPROGRESS;
}

ucs_status_t SimLane::pending_add(uct::Pending& pending) {
  if (may_send() && has_room() && one_in(2)) return UCS_ERR_BUSY;
  enqueue(pending);
  return UCS_OK;
}

std::unique_ptr<uct::Remains> SimLane::salvage() {
  if (!salvageable_) return nullptr;
  tally("lanes salvaged");
  return std::make_unique<SimRemains>(mine_, theirs_.delivered, std::move(reader_));
}

bool SimLane::give_up() {
  if (!is_listening() || !traits().salvageable || mine_.reset) return false;
  tally("lanes given up");
  break_down();
  return true;
}

void SimLane::break_down() { broken_ = mine_.stopped = true; }

unsigned SimLane::poll() {
  if (state_ == State::kOver) return 0;
  if (state_ == State::kCancelling) {
    stop();
    end_accesses(UCS_ERR_CANCELED);
    return end_flushes(UCS_ERR_CANCELED);
  }
  if (network_.weather.breaks != 0 && traits().salvageable && may_send() && theirs_.connected &&
      one_in(ucp::Failovers::is_attempt(link_.pair) ? 4 : 16)) {
    --network_.weather.breaks;
    break_down();
  }
  if (network_.machines[mine_.host].crashed()) {
    fail(UCS_ERR_IO_ERROR, "this host has crashed");
  } else if (!mine_.connected) {
    if (!link_.refused && !mine_.reset && !has_timed_out()) return 0;
    fail(UCS_ERR_UNREACHABLE, "nobody answered");
  } else if (broken_ || (!mine_.reset && has_timed_out())) {
    fail(UCS_ERR_ENDPOINT_TIMEOUT, "the path broke");
  } else if (mine_.reset) {
    fail(UCS_ERR_CONNECTION_RESET, "it hung up");
  } else {
    unsigned events = receive(false);
    if (is_listening() && end_accesses(UCS_OK) && is_listening()) events += end_flushes(UCS_OK);
    if (!may_send() || !has_pending() || !has_room()) return events;
    announce_room();
    return events + 1;
  }
  return 1;
}

bool SimLane::has_timed_out() {
  if (network_.is_up(link_) && link_.called) last_heard_ = kernel.now;
  return kernel.now - last_heard_ > (mine_.connected ? patience_ : kPeerTimeout);
}

void SimLane::fail(ucs_status_t status, std::string_view reason) {
  trace("host {} loses lane {:04x}: {}", mine_.host, link_.identity >> 48, reason);
  if (status == UCS_ERR_ENDPOINT_TIMEOUT && traits().salvageable) break_down();
  mine_.stopped = true;
  if (mine_.connected && status != UCS_ERR_IO_ERROR) receive(true);
  if (!is_listening()) return;  // A callback has cancelled it.
  if (!ucp::Failovers::is_attempt(link_.pair) && was_never_settled(status)) network_.excuse(mine_.host, theirs_.host);
  stop();
  end_accesses(status);
  const bool flushes_first = one_in(2);
  if (flushes_first) end_flushes(status);
  salvageable_ = broken_;
  owner().on_failure(status, reason);
  salvageable_ = false;
  end_flushes(status);
}

// Only one end may have a lane, a server here has no other transport to try, and a peer that has not been told where to
// call back cannot wait for ever.
bool SimLane::was_never_settled(ucs_status_t status) const {
  if (status == UCS_ERR_UNREACHABLE) return link_.adopted || link_.adopter;
  return broken_ && (!theirs_.connected || (theirs_.delivered < kIntroduction && network_.faults.stalls));
}

void SimLane::stop() {
  state_ = State::kOver;
  mine_.stopped = true;
  mine_.hung_up = mine_.hung_up || (!broken_ && !network_.machines[mine_.host].crashed());
}

unsigned SimLane::end_flushes(ucs_status_t error) {
  unsigned ended = 0;
  for (; !flushes_.empty(); ++ended) {
    const Flush flush = flushes_.front();
    if (error == UCS_OK && (!is_listening() || flush.through > mine_.acknowledged)) break;
    flushes_.pop_front();
    flush.completion->on_complete(flush.cancels ? UCS_OK : error);
  }
  return ended;
}

}  // namespace sim
