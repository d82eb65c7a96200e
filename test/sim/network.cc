#include "test/sim/network.h"

#include "test/sim/lane.h"

namespace sim {

class Network::Exposure final : public ucs::Registration {
 public:
  explicit Exposure(uint32_t key) : Registration(nullptr), key_(key) {}

  void release() noexcept override {
    current().exposures_.erase(key_);
    delete this;
  }

 private:
  uint32_t key_;
};

// Records are far shorter than a real lane's, so that short messages meet every protocol.
Network::Network() {
  instance = this;
  static constexpr std::array kNames{"shared", "direct", "datagram", "socket"};
  for (const Medium medium : {kShared, kDirect, kDatagram, kSocket}) {
    const size_t record = between(192, 512);
    traits[medium] = {.transport = kNames.at(medium),
                      .device = "simulated",
                      .max_record = record,
                      .max_bulk = medium == kSocket ? 64 * record : record,
                      .eager_limit = between(64, 700),
                      .same_host = medium == kShared,
                      .reads = medium == kShared,
                      .latency = 1,
                      .bandwidth = 1,
                      .direct = medium == kDirect,
                      .salvageable = is_on_rails(medium)};
  }
  window = size_t{1} << between(6, 14);
}

Network::~Network() { require(exposures_.empty(), "memory is still registered"); }

Link& Network::call(Medium medium, size_t from, size_t to, uint64_t pair) {
  for (const Link& other : links) {
    if (other.pair == pair && other.ends[0].host == to && other.ends[1].host == from && other.medium != medium &&
        other.adopted && !other.ends[0].stopped)
      tally("pairs with two lanes");
  }
  Link& link = links.emplace_back(Link{medium, pair, kernel.random() | 1, {}, static_cast<unsigned>(below(kRails))});
  link.ends[0].host = from;
  link.ends[1].host = to;
  link.called = link.ends[0].connected = medium == kShared;
  return link;
}

bool Network::is_up(const Link& link) const {
  return link.medium == kShared || std::ranges::all_of(link.ends, [&](const Link::End& end) {
           const Machine& machine = machines[end.host];
           if (machine.life == Machine::Life::kUnplugged || machine.cut_off_until > kernel.now) return false;
           if (!is_on_rails(link.medium)) return true;
           return machine.is_on_rail(link.rail) && !machine.crashed() && (!end.stopped || end.hung_up);
         });
}

// Only the kernel of a host whose process has gone says so, and a socket is answered without the worker.
bool Network::carry_call(Link& link) {
  if (link.ends[0].connected || link.ends[0].stopped || link.is_lost) return link.called;
  if (!is_up(link)) link.rail ^= 1;
  if (link.called || !is_up(link)) return link.called;
  link.called = machines[link.ends[1].host].life == Machine::Life::kRunning;
  link.refused = !link.called && link.medium == kSocket;
  return link.called;
}

void Network::carry(bool everything) {
  for (Link& link : links) {
    if ((link.ends[0].lane == nullptr && link.ends[1].lane == nullptr) || (!everything && one_in(2))) continue;
    if (!carry_call(link) || !is_up(link)) continue;
    if (!link.adopted && machines[link.ends[1].host].life != Machine::Life::kRunning)
      link.ends[1].stopped = link.ends[1].hung_up = true;
    if (link.adopted || link.medium == kSocket) link.ends[0].connected = true;
    for (const size_t side : {0, 1}) {
      const Link::End& end = link.ends[side];
      if (end.lane != nullptr && !end.stopped) end.lane->carry(everything);
      if (end.hung_up && (everything || one_in(2))) link.ends[1 - side].reset = true;
    }
  }
}

void Network::crash(size_t host, Machine::Life how) {
  machines[host].life = how;
  for (Link& link : links) {
    for (Link::End& end : link.ends) {
      if (end.host != host || end.stopped) continue;
      end.stopped = true;
      end.hung_up = !is_on_rails(link.medium);
    }
  }
}

ucs::Lease Network::expose(ucs::Bytes memory, uct::MemoryKey& key) {
  const Running ours;
  if (one_in(weather.refusals)) return {};
  key[0] = ++last_key_;
  exposures_[key[0]] = memory;
  return ucs::Lease(new Exposure(key[0]));
}

bool Network::is_exposed(uct::FarPlace place, size_t size) const {
  const auto found = exposures_.find(place.key[0]);
  if (found == exposures_.end()) return false;
  const auto base = reinterpret_cast<uintptr_t>(found->second.data());
  return place.address >= base && place.address + size <= base + found->second.size();
}

std::map<std::string_view, uint64_t>& tallies() {
  static std::map<std::string_view, uint64_t> counts;
  return counts;
}

void tally(std::string_view event) {
  const Running ours;
  const long blocks = kernel.live_blocks;
  ++tallies()[event];
  kernel.live_blocks = blocks;  // The table outlives the run.
}

}  // namespace sim
