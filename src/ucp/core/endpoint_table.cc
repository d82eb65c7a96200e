#include "ucp/core/endpoint_table.h"

#include <functional>

#include "ucp/core/worker.h"
#include "uct/self/self.h"

namespace ucp {
namespace {

constexpr size_t kGravesAlwaysKept = 1024;
constexpr int kTimeoutsInGrave = 6;

}  // namespace

template <typename Test>
Endpoint* EndpointTable::newest_with(uct::LaneKey key, Test test) const {
  Endpoint* found = nullptr;
  for_each_with(key, [&](Endpoint& one) { found = std::invoke(test, one) ? &one : found; });
  return found;
}

Endpoint& EndpointTable::next_to(uint64_t peer, bool two_ended) {
  uct::LaneKey key{peer, two_ended ? uct::self::kTwoEnded : 0};
  uint64_t& created = created_[key];
  key.pair += created;
  // If a lane has ended with nothing to read, the peer may well be there for a new one.
  Endpoint* endpoint = newest_with(key, [](const Endpoint& one) {
    return one.is_unclaimed() && (one.status() == UCS_OK || one.has_unread_stream());
  });
  if (endpoint == nullptr) {
    endpoint = &create(key);
  } else if (endpoint->status() != UCS_OK && endpoint->peer_closed()) {
    // So may one whose lane ended only because nobody was using it.
    Endpoint& ended = *std::exchange(endpoint, &create(key));
    endpoint->become_twin_of(ended);
  }
  ++created;  // Only now, or a failure would put every later endpoint out of step with the peer's.
  return *endpoint;
}

bool EndpointTable::was_claimed(uct::LaneKey key) const {
  const uint64_t first = key.pair & uct::self::kTwoEnded;
  const auto found = created_.find({key.peer, first});
  return found != created_.end() && key.pair - first < found->second;
}

Endpoint& EndpointTable::create(uct::LaneKey key) {
  ++last_id_;
  Endpoint& endpoint = *by_id_.emplace(last_id_, std::make_unique<Endpoint>(worker_, last_id_, key)).first->second;
  try {
    by_key_.emplace(key, &endpoint);
  } catch (...) {
    by_id_.erase(last_id_);
    throw;
  }
  return endpoint;
}

Endpoint& EndpointTable::create_exclusive(uct::LaneKey key, const SocketEnds& ends) {
  Endpoint& endpoint = create(key);
  endpoint.make_exclusive(ends);
  return endpoint;
}

void EndpointTable::adopt(std::unique_ptr<uct::Lane> lane, uct::LaneKey key) {
  if (Endpoint* waiting = newest_with(key, &Endpoint::wants_lane)) return waiting->attach(std::move(lane));
  Endpoint* twin = newest_with(key, [](const Endpoint& one) { return one.status() == UCS_OK && !one.is_closed(); });
  Endpoint& endpoint = create(key);
  endpoint.attach(std::move(lane));
  if (twin != nullptr) endpoint.fail_if_throws([&] { endpoint.become_twin_of(*twin); });
}

Endpoint* EndpointTable::find(uint64_t id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? found->second.get() : nullptr;
}

Endpoint* EndpointTable::find_by_lane(uct::LaneKey key, const wire::Standing& named) const {
  return newest_with(key, [&](const Endpoint& one) {
    return one.knows_lane(named.broken.lane) || one.knows_lane(named.successor.lane);
  });
}

void EndpointTable::note_in_use(Endpoint& endpoint) {
  if (!endpoint.ucs::Link<InUse>::is_linked()) in_use_.push_back(endpoint);
}

unsigned EndpointTable::finish_unaided(bool only_if_silent) {
  decltype(asking_) asking;
  asking.swap(asking_);
  unsigned finished = 0;
  ucs::drain(asking, [&](Endpoint& endpoint) {
    if (endpoint.lane() == nullptr || !endpoint.lane()->traits().reads) return;
    finished += endpoint.finish_unaided(only_if_silent);
    if (only_if_silent && (!endpoint.questions().empty() || endpoint.fetches().awaits(wire::kPulled)))
      note_asking(endpoint);
  });
  return finished;
}

EndpointTable::ByKey::node_type EndpointTable::unlist(Endpoint& endpoint) {
  auto entry = by_key_.lower_bound(endpoint.key());
  while (entry->second != &endpoint) ++entry;
  return by_key_.extract(entry);
}

void EndpointTable::rekey(Endpoint& endpoint, uct::LaneKey key) {
  auto entry = unlist(endpoint);
  entry.key() = key;
  by_key_.insert(std::move(entry));
}

void EndpointTable::destroy(Endpoint& endpoint) {
  unlist(endpoint);
  const auto found = by_id_.find(endpoint.id());
  const std::unique_ptr<Endpoint> doomed = std::move(found.value());  // Dies once the map is whole again.
  by_id_.erase(found);
}

void EndpointTable::bury(Endpoint& endpoint) {
  const auto now = ucs::Clock::now();
  graves_.push_back({endpoint.id(), now});
  const auto is_old = [&](const Grave& grave) {
    return (now - grave.since) / kTimeoutsInGrave > worker_.settings().peer_timeout;
  };
  for (; graves_.size() > kGravesAlwaysKept && is_old(graves_.front()); graves_.pop_front()) {
    if (Endpoint* oldest = find(graves_.front().id)) destroy(*oldest);
  }
}

}  // namespace ucp
