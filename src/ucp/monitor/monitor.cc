#include "ucp/monitor/monitor.h"

#include <cerrno>

#include "ucp/core/worker.h"
#include "ucs/async/timer.h"
#include "ucs/log/log.h"
#include "ucs/monitor/wire.h"
#include "ucs/sys/host.h"
#include "ucs/thread/peek.h"

namespace ucp {
namespace {

namespace monitor = ucs::monitor;
using ucs::peek;

constexpr size_t kSeatsPerPage = 64;
static_assert(sizeof(monitor::Answer) + kSeatsPerPage * sizeof(monitor::Row) <= monitor::kMaxDatagram);

void fill_worker_row(monitor::Row& row, Worker& worker) {
  row.name.set(worker.name());
  row.figures[monitor::kProgressCalls] = peek(worker.progress_clock()) - 1;
  row.figures[monitor::kRequests] = worker.requests().peek_in_use();
  row.figures[monitor::kUnexpectedBytes] = peek(worker.messages().bytes());
  row.figures[monitor::kDiscards] = peek(worker.discards().count());
}

void fill_endpoint_row(monitor::Row& row, Endpoint& endpoint, const uct::Lane* lane) {
  const auto put = [&](monitor::Figure first, const Tally& tally) {
    row.figures.at(first) = peek(tally.count);
    row.figures.at(first + 1) = peek(tally.bytes);
  };
  row.endpoint = endpoint.id();
  row.peer = peek(endpoint.key().peer);
  put(monitor::kSent, endpoint.outbox().sent());
  put(monitor::kReceived, endpoint.received());
  const Tally& accesses = endpoint.rma().accesses;
  const uint64_t words = peek(endpoint.rma().words_taken);
  put(monitor::kAccesses, {peek(accesses.count) + words, peek(accesses.bytes) + words * sizeof(uint64_t)});
  std::ranges::transform(endpoint.outbox().sent_by_class(), row.sent_by_class.begin(), peek<uint32_t>);
  row.figures[monitor::kUnfinished] = peek(endpoint.unfinished_tasks);
  if (lane == nullptr) return;
  const uct::LaneHealth health = lane->health();
  row.lane.set(fmt::format("{}/{}", peek(lane->traits().transport), peek(lane->traits().device)));
  row.name.set(health.peer);
  row.figures[monitor::kUnacknowledged] = health.unacknowledged_bytes.value_or(monitor::kUnknown);
  row.figures[monitor::kRetransmits] = health.retransmits.value_or(monitor::kUnknown);
}

}  // namespace

Seat::Seat(Worker& worker, Endpoint* endpoint) : worker_(worker), endpoint_(endpoint) {
  Monitor& shown_to = endpoint != nullptr ? worker.context().monitor() : worker.context().start_monitor();
  const std::lock_guard held(shown_to.mutex_);
  place_ = shown_to.seats_.size();
  shown_to.seats_.push_back(this);
}

Seat::~Seat() {
  Monitor& shown_to = worker_.context().monitor();
  const std::lock_guard held(shown_to.mutex_);
  shown_to.seats_[place_] = shown_to.seats_.back();
  shown_to.seats_[place_]->place_ = place_;
  shown_to.seats_.pop_back();
}

void Seat::show_lane(const uct::Lane* lane) {
  const std::lock_guard held(worker_.context().monitor().mutex_);
  lane_ = lane;
}

Monitor::Monitor(ucs::ServiceThread& service, Advisor& advisor) : service_(service), advisor_(advisor) {
  try {
    socket_ = monitor::open_socket();
    monitor::Address name(fmt::format("{}{}/{:016x}", monitor::name_prefix(), getpid(), ucs::random_word()));
    if (bind(socket_.get(), name.get(), name.size) != 0) ucs::throw_errno("cannot bind a Unix socket");
    const auto held = service_.lock();
    watch_.emplace(service_.poller(), socket_.get(), EPOLLIN, [this] { answer(); });
  } catch (const ucs::Error& error) {
    socket_ = {};
    ucs::log::diag("'sluice top' and 'sluice tune' will not see this process: {}", error.what());
  }
}

Monitor::~Monitor() {
  const auto held = service_.lock();
  watch_.reset();
}

monitor::Row Monitor::row_of(const Seat& seat) {
  monitor::Row row;
  row.worker = seat.worker_.uid();
  row.figures.fill(monitor::kUnknown);
  seat.endpoint_ != nullptr ? fill_endpoint_row(row, *seat.endpoint_, seat.lane_) : fill_worker_row(row, seat.worker_);
  return row;
}

void Monitor::answer() {
  std::vector<std::byte> bytes(monitor::kMaxDatagram);
  auto asked = monitor::receive(socket_, bytes);
  monitor::Question question;
  if (!asked || !ucs::take(asked->bytes, question)) return;
  monitor::Answer answer;
  if (question.version != monitor::kVersion) {
    question.below = 0;
  } else if (!asked->bytes.empty()) {
    answer.took_hints = advisor_.offer({reinterpret_cast<const char*>(asked->bytes.data()), asked->bytes.size()});
  }
  answer.hints = advisor_.hints_in_force();
  answer.program.set(program_invocation_short_name);
  answer.nanoseconds = std::chrono::nanoseconds(ucs::Clock::now().time_since_epoch()).count();
  bytes.resize(sizeof answer);
  {
    const std::lock_guard held(mutex_);
    answer.below = std::min<uint64_t>(question.below, seats_.size());
    for (size_t left = kSeatsPerPage; left != 0 && answer.below != 0; --left)
      ucs::append(bytes, ucs::bytes_of(row_of(*seats_[--answer.below])));
  }
  ucs::store(bytes.data(), answer);
  // A caller that has gone, or has no room, goes without.
  sendto(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL, asked->sender.get(), asked->sender.size);
}

}  // namespace ucp
