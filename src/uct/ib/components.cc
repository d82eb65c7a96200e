#include "uct/ib/components.h"

#include "ucs/log/log.h"
#include "ucs/util/error.h"
#include "uct/ib/port_names.h"
#include "uct/ib/rc/lane.h"
#include "uct/ib/ud/lane.h"

namespace uct::ib {
namespace {

// A worker opens its transports one after the other.
std::shared_ptr<Engine> engine_of(Host& host, const std::vector<std::string>& ports) {
  static thread_local std::weak_ptr<Engine> last;
  static thread_local const Host* last_host = nullptr;
  std::shared_ptr<Engine> engine = last_host == &host ? std::exchange(last, {}).lock() : nullptr;
  if (engine && engine->host().id().uid == host.id().uid) return engine;
  last = engine = std::make_shared<Engine>(host, ports);
  last_host = &host;
  return engine;
}

class IbTransport final : public Transport {
 public:
  IbTransport(Host& host, const std::vector<std::string>& ports, Purpose purpose)
      : engine_(engine_of(host, ports)), purpose_(purpose), drives_(!engine_->on_activity) {
    if (drives_) engine_->on_activity = [this](bool active) { set_active(active); };
    set_offered(true);
  }
  ~IbTransport() override {
    set_offered(false);
    if (drives_) engine_->on_activity = nullptr;
  }

  const LaneTraits& traits() const override { return purpose_ == Purpose::kRcLane ? kRcTraits : kUdTraits; }
  std::vector<std::byte> address() const override { return pack_ports(engine_->ports()); }

  std::string obstacle(uint64_t peer, ucs::Bytes address) const override {
    return peer == engine_->host().id().uid ? "the peer is this worker" : paths_to(address).obstacle;
  }

  std::unique_ptr<Lane> connect(WorkerId peer, uint64_t pair, ucs::Bytes address) override {
    PathChoice choice = paths_to(address);
    if (choice.paths.empty()) throw ucs::Error(UCS_ERR_UNREACHABLE, "{}", choice.obstacle);
    const std::lock_guard held(engine_->lock());
    BasicLane& lane = engine_->switchboard().connect(purpose_, peer, pair, std::move(choice.paths));
    lane.hand_over();
    return std::unique_ptr<Lane>(&lane);
  }

  unsigned progress() override { return engine_->progress(); }
  bool arm() override { return !drives_ || engine_->arm(); }

 private:
  PathChoice paths_to(ucs::Bytes address) const { return choose_paths(engine_->ports(), unpack_ports(address)); }
  void set_offered(bool offered) {
    const std::lock_guard held(engine_->lock());
    engine_->switchboard().set_offered(purpose_, offered);
  }

  std::shared_ptr<Engine> engine_;
  Purpose purpose_;
  bool drives_;  // Of two that share an engine, only the first is polled.
};

template <Purpose kPurpose>
std::unique_ptr<Transport> open_transport(Host& host, const std::vector<std::string>& ports) {
  return std::make_unique<IbTransport>(host, ports, kPurpose);
}

// Is not cached, so that its key opens nothing once it is released.
class ExposedRegion final : public ucs::Registration {
 public:
  explicit ExposedRegion(std::unique_ptr<Pinning> pinning)
      : Registration(pinning.get()), pinning_(std::move(pinning)) {}
  void release() noexcept override { delete this; }

 private:
  std::unique_ptr<Pinning> pinning_;
};

// With the adapters that workers are using, or with all if there is no worker yet.
ucs::Lease expose_region(const std::vector<std::string>& ports, ucs::Bytes memory, bool readable, bool writable,
                         MemoryKey& key) try {
  std::vector<std::shared_ptr<Device>> devices;
  for (const auto get : {Device::find, Device::open}) {
    for (const std::string& port : ports) {
      if (auto device = get(PortName(port).device)) devices.push_back(std::move(device));
    }
    if (!devices.empty()) break;
  }
  auto pinning = Pinning::make(
      std::move(devices), memory,
      (readable ? IBV_ACCESS_REMOTE_READ : 0) | (writable ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0));
  if (!pinning) throw_verbs_error(errno, "cannot register a region", memory.size());
  key = pinning->key();
  return ucs::Lease(new ExposedRegion(std::move(pinning)));
} catch (const ucs::Error& error) {
  ucs::log::diag("{}; peers will reach it by messages", error.what());
  return {};
}

}  // namespace

// UCX's names for its accelerated transports select the nearest that there is.
const Component& rc_component() {
  static const Component instance{.name = kRcTraits.transport,
                                  .aliases = {"ib", "rc", "rc_v"},
                                  .parts = {"rc_x", "rc_mlx5", "dc", "dc_x", "dc_mlx5"},
                                  .devices = usable_ports,
                                  .open = open_transport<Purpose::kRcLane>,
                                  .expose = expose_region};
  return instance;
}

const Component& ud_component() {
  static const Component instance{.name = kUdTraits.transport,
                                  .aliases = {"ib", "ud", "ud_v"},
                                  .parts = {"ud_x", "ud_mlx5", "dc", "dc_x", "dc_mlx5"},
                                  .devices = usable_ports,
                                  .open = open_transport<Purpose::kUdLane>};
  return instance;
}

}  // namespace uct::ib
