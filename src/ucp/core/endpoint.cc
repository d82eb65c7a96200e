// An endpoint's life: connecting, closing and failing.
#include "ucp/core/endpoint.h"

#include "ucp/core/describe.h"
#include "ucp/core/worker.h"
#include "ucp/failover/failover.h"
#include "ucp/stream/stream.h"
#include "ucp/wireup/route.h"
#include "ucs/log/log.h"

namespace ucp {

ucs::Pool& pool_of(Endpoint& endpoint) { return endpoint.worker().pool(); }
size_t& unfinished_tasks_of(Endpoint& endpoint) { return endpoint.unfinished_tasks; }

Endpoint::Endpoint(Worker& worker, uint64_t id, uct::LaneKey key)
    : worker_(worker), outbox_(*this), id_(id), key_(key) {}

Endpoint::~Endpoint() = default;

const uct::LaneTraits* Endpoint::traits() const {
  if (lane_) return &lane_->traits();
  return route_ ? route_->next_traits() : nullptr;
}

Stream& Endpoint::stream() {
  if (!stream_) {
    stream_ = std::make_shared<Stream>(worker_);
    if (is_open()) stream_->set_endpoint(*this);
    const bool has_no_reader = is_unclaimed() && !lent_ && worker_.endpoints().was_claimed(key_);
    if (role_ >= Role::kClosing || has_no_reader) stream_->close();
    if (status_ != UCS_OK || peer_closed_) stream_->end(status_ != UCS_OK ? status_ : UCS_ERR_CONNECTION_RESET);
  }
  return *stream_;
}

bool Endpoint::has_unread_stream() const { return stream_ && stream_->is_readable(); }

void Endpoint::become_twin_of(Endpoint& other) {
  other.stream();
  stream_ = other.stream_;
  peer_closed_ = other.peer_closed_;
  if (other.status_ != UCS_OK) worker_.defer(other);  // It was kept only for the stream.
}

template <typename Visit>
void Endpoint::for_each_twin(Visit visit) {
  if (stream_.use_count() < 2) return;
  worker_.endpoints().for_each_with(key_, [&](Endpoint& other) {
    if (&other != this && other.stream_ == stream_ && other.status_ == UCS_OK) visit(other);
  });
}

// Unless the data is, or may yet be, on a twin's lane.
void Endpoint::end_stream(ucs_status_t status) {
  bool goes_on = false;
  for_each_twin([&](Endpoint& /*twin*/) { goes_on = !feeds_stream_; });
  if (stream_ && !goes_on) stream_->end(status);
}

void Endpoint::claim(EndpointUser user, std::unique_ptr<Route> route) {
  user_ = std::move(user);
  role_ = Role::kOpen;
  if (!lane_ || (route && lane_->traits().salvageable)) route_ = std::move(route);
  if (status_ != UCS_OK) worker_.defer(*this);
  if (stream_) {
    stream_->set_endpoint(*this);
    stream_->refresh();
  }
  // Only a connection can show that the peer has died.
  if (user_.handles_errors) connect();
}

void Endpoint::attach(std::unique_ptr<uct::Lane> lane) noexcept {
  fail_if_throws([&] { attach(HeldLane(worker_.discards(), std::move(lane))); });
}

void Endpoint::attach(HeldLane lane) {
  held_ = std::move(lane);
  use_held_lane();
  Failover::prepare(*this);
}

void Endpoint::use(uct::Lane* lane) {
  lane_ = lane;
  seat_.show_lane(lane);
  outbox_.set_lane(lane);
}

void Endpoint::use_held_lane() {
  held_->set_owner(*this);
  use(&*held_);
  if (worker_.settings().proto_info && !awaits_server_) log_protocols(*this);
}

void Endpoint::on_address(ucs::Bytes packed) {
  Address address(packed);
  wire::expect(address.worker().uid == key_.peer);
  if (!route_ && lane_ != nullptr)
    route_ = std::make_unique<Route>(worker_, std::move(address), lane_->traits().transport);
}

void Endpoint::await_server(std::unique_ptr<uct::Lane> temporary) {
  awaits_server_ = true;
  attach(std::move(temporary));
}

void Endpoint::replace_lane(std::unique_ptr<uct::Lane> lane, uint64_t server) {
  discard_lane(uct::FlushMode::kLocal);
  awaits_server_ = false;
  worker_.endpoints().rekey(*this, {server, key_.pair});
  key_.peer = server;
  attach(std::move(lane));
}

ucs_status_t Endpoint::connect() noexcept {
  if (!wants_lane() || !route_ || scheduled()) return status_;
  worker_.endpoints().note_in_use(*this);  // Work may wait for a lane that never comes.
  fail_if_throws([this] {
    if (HeldLane lane{worker_.discards(), *route_, key_.pair}) return attach(std::move(lane));
    // A peer that has gone may have left its own lane, with data, among the connections yet to be accepted.
    worker_.reactor().keep_polling(0);
    worker_.defer(*this);
  });
  return status_;
}

void Endpoint::on_failure(ucs_status_t status, std::string_view reason) {
  fail_if_throws([&] {
    if (status == UCS_ERR_UNREACHABLE && route_) {
      route_->note_failure(lane_->traits(), reason);
      discard_lane(uct::FlushMode::kCancel);
      connect();
    } else if (auto remains = lane_->salvage()) {
      ensure_failover();
      failover_->begin(*lane_, std::move(remains), status, reason);
      discard_lane(uct::FlushMode::kCancel);
      use(failover_);
    } else {
      fail(status, reason);
    }
  });
}

void Endpoint::ensure_failover() {
  if (failover_ == nullptr) failover_ = new Failover(*this);
}

bool Endpoint::knows_lane(uint64_t identity) const {
  if (identity == 0) return false;
  return held_ ? held_->identity() == identity : failover_ != nullptr && failover_->knows(identity);
}

Failover* Endpoint::give_up_lane() noexcept {
  fail_if_throws([this] {
    if (failover_ == nullptr && lane_->give_up()) ensure_failover();
  });
  return failover_;
}

void Endpoint::carry_on(HeldLane lane) {
  std::exchange(failover_, nullptr)->retire();
  held_ = std::move(lane);
  use_held_lane();
}

std::string Endpoint::peer_name() const {
  return exclusive_ ? exclusive_->remote.text() : fmt::format("worker {:016x}", key_.peer);
}

ucs_status_t Endpoint::end_with(Request& request, ucs_status_t status) {
  fail(status, "only a part of a put or get could be started");
  request.posting = Request::Posting::kNone;
  last_requests_.push_back(request);
  return UCS_INPROGRESS;
}

void Endpoint::fail(ucs_status_t status, std::string_view reason) noexcept {
  if (status_ != UCS_OK) return;
  // Peers come and go; that is an error here only if the user has no other way to learn the cause.
  const bool lost_work = has_tasks() || !rma_.all_confirmed();
  const bool ordinary = status == UCS_ERR_CONNECTION_RESET && (user_.handles_errors || !lost_work);
  const bool loud = status == UCS_ERR_IO_ERROR || (is_held() && !ordinary);
  const ucs_log_level_t level = loud ? UCS_LOG_LEVEL_ERROR : UCS_LOG_LEVEL_DIAG;
  const char* what = status == UCS_ERR_UNREACHABLE || awaits_server_ ? "cannot reach" : "lost the connection to";
  try {
    ucs::log::at(level, "{} {}: {}", what, peer_name(), reason);
  } catch (const std::bad_alloc&) {
    ucs::log::at(level, "{} a peer: {}", what, reason);
  }
  end(status, uct::FlushMode::kCancel);
}

void Endpoint::release() {
  role_ = Role::kClosed;
  lent_ = false;
  // After a hang-up, a twin's lane may still hold what the peer sent before it.
  if (ended_while_held_) {
    for_each_twin([this](Endpoint& twin) {
      status_ == UCS_ERR_CONNECTION_RESET ? twin.outbox_.reply(wire::kClosed, twin.rma_.unanswered_taken)
                                          : twin.end(UCS_ERR_CANCELED, uct::FlushMode::kCancel);
    });
  }
  if (lane_) outbox_.reply(wire::kClosed, rma_.unanswered_taken);
  if (!lane_ || peer_closed_ || exclusive_) end(UCS_ERR_CANCELED, uct::FlushMode::kLocal);
  worker_.defer_cleanup(*this);
}

void Endpoint::begin_closing() {
  role_ = Role::kClosing;
  connect();             // Which does nothing once it is deferred.
  worker_.defer(*this);  // To close the stream, or two ends that both close could each wait for the other to read.
  retract_abandoned_offers();
}

// With both users gone, a message that neither side waits for any more must not hold up the close.
void Endpoint::retract_abandoned_offers() {
  if (role_ != Role::kClosing || !peer_closed_) return;
  for (Task& send : offers_) {
    if (!send.observed()) send.cancel();
  }
}

void Endpoint::on_peer_closed(uint64_t unanswered_taken, bool last_word) {
  peer_closed_ = true;
  feeds_stream_ = feeds_stream_ || !last_word;  // Only the endpoint that the peer's user held says this.
  // If it has taken every put, that is as good as the answer to a flush.
  const auto has_taken_all = [&] { return unanswered_taken == rma_.unanswered_sent && !writes_in_doubt(); };
  if (has_taken_all()) {
    if (questions_.empty() && !outbox_.has_operations()) rma_.confirm(rma_.issued());
    if (last_word || exclusive_) questions_.answer_flushes(has_taken_all);
  }
  retract_abandoned_offers();
  for_each_twin([](Endpoint& twin) {
    twin.peer_closed_ = true;
    twin.retract_abandoned_offers();
  });
  if (exclusive_ || role_ == Role::kUnclaimed || role_ == Role::kClosed) {
    return end(UCS_ERR_CONNECTION_RESET, uct::FlushMode::kLocal);
  }
  end_stream(UCS_ERR_CONNECTION_RESET);
  // Such a lane's own goodbye may be lost, and then it would wait for a dead peer, and fail over to one.
  if (last_word && lane_ != nullptr && lane_->traits().salvageable) {
    peer_left_content_ = has_taken_all();
    fail(UCS_ERR_CONNECTION_RESET, "it destroyed its worker");
  }
}

void Endpoint::close_by_force() {
  end(UCS_ERR_CANCELED, uct::FlushMode::kCancel);
  release();
}

void Endpoint::shut_down() {
  if (failover_ != nullptr && is_held()) {
    ucs::log::warn(
        "a worker is destroyed while its path to worker {:016x} is broken; sends that were not flushed may be lost",
        key_.peer);
  }
  if (lane_ && !has_tasks()) outbox_.reply(wire::kClosed, rma_.unanswered_taken, 1);
  role_ = Role::kClosed;
  lent_ = false;
  end(UCS_ERR_CANCELED, uct::FlushMode::kLocal);
  worker_.defer_cleanup(*this);
}

void Endpoint::discard_lane(uct::FlushMode mode) {
  use(nullptr);
  ++discards_;
  held_.discard(mode, this);
}

// Everything is marked dead before any callback runs.
void Endpoint::end(ucs_status_t status, uct::FlushMode mode) {
  if (status_ != UCS_OK) return;
  status_ = status;
  ended_while_held_ = is_held();
  route_.reset();
  rma_.abandon(status, writes_in_doubt());
  if (failover_ != nullptr) std::exchange(failover_, nullptr)->retire();
  if (held_) return discard_lane(mode);
  use(nullptr);
  worker_.defer(*this);
}

// No buffer of the user's is exposed through it any more.
void Endpoint::on_lane_gone() {
  --discards_;
  run();
}

// Does whatever the state calls for, so it may be run at any time.
void Endpoint::run() {
  if (wants_lane() && route_ && route_->was_tried()) {
    fail_if_throws(
        [this] { route_->next_traits() != nullptr ? void(connect()) : fail(UCS_ERR_UNREACHABLE, route_->failures()); });
  }
  if (role_ >= Role::kClosing && stream_) stream_->close();
  if (status_ == UCS_OK || discards_ != 0) return;
  abort_tasks();
  if (role_ == Role::kOpen && !std::exchange(failure_reported_, true) && user_.error_handler.cb != nullptr) {
    user_.error_handler.cb(user_.error_handler.arg, this, status_);
  }
  if (role_ == Role::kClosed && stream_) stream_->close();
  if (!is_held() && stream_.use_count() > 1) stream_.reset();  // What is unread stays with the twin.
  if (!is_wanted()) return worker_.endpoints().destroy(*this);
  if (role_ != Role::kOpen && !has_unread_stream() && !std::exchange(buried_, true))
    fail_if_throws([this] { worker_.endpoints().bury(*this); });
}

// Oldest first, so that a flush ends after the work that it was waiting for.
void Endpoint::abort_tasks() {
  const auto abort = [this](Task& task) { task.finish(status_); };
  fetches_.abort(status_);
  ucs::drain(offers_, abort);
  questions_.abort(status_);
  ucs::drain(other_tasks_, abort);
  outbox_.abort(status_);
  ucs::drain(last_requests_, [this](Request& request) { request.complete(status_); });
  end_stream(status_);
}

bool Endpoint::has_tasks() const {
  return outbox_.has_operations() || !offers_.empty() || !questions_.empty() || !other_tasks_.empty() ||
         !fetches_.empty();
}

// Only the lane knows whether the short puts that it wrote directly have landed. As in idle_flush_status(), a user
// without a handler is not told of those toward a peer that has finished.
bool Endpoint::writes_in_doubt() const {
  const bool peer_has_finished = peer_closed_ && !exclusive_ && !user_.handles_errors;
  return rma_.may_write_directly && is_held() && lane_ != nullptr && !lane_->flushed() && !peer_has_finished;
}

bool Endpoint::is_wanted() const {
  if (role_ == Role::kUnclaimed) return lent_ || has_unread_stream();
  return role_ != Role::kClosed || lent_;
}

void Endpoint::track(Task& task) { other_tasks_.push_back(task); }

unsigned Endpoint::finish_unaided(bool only_if_silent) {
  unsigned finished = 0;
  fail_if_throws([&] {
    finished += questions_.finish_unaided(lane_, only_if_silent);
    finished += fetches_.finish_unaided(lane_, only_if_silent);
  });
  if (finished != 0) outbox_.pump();
  return finished;
}

bool Endpoint::needs_flush() const {
  // A failed endpoint's work is about to be aborted, and a flush that joins the line ends behind it.
  if (status_ != UCS_OK) return discards_ != 0 && has_tasks();
  return outbox_.has_operations() || offers_to_flush != 0 || !rma_.all_confirmed() || rma_.direct_under_way() ||
         (lane_ && !lane_->flushed());
}

bool Endpoint::mid_exchange() const {
  if (status_ != UCS_OK) return false;
  return !offers_.empty() || flushes_under_way != 0 || (exclusive_ && (!fetches_.empty() || outbox_.has_replies()));
}

// MPI libraries flush toward peers that have already finished, and have no handler to hear of it.
ucs_status_t Endpoint::idle_flush_status() const { return peer_closed_ && !user_.handles_errors ? UCS_OK : status_; }

void Endpoint::on_exchange_over() {
  if (outbox_.has_operations()) outbox_.pump_soon();
}

}  // namespace ucp
