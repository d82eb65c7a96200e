// The simulated transports, which a worker opens like any other.
#include "test/sim/lane.h"
#include "ucs/util/error.h"

namespace sim {
namespace {

class SimTransport final : public uct::Transport {
 public:
  SimTransport(uct::Host& host, Medium medium, size_t machine) : host_(host), medium_(medium), port_{machine, {}} {
    network_.machines[machine].worker = host.id().uid;
    set_active(true);
  }
  ~SimTransport() override { require(port_.lanes.empty(), "a lane outlives its transport"); }

  const uct::LaneTraits& traits() const override { return network_.traits[medium_]; }
  std::vector<std::byte> address() const override { return {static_cast<std::byte>(port_.host)}; }
  bool arm() override { return false; }

  std::string obstacle(uint64_t /*peer*/, ucs::Bytes address) const override {
    const bool far = network_.machines[host_in(address)].chassis != network_.machines[port_.host].chassis;
    return medium_ == kShared && far ? "too far" : "";
  }

  std::unique_ptr<uct::Lane> connect(uct::WorkerId /*peer*/, uint64_t pair, ucs::Bytes address) override {
    const size_t to = host_in(address);
    const Machine& here = network_.machines[port_.host];
    if (medium_ == kShared && network_.machines[to].life != Machine::Life::kRunning)
      throw ucs::Error(UCS_ERR_UNREACHABLE, "nobody listens there");
    if (is_on_rails(medium_) && !here.is_on_rail(0) && !here.is_on_rail(1))
      throw ucs::Error(UCS_ERR_UNREACHABLE, "every port is down");
    const bool is_counted = pair >> 61 == 0;  // Neither a client's nor a failover's.
    const bool is_lost = is_counted && medium_ != network_.last_medium && one_in(network_.weather.lost_calls);
    if (is_lost && medium_ == kShared) throw ucs::Error(UCS_ERR_UNREACHABLE, "there is no descriptor");
    const Running ours;
    if (is_lost) {
      Link& link = network_.call(medium_, port_.host, to, pair);
      link.is_lost = true;
      link.refused = one_in(2);
      return make_lane(link, 0);
    }
    for (Link& link : network_.links) {
      if (!awaits_adoption(link) || link.is_lost || link.ends[0].host != to || link.pair != pair) continue;
      if (!link.called && link.ends[0].stopped) continue;
      tally("calls joined");
      link.called = true;
      return make_lane(link, 1);
    }
    return make_lane(network_.call(medium_, port_.host, to, pair), 0);
  }

  unsigned progress() noexcept override {
    unsigned events = 0;
    for (size_t index = 0; index < network_.links.size(); ++index) {  // NOLINT(modernize-loop-convert): it may grow.
      Link& link = network_.links[index];
      if (!link.called || !awaits_adoption(link)) continue;
      const uct::LaneKey key{network_.machines[link.ends[0].host].worker, link.pair};
      link.adopter ? link.adopter(make_lane(link, 1)) : host_.adopt(make_lane(link, 1), key);
      ++events;
    }
    port_.calling_back = true;
    for (SimLane& lane : port_.lanes) events += lane.poll();
    port_.calling_back = false;
    return events;
  }

 private:
  static size_t host_in(ucs::Bytes address) { return static_cast<size_t>(address[0]); }

  bool awaits_adoption(const Link& link) const {
    return !link.adopted && link.medium == medium_ && link.ends[1].host == port_.host && !link.ends[1].stopped;
  }

  std::unique_ptr<uct::Lane> make_lane(Link& link, size_t side) {
    const Running ours;
    trace("host {} {} {} lane {:04x}, pair {:x}", port_.host, side == 0 ? "calls on" : "answers", traits().transport,
          link.identity >> 48, link.pair);
    return medium_ == kDatagram ? make_datagram_lane(port_, link, side) : make_stream_lane(port_, link, side);
  }

  Network& network_ = Network::current();
  uct::Host& host_;
  Medium medium_;
  Port port_;
};

template <Medium kMedium>
uct::Component component() {
  uct::Component made{};
  made.open = [](uct::Host& host, const std::vector<std::string>& devices) -> std::unique_ptr<uct::Transport> {
    return std::make_unique<SimTransport>(host, kMedium, std::stoul(devices.front()));
  };
  if (kMedium == kDirect) {
    made.expose = [](const std::vector<std::string>& /*devices*/, ucs::Bytes memory, bool /*readable*/,
                     bool /*writable*/, uct::MemoryKey& key) { return Network::current().expose(memory, key); };
  }
  return made;
}

}  // namespace

const uct::Component& component_for(Medium medium) {
  static const std::array kComponents{component<kShared>(), component<kDirect>(), component<kDatagram>(),
                                      component<kSocket>()};
  return kComponents.at(medium);
}

}  // namespace sim
