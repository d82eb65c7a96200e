// Which pairs of ports and GIDs might join two workers, best first.
#pragma once

#include <string>

#include "uct/ib/port.h"

namespace uct::ib {

struct Path {
  size_t rail;         // Our port, as an index among the worker's.
  size_t remote_rail;  // The same for the peer. Known only to the side that calls.
  Gid gid;
  PortAddress remote;
  Gid remote_gid;
  uint32_t gigabits = 0;  // Of the slower end. Known only to the side that calls.
};

struct PathChoice {
  std::vector<Path> paths;
  std::string obstacle;  // If there is none.
};

// Each side's ports are in its own order of preference.
PathChoice choose_paths(const std::vector<PortIdentity>& ours, const std::vector<PortIdentity>& theirs);

struct PortMerit {
  uint32_t gigabits;
  unsigned distance;

  bool operator==(const PortMerit&) const = default;
};

// The order in which a worker on this processor is to open its host's ports, as indexes.
std::vector<size_t> rank_ports(const std::vector<PortMerit>& ports, unsigned processor);

ibv_ah_attr route_of(const Port& port, const Path& path, const ucs::Settings& settings);
inline ibv_mtu mtu_of(const Port& port, const Path& path) {
  return static_cast<ibv_mtu>(std::min(port.address.mtu, path.remote.mtu));
}

}  // namespace uct::ib
