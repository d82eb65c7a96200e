// Owns a worker's endpoints, and pairs them with the lanes that peers make.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "ucp/core/endpoint.h"
#include "ucs/util/hash_map.h"

namespace ucp {

class EndpointTable : ucs::Pinned {
 public:
  explicit EndpointTable(Worker& worker) : worker_(worker) {}

  // The next endpoint to that worker, which is there already if the peer connected first. `two_ended`
  // asks that endpoints to this very worker pair with one another instead of each with itself.
  Endpoint& next_to(uint64_t peer, bool two_ended);
  // Whether next_to() has got past this key.
  bool was_claimed(uct::LaneKey key) const;
  // One of a client and its server, which pairs with no other lane.
  Endpoint& create_exclusive(uct::LaneKey key, const SocketEnds& ends);
  void adopt(std::unique_ptr<uct::Lane> lane, uct::LaneKey key);

  // Ids are never reused. Null if that endpoint is gone.
  Endpoint* find(uint64_t id) const;
  size_t size() const { return by_id_.size(); }
  // `visit` makes and destroys none.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (const auto& [id, endpoint] : by_id_) visit(*endpoint);
  }
  template <typename Visit>
  void for_each_with(uct::LaneKey key, Visit visit) const {
    for (auto [next, last] = by_key_.equal_range(key); next != last; ++next) visit(*next->second);
  }

  // Null unless one with this key has, or had, either of these lanes.
  Endpoint* find_by_lane(uct::LaneKey key, const wire::Standing& named) const;

  // Those that have used their lane of late, and so may have something to flush.
  ucs::List<Endpoint, InUse>& in_use() { return in_use_; }
  void note_in_use(Endpoint& endpoint);

  // For one that has asked a peer for data, which may be in no hurry to answer.
  void note_asking(Endpoint& endpoint) {
    if (!endpoint.ucs::Link<Asking>::is_linked()) asking_.push_back(endpoint);
  }
  bool any_asking() const { return !asking_.empty(); }
  // Reads that data without the peers, where it can: all of it, or that of the peers that have been
  // silent since the last call. Runs callbacks, and returns how many it finished.
  unsigned finish_unaided(bool only_if_silent);

  // For one that is about to change its key.
  void rekey(Endpoint& endpoint, uct::LaneKey key);
  void destroy(Endpoint& endpoint);
  // For one that has ended, and that the user knows only as a reply endpoint and so may never close. It is destroyed
  // when it has been dead for six peer timeouts and 1,024 others have died after it.
  void bury(Endpoint& endpoint);

 private:
  using ByKey = std::multimap<uct::LaneKey, Endpoint*>;

  struct Grave {
    uint64_t id;
    ucs::Clock::time_point since;
  };

  Endpoint& create(uct::LaneKey key);
  template <typename Test>
  Endpoint* newest_with(uct::LaneKey key, Test test) const;
  ByKey::node_type unlist(Endpoint& endpoint);

  Worker& worker_;
  uint64_t last_id_ = 0;
  ucs::List<Endpoint, InUse> in_use_;
  ucs::List<Endpoint, Asking> asking_;
  ByKey by_key_;
  std::map<uct::LaneKey, uint64_t> created_;  // How many so far, by the key of the first.
  std::list<Grave> graves_;
  ucs::HashMap<std::unique_ptr<Endpoint>> by_id_;
};

}  // namespace ucp
