#include "uct/ib/switchboard.h"

#include "ucs/log/log.h"
#include "ucs/sys/host.h"
#include "ucs/util/error.h"
#include "uct/ib/engine.h"
#include "uct/ib/rc/lane.h"
#include "uct/ib/ud/lane.h"

namespace uct::ib {
namespace {

using namespace std::chrono_literals;

// A goodbye that is lost all the same leaves the peer to find out by its timeout.
constexpr unsigned kFarewellTries = 7;
constexpr auto kFirstFarewellRetry = 4ms;
constexpr size_t kMostMishaps = 4096;
// The next transport is tried within this time.
constexpr auto kSilenceHolds = 1s;

bool joins_same_ports(const Path& a, const Path& b) {
  return a.rail == b.rail && a.remote.lid == b.remote.lid && a.remote_gid.address == b.remote_gid.address;
}

}  // namespace

size_t Switchboard::rc_limit() const {
  return engine_.settings().rc_max_peers.value_or(is_offered(Purpose::kUdLane) ? 256 : 1024);
}

// The two ends of a lane must agree on its kind, so once either has chosen UD, that holds.
bool Switchboard::has_ud_lane(LaneKey key, bool only_unowned) const {
  const auto [first, end] = lanes_.equal_range(key);
  return std::any_of(first, end, [&](const auto& entry) {
    const BasicLane& lane = *entry.second;
    return lane.purpose() == Purpose::kUdLane && lane.state() != Connection::State::kClosed &&
           !(only_unowned && lane.is_owned());
  });
}

BasicLane& Switchboard::make_lane(Purpose purpose, LaneKey key) {
  if (purpose == Purpose::kRcLane) return *new RcLane(engine_, key);
  return *new UdLane(engine_, key);
}

BasicLane& Switchboard::connect(Purpose purpose, WorkerId peer, uint64_t pair, std::vector<Path> paths) {
  const LaneKey key{peer.uid, pair};
  if (const auto found = mishaps_.find(peer.uid); found != mishaps_.end()) {
    const Mishap mishap = found->second;
    mishaps_.erase(found);
    if (purpose == Purpose::kUdLane && ucs::Clock::now() < mishap.silent_at + kSilenceHolds) {
      throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", engine_.silence_text());
    }
    if (mishap.broken)
      std::stable_partition(paths.begin(), paths.end(),
                            [&](const Path& path) { return !joins_same_ports(path, *mishap.broken); });
  }
  BasicLane* lane = nullptr;
  for (auto [entry, end] = lanes_.equal_range(key); entry != end; ++entry) {
    BasicLane& begun = *entry->second;
    if (!begun.is_owned() && begun.purpose() == purpose && begun.state() != Connection::State::kClosed) lane = &begun;
  }
  if (lane == nullptr && purpose == Purpose::kRcLane && rc_lanes >= rc_limit()) {
    throw ucs::Error(UCS_ERR_UNREACHABLE, "this worker is at its limit of {} RC connections (UCX_RC_MAX_NUM_EPS)",
                     rc_limit());
  }
  if (lane == nullptr && purpose == Purpose::kRcLane && has_ud_lane(key, /*only_unowned=*/true)) {
    throw ucs::Error(UCS_ERR_UNREACHABLE, "the peer has called by UD");
  }
  if (lane == nullptr) lane = &make_lane(purpose, key);
  lane->dial({peer, std::move(paths)});
  return *lane;
}

void Switchboard::on_control(Rail& rail, const PacketHeader& header, ucs::Bytes payload) try {
  Control control{};
  if (!ucs::take(payload, control) || control.from == 0) return;
  if (header.type == PacketType::kHello) return on_hello(rail, control);
  if (header.type == PacketType::kBye || header.type == PacketType::kByeAck) farewells_.erase(header.to);
  // A caller that leaves before it is answered does not know our id.
  if (Connection* connection = header.to != 0 ? find(by_id_, header.to) : find(by_peer_id_, control.from)) {
    connection->on_control(header.type, control);
  }
} catch (const std::exception& error) {
  ucs::log::diag("cannot answer an RDMA peer, which will ask again: {}", error.what());
}

// A stranger gets no answer, since the route for one would have to be kept.
void Switchboard::on_hello(Rail& rail, const Control& hello) {
  const WorkerId self = engine_.host().id();
  const std::vector<Gid>& gids = rail.port().gids;
  const auto gid = std::ranges::find(gids, hello.callee_gid_index, &Gid::index);
  if (hello.callee != self.uid || hello.secret != self.secret || gid == gids.end() ||
      !is_well_formed(hello.caller_port) || hello.purpose > Purpose::kStripe) {
    return;
  }
  const Path path{rail.index(), 0, *gid, hello.caller_port, hello.caller_gid};
  if (Connection* known = find(by_peer_id_, hello.from)) return known->answer(hello, path);
  // Without a way back this throws, and leaves the call to another of its paths.
  const Destination caller = rail.datagrams().destination(path, engine_.settings());
  std::optional<Cause> refusal;
  if (hello.purpose != Purpose::kStripe) {
    refusal = answer_lane(hello, path);
  } else if (Connection* parent = find(by_id_, hello.parent);
             parent == nullptr || !parent->answer_stripe(hello, path)) {
    refusal = Cause::kOff;
  }
  if (!refusal) return;
  Control reply{};
  reply.from = hello.from;
  reply.cause = *refusal;
  send(rail, caller, hello.from, PacketType::kRefuse, reply);
}

// When two calls cross, the worker with the lower uid answers.
std::optional<Cause> Switchboard::answer_lane(const Control& hello, const Path& path) {
  const LaneKey key{hello.caller, hello.pair};
  for (auto [entry, end] = lanes_.equal_range(key); entry != end; ++entry) {
    BasicLane& ours = *entry->second;
    if (ours.state() != Connection::State::kDialing || ours.purpose() != hello.purpose) continue;
    if (hello.callee < hello.caller) ours.answer(hello, path);
    return std::nullopt;
  }
  if (!is_offered(hello.purpose)) return Cause::kOff;
  if (hello.purpose == Purpose::kRcLane && (rc_lanes >= rc_limit() || has_ud_lane(key, /*only_unowned=*/false)))
    return Cause::kFull;
  make_lane(hello.purpose, key).answer(hello, path);
  return std::nullopt;
}

[[gnu::noinline]] void Switchboard::look_up_ud_lane(uint64_t id) {
  Connection* connection = find(by_id_, id);
  last_id_ = id;
  last_ud_lane_ = connection != nullptr && connection->purpose() == Purpose::kUdLane ? connection : nullptr;
}

uint64_t Switchboard::enrol(Connection& connection) {
  const uint64_t id = ucs::random_word() | 1;
  by_id_.emplace(id, &connection);
  forget(connection);
  return id;
}

void Switchboard::forget(const Connection& connection) {
  by_id_.erase(connection.id());
  look_up_ud_lane(0);
  forget_peer_id(connection);
}

void Switchboard::forget_peer_id(const Connection& connection) {
  if (find(by_peer_id_, connection.peer_id()) == &connection) by_peer_id_.erase(connection.peer_id());
}

// One that finds the queue full is lost, as any may be.
void Switchboard::send(Rail& rail, const Destination& destination, uint64_t to, PacketType type,
                       const Control& control) {
  rail.datagrams().send(destination, {to, 0, 0, 0, type, 0}, ucs::bytes_of(control), /*wakes=*/true);
  rail.datagrams().ring();
}

void Switchboard::say_bye(Rail& rail, const Destination& destination, uint64_t to, const Control& bye) noexcept {
  send(rail, destination, to, PacketType::kBye, bye);
  try {
    farewells_.emplace(bye.from, Farewell{&rail, destination, to, bye, ucs::Clock::now() + kFirstFarewellRetry, 1});
    engine_.tick_soon();
  } catch (const std::bad_alloc&) {
    // It has been said once.
  }
}

ud::Time Switchboard::on_tick(ud::Time now) {
  ud::Time next = kNever;
  for (auto entry = farewells_.begin(); entry != farewells_.end();) {
    Farewell& farewell = entry.value();
    if (now >= farewell.due) {
      send(*farewell.rail, farewell.destination, farewell.to, PacketType::kBye, farewell.bye);
      farewell.due = now + kFirstFarewellRetry * (1 << farewell.tries++);
    }
    next = std::min(next, farewell.due);
    entry = farewell.tries < kFarewellTries ? std::next(entry) : farewells_.erase(entry);
  }
  return next;
}

// A patrol may close connections, but makes and destroys none.
void Switchboard::patrol() {
  for (const auto& [id, connection] : by_id_) {
    if (connection->state() == Connection::State::kOpen) connection->patrol();
  }
}

void Switchboard::close_all_on(const Rail& rail) {
  for (const auto& [id, connection] : by_id_) {
    if (connection->state() == Connection::State::kOpen && connection->path().rail == rail.index()) {
      connection->close(UCS_ERR_ENDPOINT_TIMEOUT, fmt::format("the adapter of {} has failed", rail.name()));
    }
  }
}

Switchboard::Mishap* Switchboard::mishap_of(uint64_t peer) noexcept try {
  if (mishaps_.size() >= kMostMishaps) mishaps_.clear();
  return &mishaps_[peer];
} catch (const std::bad_alloc&) {
  return nullptr;
}

void Switchboard::note_silence(uint64_t peer) noexcept {
  if (Mishap* mishap = mishap_of(peer)) mishap->silent_at = ucs::Clock::now();
}

void Switchboard::note_broken(uint64_t peer, const Path& path) noexcept {
  if (Mishap* mishap = mishap_of(peer)) mishap->broken = path;
}

}  // namespace uct::ib
