#include "uct/ib/paths.h"

#include <algorithm>
#include <numeric>

namespace uct::ib {
namespace {

constexpr size_t kMostPathsBetweenPorts = 3;
constexpr unsigned kLinkLocalRank = 2;

bool share_subnet(const Path& path) { return path.gid.address.shares_prefix(path.remote_gid.address, path.gid.prefix); }

// Speed comes first, since a management network tends to be one subnet. All link-local addresses look like one subnet,
// so they come after addresses that may be routed.
auto cost_of(const Path& path) {
  const unsigned rank = path.remote.is_ethernet != 0 ? rank_of(path.gid) : 0;
  const bool surely_near = share_subnet(path) && rank % 3 != kLinkLocalRank;
  return std::tuple(~path.gigabits, !surely_near, rank, path.rail, path.remote_rail);
}

const char* mismatch(const PortAddress& ours, const PortAddress& theirs) {
  constexpr uint16_t kMembership = 0x8000;
  if (ours.is_ethernet != theirs.is_ethernet) return "one side has InfiniBand and the other RoCE";
  if (((ours.partition ^ theirs.partition) & ~kMembership) != 0)
    return "the ports are in different partitions (UCX_IB_PKEY)";
  if (((ours.partition | theirs.partition) & kMembership) == 0)
    return "both ports are only limited members of their partition";
  return nullptr;
}

std::vector<Path> paths_between(const PortIdentity& ours, size_t rail, const PortIdentity& theirs, size_t remote_rail) {
  std::vector<Path> paths;
  for (const Gid& gid : ours.gids) {
    for (const Gid& remote_gid : theirs.gids) {
      if (ours.address.is_ethernet == 0 || rank_of(gid) == rank_of(remote_gid)) {
        paths.push_back({rail, remote_rail, gid, theirs.address, remote_gid,
                         std::min(ours.address.gigabits, theirs.address.gigabits)});
      }
    }
  }
  std::ranges::stable_sort(paths, {}, cost_of);
  paths.resize(std::min(paths.size(), kMostPathsBetweenPorts));
  return paths;
}

}  // namespace

PathChoice choose_paths(const std::vector<PortIdentity>& ours, const std::vector<PortIdentity>& theirs) {
  PathChoice choice;
  const char* obstacle = "its address is damaged, or from another version";
  for (size_t rail = 0; rail < ours.size(); ++rail) {
    for (size_t remote = 0; remote < theirs.size(); ++remote) {
      obstacle = mismatch(ours[rail].address, theirs[remote].address);
      if (obstacle != nullptr) continue;
      obstacle = "the ports have no RoCE version and address family in common (UCX_IB_GID_INDEX)";
      const std::vector<Path> paths = paths_between(ours[rail], rail, theirs[remote], remote);
      choice.paths.insert(choice.paths.end(), paths.begin(), paths.end());
    }
  }
  std::ranges::stable_sort(choice.paths, {}, cost_of);
  if (choice.paths.empty()) choice.obstacle = obstacle;
  return choice;
}

std::vector<size_t> rank_ports(const std::vector<PortMerit>& ports, unsigned processor) {
  std::vector<size_t> order(ports.size());
  std::iota(order.begin(), order.end(), 0);
  if (ports.empty()) return order;
  std::ranges::stable_sort(order, {}, [&](size_t i) { return std::pair(~ports[i].gigabits, ports[i].distance); });
  // A worker uses two by default, so the host's workers share out any more that are as good.
  const PortMerit best = ports[order.front()];
  const auto equals = std::ranges::count(ports, best);
  if (equals > 2) std::rotate(order.begin(), order.begin() + processor % equals, order.begin() + equals);
  // Where each rail is a network of its own, all workers must have one in common.
  const size_t common = std::ranges::find(ports, best.gigabits, &PortMerit::gigabits) - ports.begin();
  if (const auto place = std::ranges::find(order, common); place - order.begin() >= ptrdiff_t{kMostRails}) {
    std::rotate(order.begin() + kMostRails - 1, place, place + 1);
  }
  return order;
}

ibv_ah_attr route_of(const Port& port, const Path& path, const ucs::Settings& settings) {
  ibv_ah_attr route{};
  route.dlid = path.remote.lid;
  route.sl = settings.ib_sl.value_or(0);
  route.port_num = port.number;
  route.is_global =
      (port.address.is_ethernet | port.address.needs_grh | path.remote.needs_grh) != 0 || !share_subnet(path);
  if (route.is_global != 0) {
    ucs::store(route.grh.dgid.raw, path.remote_gid.address);
    route.grh.sgid_index = path.gid.index;
    route.grh.hop_limit = UINT8_MAX;
    route.grh.traffic_class = settings.ib_traffic_class.value_or(0);
  }
  return route;
}

}  // namespace uct::ib
