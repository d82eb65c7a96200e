#include "uct/ib/ud/routes.h"

#include "ucs/async/service_thread.h"
#include "ucs/util/error.h"

namespace uct::ib {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostLookups = 32;
// A neighbour that is there answers sooner, also where the thread must wait for a core. That spares a retry.
constexpr auto kUsualLookup = 20ms;
// Longer than any pause between a caller's tries.
constexpr auto kFailureIsNews = 1s;

}  // namespace

Routes::~Routes() {
  for (const Route* route : awaited_) pthread_join(*route->thread, nullptr);
}

void Routes::Route::create() {
  began = ucs::Clock::now();
  handle.reset(ibv_create_ah(domain, &wanted));
  // The kernel's wait allows for no lost request.
  if (!handle && errno == ETIMEDOUT) handle.reset(ibv_create_ah(domain, &wanted));
  error = handle ? 0 : errno != 0 ? errno : EINVAL;
  ended = ucs::Clock::now();
}

bool Routes::Route::has_ended(ud::Duration within) {
  const ud::Duration until = std::chrono::system_clock::now().time_since_epoch() + within;
  const timespec deadline{until / 1s, (until % 1s).count()};
  if (pthread_timedjoin_np(*thread, nullptr, &deadline) == 0) thread.reset();
  return !thread;
}

// False if it has not ended.
bool Routes::look_up(Route& route) {
  if (!port_.address.is_ethernet) {
    route.create();
    return true;
  }
  if (awaited_.size() == kMostLookups) return false;
  awaited_.reserve(kMostLookups);
  const auto run = [](void* wanted) -> void* {
    static_cast<Route*>(wanted)->create();
    return nullptr;
  };
  route.thread = ucs::start_quiet_thread(run, &route);
  if (!route.has_ended(kUsualLookup)) awaited_.push_back(&route);
  return !route.thread;
}

ibv_ah* Routes::find(const Path& path, const ucs::Settings& settings) {
  std::erase_if(awaited_, [](Route* route) { return route->has_ended({}); });
  Route& route = routes_[{path.gid.index, path.remote.lid, path.remote_gid.address.bytes}];
  // A failure that took long is not tried again for each rank on that host.
  const auto was_slow = [&] { return route.ended - route.began > 500ms; };
  const auto has_failed = [&] {
    return route.error != 0 && ucs::Clock::now() - route.ended < (was_slow() ? settings.peer_timeout : kFailureIsNews);
  };
  bool is_known = !route.thread;
  if (is_known && !route.handle && !has_failed()) {
    route.domain = device_.domain();
    route.wanted = route_of(port_, path, settings);
    is_known = look_up(route);
  }
  if (!is_known) throw ucs::Error(UCS_INPROGRESS, "its neighbour has yet to answer");
  if (!route.handle)
    throw_verbs_error(was_slow() ? route.error : std::exchange(route.error, 0), "there is no route to it");
  return route.handle.get();
}

}  // namespace uct::ib
