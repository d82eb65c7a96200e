#include "ucp/core/endpoint_table.h"

#include "uct/self/self.h"

namespace ucp {

Endpoint& EndpointTable::next_to(uint64_t peer, bool two_ended) {
  uct::LaneKey key{peer, two_ended ? uct::self::kTwoEnded : 0};
  key.pair += created_[key]++;
  const auto found = by_key_.find(key);
  if (found == by_key_.end()) return create(key);
  Endpoint& passive = *found->second;
  if (passive.status() == UCS_OK || passive.has_unread_stream()) return passive;
  unpair(passive);  // Its lane has ended, but the peer may well be there for a new one.
  return create(key);
}

Endpoint& EndpointTable::create(uct::LaneKey key) {
  ++last_id_;
  Endpoint& endpoint = *by_id_.emplace(last_id_, std::make_unique<Endpoint>(worker_, last_id_, key)).first->second;
  by_key_.emplace(key, &endpoint);  // An older holder of the key keeps it.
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

std::vector<Endpoint*> EndpointTable::all() const {
  std::vector<Endpoint*> endpoints;
  endpoints.reserve(size());
  for (const auto& [id, endpoint] : by_id_) endpoints.push_back(endpoint.get());
  return endpoints;
}

void EndpointTable::note_in_use(Endpoint& endpoint) {
  if (!endpoint.ucs::Link<InUse>::is_linked()) in_use_.push_back(endpoint);
}

unsigned EndpointTable::finish_unaided(bool only_if_silent) {
  decltype(asking_) asking;
  asking.swap(asking_);
  unsigned finished = 0;
  ucs::drain(asking, [&](Endpoint& endpoint) {
    Questions& questions = endpoint.questions();
    Fetches& fetches = endpoint.fetches();
    if (endpoint.lane() == nullptr || !endpoint.lane()->traits().reads) return;
    const unsigned before = finished;
    if (!only_if_silent || questions.target_was_silent()) finished += questions.finish_unaided(endpoint);
    if (!only_if_silent || fetches.sender_was_silent()) finished += fetches.finish_unaided(endpoint);
    if (finished != before) endpoint.outbox().pump();
    if (only_if_silent && (!questions.empty() || fetches.awaits(wire::kPulled))) note_asking(endpoint);
  });
  return finished;
}

void EndpointTable::unpair(Endpoint& endpoint) {
  const auto found = by_key_.find(endpoint.key());
  if (found != by_key_.end() && found->second == &endpoint) by_key_.erase(found);
}

void EndpointTable::destroy(Endpoint& endpoint) {
  unpair(endpoint);
  const auto found = by_id_.find(endpoint.id());
  const std::unique_ptr<Endpoint> doomed = std::move(found.value());  // Dies once the map is whole again.
  by_id_.erase(found);
}

}  // namespace ucp
