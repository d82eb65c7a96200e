#include "ucp/failover/failover.h"

#include <algorithm>
#include <utility>

#include "ucp/core/worker.h"
#include "ucp/rma/target.h"
#include "ucs/log/log.h"
#include "ucs/sys/host.h"

namespace ucp {
namespace {

// Bounds the time spent on paths that connect and then always break.
constexpr unsigned kMostRounds = 16;

// Tells the peer where to call if the lane breaks.
class Introduction final : public Operation {
 public:
  explicit Introduction(Endpoint& endpoint) : Operation(endpoint) {}

  ucs_status_t advance(uct::Lane& lane) override {
    if (!lane.traits().salvageable) return UCS_OK;  // It has taken the place of one that never connected.
    return lane.send(wire::kAddress, 0, pack_address(endpoint().worker(), false)) ? UCS_OK : UCS_ERR_NO_RESOURCE;
  }
  bool all_or_nothing() const override { return true; }
};

}  // namespace

// A peer that has called this worker by its address has that already.
void Failover::prepare(Endpoint& endpoint) {
  if (endpoint.lane()->traits().salvageable && (endpoint.route() != nullptr || endpoint.socket_ends() != nullptr))
    endpoint.outbox().queue_reply(Task::make<Introduction>(endpoint));
}

Failover::Failover(Endpoint& endpoint)
    : Lane(stand_in_), stand_in_(endpoint.lane()->traits()), endpoint_(endpoint), worker_(endpoint.worker()) {}

void Failover::begin(uct::Lane& broken, std::unique_ptr<uct::Remains> remains, ucs_status_t status,
                     std::string_view reason) {
  status_ = status;
  story_ = reason;
  handover_.keep(broken, std::move(remains));
  worker_.failovers().watch(*this);
  begin_round();
  advance_soon();
}

void Failover::retire() {
  retired_ = true;
  while (!attempts_.empty()) drop(attempts_.front());
  ucs::Link<>::unlink();
  worker_.defer_cleanup(*this);
}

bool Failover::knows(uint64_t lane) const {
  const wire::Standing ours = handover_.standing();
  return lane == ours.broken.lane || lane == ours.successor.lane ||
         (chosen_ != nullptr && lane == chosen_->lane().identity());
}

void Failover::add(Attempt& attempt) {
  attempts_.push_back(attempt);
  advance_soon();
}

void Failover::advance_soon() { worker_.defer(*this); }

void Failover::run() {
  if (retired_) {
    delete this;
  } else {
    endpoint_.fail_if_throws([this] { advance(); });
  }
}

void Failover::on_record(Attempt& attempt, uct::Kind kind, uint64_t word, ucs::Bytes payload) noexcept {
  endpoint_.fail_if_throws([&] {
    wire::expect(&attempt == chosen_ || (kind == wire::kStanding && !leads()));
    if (kind == wire::kRemains) {
      handover_.on_remains(word, payload, *this);
    } else if (kind == wire::kCaughtUp) {
      handover_.on_caught_up();
      take_refusal(payload);
    } else if (&attempt == chosen_) {
      wire::expect(kind == wire::kStanding);
      handover_.on_standing(wire::take<wire::Standing>(payload));
    } else {
      attempt.choice = word;
      attempt.standing = wire::take<wire::Standing>(payload);
    }
    // At once, since the next record may be for the endpoint.
    if (!retired_) advance();
  });
}

// From the remains. Those of a lane that broke at the very end of a handover begin with the end of that.
void Failover::on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) {
  if (retired_) return;
  if (kind == wire::kCaughtUp) return take_refusal(payload);
  if (kind != wire::kWrite) return endpoint_.handle(kind, word, payload);
  if (const ucs_status_t status = store_put(endpoint_, word, payload); status != UCS_OK) handover_.note_refusal(status);
}

void Failover::take_refusal(ucs::Bytes caught_up) { note_refusal(endpoint_.rma(), wire::take_status(caught_up)); }

void Failover::on_failure(Attempt& attempt, ucs_status_t status, std::string_view reason) noexcept {
  endpoint_.fail_if_throws([&] {
    // A hang-up is the peer's refusal, unless it has gone on with a lane that has broken since.
    const bool was_chosen = &attempt == chosen_;
    if (was_chosen) handover_.interrupt(attempt.lane());
    const bool has_successor = handover_.standing().successor.lane != 0;
    const bool had_connected = attempt.connected || attempt.lane().identity() != 0;
    const bool broke = had_connected && (status != UCS_ERR_CONNECTION_RESET || (was_chosen && has_successor));
    if (status == UCS_ERR_CONNECTION_RESET) status_ = status;
    if (route_) route_->note_failure(attempt.lane().traits(), reason);
    drop(attempt);
    if (broke && chosen_ == nullptr && handover_.has_remains()) begin_round();
    advance_soon();
  });
}

// Does whatever the state calls for, so it may be run at any time.
void Failover::advance() {
  if (!handover_.has_remains()) return;
  if (chosen_ == nullptr && !call_peer()) return give_in();
  leads() ? choose() : follow_choice();
  if (chosen_ == nullptr) return;
  handover_.speak(*chosen_, choice_);
  if (!handover_.is_done()) return;
  ucs::log::warn("the path to {} broke ({}); going on over {}/{}", endpoint_.peer_name(), story_,
                 chosen_->lane().traits().transport, chosen_->lane().traits().device);
  std::exchange(chosen_, nullptr)->give_lane_to(endpoint_);
}

// A side that has no address can only wait, for as long as the other may take to notice and to call.
void Failover::begin_round() {
  if (++rounds_ > kMostRounds) throw ucs::Error(status_, "{}, and so did {} lanes after it", story_, kMostRounds);
  const Route* known = endpoint_.route();
  if (known != nullptr) route_.emplace(worker_, known->address(), traits().transport);
  latest_call_ = nullptr;
  round_began_ = ucs::Clock::now();
  deadline_ = round_began_ + worker_.settings().peer_timeout * (known != nullptr ? 2 : 3) / 2;
}

// False if there is no hope.
bool Failover::call_peer() {
  if (!route_ && endpoint_.route() != nullptr) begin_round();  // The user has given the address since.
  bool connected = false;
  for (Attempt& attempt : attempts_) connected = greet(attempt) || connected;
  const auto now = ucs::Clock::now();
  while (!connected && route_ && route_->next_traits() != nullptr && (latest_call_ == nullptr || now >= next_call_)) {
    latest_call_ = nullptr;
    HeldLane lane(worker_.discards(), *route_, Failovers::new_pair());
    if (!lane) continue;
    latest_call_ = &Attempt::call(worker_, std::move(lane), *this);
    attempts_.push_back(*latest_call_);
    next_call_ = now + worker_.failovers().head_start();
    deadline_ = std::max(deadline_, now + worker_.settings().peer_timeout * 3 / 4);
    connected = greet(*latest_call_);
  }
  // The last transport's refusal is a sign of death, but a firewall looks the same. Only a hang-up is proof.
  const bool refused = route_ && latest_call_ == nullptr;
  if (refused && status_ == UCS_ERR_CONNECTION_RESET) return connected;
  return connected || now < (refused ? round_began_ + worker_.settings().peer_timeout / 2 : deadline_);
}

bool Failover::greet(Attempt& attempt) {
  attempt.connected =
      attempt.connected || attempt.send(wire::kResume, endpoint_.key().pair, ucs::bytes_of(handover_.standing()));
  return attempt.connected;
}

void Failover::choose() {
  const auto first = std::ranges::find(attempts_, true, &Attempt::connected);
  if (chosen_ != nullptr || first == attempts_.end()) return;
  chosen_ = &*first;
  choice_ = worker_.failovers().next_choice();
}

void Failover::follow_choice() {
  const auto latest = std::ranges::max_element(attempts_, {}, &Attempt::choice);
  if (latest == attempts_.end() || latest->choice <= choice_) return;
  if (chosen_ != nullptr) {
    if (handover_.peer_may_be_done() && chosen_->lane().give_up()) return;
    drop(*chosen_);
  }
  chosen_ = &*latest;
  choice_ = latest->choice;
  handover_.on_standing(*latest->standing);
}

void Failover::drop(Attempt& attempt) {
  if (&attempt == latest_call_) latest_call_ = nullptr;
  if (&attempt == chosen_) {
    chosen_ = nullptr;
    if (!retired_) handover_.restart();
  }
  attempt.retire();
}

void Failover::give_in() {
  endpoint_.fail(status_, fmt::format("{}; no other path worked{}", story_, route_ ? ": " + route_->failures() : ""));
}

bool Failover::leads() const { return worker_.id().uid < endpoint_.key().peer; }

uint64_t Failovers::new_pair() { return ucs::random_word() >> 3 | uint64_t{1} << 61; }

void Failovers::adopt(std::unique_ptr<uct::Lane> lane, uint64_t peer) {
  unnamed_.push_back(Attempt::answer(worker_, {worker_.discards(), std::move(lane)}, peer));
}

void Failovers::drop_unnamed() {
  while (!unnamed_.empty()) unnamed_.front().retire();
}

void Failovers::watch(Failover& failover) {
  if (!timer_) timer_.emplace(worker_.reactor().poller(), [this] { tick(); }).start(head_start() / 2);
  watched_.push_back(failover);
}

ucs::Clock::duration Failovers::head_start() const {
  return std::min<ucs::Clock::duration>(worker_.settings().peer_timeout / 8, std::chrono::seconds(1));
}

void Failovers::tick() {
  for (Failover& failover : watched_) failover.advance_soon();
  watched_.empty() ? timer_.reset() : timer_->start(head_start() / 2);
}

}  // namespace ucp
