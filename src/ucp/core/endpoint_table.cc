#include "ucp/core/endpoint_table.h"

#include "ucp/core/worker.h"
#include "uct/self/self.h"

namespace ucp {
namespace {

constexpr size_t kGravesAlwaysKept = 1024;
constexpr int kTimeoutsInGrave = 6;

}  // namespace

Endpoint& EndpointTable::next_to(uint64_t peer, bool two_ended) {
  uct::LaneKey key{peer, two_ended ? uct::self::kTwoEnded : 0};
  uint64_t& created = created_[key];
  key.pair += created;
  const auto found = by_key_.find(key);
  Endpoint* endpoint = found != by_key_.end() ? found->second : nullptr;
  if (endpoint != nullptr && endpoint->status() != UCS_OK && !endpoint->has_unread_stream()) {
    unpair(*std::exchange(endpoint, nullptr));  // Its lane has ended, but the peer may well be there for a new one.
  }
  if (endpoint == nullptr) endpoint = &create(key);
  ++created;  // Only now, or a failure would put every later endpoint out of step with the peer's.
  return *endpoint;
}

Endpoint& EndpointTable::create(uct::LaneKey key) {
  ++last_id_;
  Endpoint& endpoint = *by_id_.emplace(last_id_, std::make_unique<Endpoint>(worker_, last_id_, key)).first->second;
  try {
    by_key_.emplace(key, &endpoint);  // An older holder of the key keeps it.
  } catch (...) {
    destroy(endpoint);
    throw;
  }
  return endpoint;
}

Endpoint& EndpointTable::create_exclusive(uct::LaneKey key, const SocketEnds& ends) {
  Endpoint& endpoint = create(key);
  unpair(endpoint);
  endpoint.make_exclusive(ends);
  return endpoint;
}

void EndpointTable::adopt(std::unique_ptr<uct::Lane> lane, uct::LaneKey key) {
  const auto found = by_key_.find(key);
  (found != by_key_.end() && found->second->wants_lane() ? *found->second : create(key)).attach(std::move(lane));
}

Endpoint* EndpointTable::find(uint64_t id) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() ? found->second.get() : nullptr;
}

void EndpointTable::note_salvageable(Endpoint& endpoint) {
  const auto [first, last] = salvageable_.equal_range(endpoint.key());
  if (std::none_of(first, last, [&](const auto& entry) { return entry.second == &endpoint; }))
    salvageable_.emplace(endpoint.key(), &endpoint);
}

Endpoint* EndpointTable::find_by_lane(uct::LaneKey key, const wire::Standing& named) const {
  for (auto [next, last] = salvageable_.equal_range(key); next != last; ++next) {
    Endpoint* endpoint = next->second;
    if (endpoint->knows_lane(named.broken.lane) || endpoint->knows_lane(named.successor.lane)) return endpoint;
  }
  return nullptr;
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

void EndpointTable::unpair(Endpoint& endpoint) {
  const auto found = by_key_.find(endpoint.key());
  if (found != by_key_.end() && found->second == &endpoint) by_key_.erase(found);
}

void EndpointTable::destroy(Endpoint& endpoint) {
  unpair(endpoint);
  for (auto [next, last] = salvageable_.equal_range(endpoint.key()); next != last;)
    next = next->second == &endpoint ? salvageable_.erase(next) : std::next(next);
  const auto found = by_id_.find(endpoint.id());
  const std::unique_ptr<Endpoint> doomed = std::move(found.value());  // Dies once the map is whole again.
  by_id_.erase(found);
}

void EndpointTable::bury(Endpoint& endpoint) {
  const auto now = ucs::Clock::now();
  unpair(endpoint);
  graves_.push_back({endpoint.id(), now});
  const auto is_old = [&](const Grave& grave) {
    return (now - grave.since) / kTimeoutsInGrave > worker_.settings().peer_timeout;
  };
  for (; graves_.size() > kGravesAlwaysKept && is_old(graves_.front()); graves_.pop_front()) {
    if (Endpoint* oldest = find(graves_.front().id)) destroy(*oldest);
  }
}

}  // namespace ucp
