// How an Engine begins and ends.
#include <fcntl.h>
#include <sched.h>

#include "ucs/log/log.h"
#include "ucs/util/error.h"
#include "uct/ib/lane.h"
#include "uct/ib/nearness.h"
#include "uct/ib/port_names.h"
#include "uct/ib/watches.h"
#include "uct/silence.h"

namespace uct::ib {
namespace {

using namespace std::chrono_literals;

constexpr auto kLastGoodbyeWait = 40ms;
constexpr auto kLastSendWait = 1s;

std::vector<std::unique_ptr<Rail>> open_rails(const std::vector<std::string>& names, const ucs::Settings& settings) {
  std::string failures;
  const auto attempt = [&](auto step) {
    try {
      step();
    } catch (const ucs::Error& error) {
      failures += fmt::format("{}{}", failures.empty() ? "" : "; ", error.what());
    }
  };
  std::vector<std::pair<std::shared_ptr<Device>, Port>> ports;
  std::vector<std::string> adapters;
  std::vector<PortMerit> merits;
  for (const PortName& name : std::vector<PortName>(names.begin(), names.end())) {
    attempt([&] {
      auto device = Device::open(name.device);
      Port port(*device, name.number, settings);
      merits.push_back({port.address.gigabits, 0});
      adapters.push_back(name.device);
      ports.emplace_back(std::move(device), std::move(port));
    });
  }
  if (std::ranges::adjacent_find(adapters, std::ranges::not_equal_to()) != adapters.end()) {
    const std::vector<unsigned> distances = distances_from_this_thread(adapters);
    for (size_t i = 0; i < distances.size(); ++i) merits[i].distance = distances[i];
  }
  std::vector<std::unique_ptr<Rail>> rails;
  for (const size_t i : rank_ports(merits, std::max(sched_getcpu(), 0))) {
    if (rails.size() == kMostRails) break;
    attempt([&] { rails.push_back(std::make_unique<Rail>(rails.size(), ports[i].first, ports[i].second)); });
  }
  if (rails.empty()) throw ucs::Error(UCS_ERR_NO_DEVICE, "{}", failures);
  if (!failures.empty()) ucs::log::warn("going on with fewer RDMA ports: {}", failures);
  if (must_be_frugal())
    ucs::log::diag("a low locked-memory limit keeps RDMA queues short, and large buffers are copied");
  return rails;
}

std::vector<std::shared_ptr<Device>> devices_of(const std::vector<std::unique_ptr<Rail>>& rails) {
  std::vector<std::shared_ptr<Device>> devices;
  devices.reserve(rails.size());
  for (const auto& rail : rails) devices.push_back(rail->device());
  return devices;
}

}  // namespace

Engine::Watches::Watches(Engine& watched)
    : engine(watched), timer(engine.host_.service().poller(), [this] { engine.on_timer(); }) {
  ucs::Poller& background = engine.host_.service().poller();
  ucs::Poller& foreground = engine.host_.reactor().poller();
  events.emplace_back(foreground, engine.work_for_worker_.fd(), EPOLLIN, [this] {
    {
      const std::lock_guard held(engine.lock_);
      engine.work_for_worker_.take();
      engine.signalled_ = false;
    }
    engine.progress();
  });
  for (const auto& owned : engine.rails_) {
    Rail& rail = *owned;
    events.emplace_back(background, rail.event_descriptor(), EPOLLIN, [this, &rail] {
      const std::lock_guard held(engine.lock_);
      engine.take_events(rail);
      engine.take_all();
    });
    // Whichever thread takes the event, a sleeper is woken. This way is the shorter.
    if (engine.host_.may_sleep()) {
      events.emplace_back(foreground, rail.event_descriptor(), EPOLLIN, [this, &rail] {
        {
          const std::lock_guard held(engine.lock_);
          engine.take_events(rail);
        }
        engine.progress();
        // Progress takes only one batch, and not from every queue.
        const std::lock_guard held(engine.lock_);
        engine.take_all();
      });
    }
    // A copy, since other workers watch the same one from the same thread.
    ucs::Descriptor copy(fcntl(rail.device()->context()->async_fd, F_DUPFD_CLOEXEC, 0), "cannot watch an adapter");
    devices.emplace_back(background, std::move(copy), EPOLLIN, [&rail] { rail.device()->take_events(); });
  }
  for (const auto& rail : engine.rails_) rail->device()->add_listener(timer);
}

Engine::Watches::~Watches() {
  for (const auto& rail : engine.rails_) rail->device()->remove_listener(timer);
}

Engine::Engine(Host& host, const std::vector<std::string>& ports)
    : host_(host),
      rails_(open_rails(ports, host.settings())),
      registrations_(devices_of(rails_), host.settings().cache_registrations),
      patrol_period_(patrol_period(host.settings().peer_timeout)) {
  for (const auto& rail : rails_) ports_.push_back(rail->port());
  polled_.reserve(2 * rails_.size());
  exit_duty_.emplace([this] { finish_sends(); });
  const auto held = host_.service().lock();
  watches_ = std::make_unique<Watches>(*this);
}

Engine::~Engine() {
  exit_duty_.reset();
  for (std::unique_lock held(lock_); !switchboard_.lanes().empty(); held.lock()) {
    const BasicLane* never_adopted = switchboard_.lanes().begin()->second;
    held.unlock();
    delete never_adopted;
  }
  say_last_goodbyes();
  const auto held = host_.service().lock();
  watches_.reset();
}

void Engine::say_last_goodbyes() {
  ucs::push_while_it_moves(lock_, kLastGoodbyeWait, [this] {
    if (switchboard_.farewells() != 0) tick();
    return switchboard_.farewells();
  });
}

// The lanes stay open, since a later exit handler may use them.
void Engine::finish_sends() {
  ucs::push_while_it_moves(lock_, kLastSendWait, [this] {
    if (switchboard_.has_connections()) take_all();
    return static_cast<size_t>(
        std::ranges::count_if(switchboard_.lanes(), [](const auto& entry) { return !entry.second->hurry(); }));
  });
}

std::string Engine::silence_text() const { return uct::silence_text(settings().peer_timeout); }

void Engine::count_owned_lanes(int change) {
  owned_lanes_ += change;
  if (on_activity) on_activity(owned_lanes_ != 0);
}

}  // namespace uct::ib
