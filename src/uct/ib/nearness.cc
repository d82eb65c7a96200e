#include "uct/ib/nearness.h"

#include <hwloc.h>
#include <hwloc/linux.h>

#include <memory>

#include "ucs/log/log.h"

namespace uct::ib {
namespace {

using Processors = std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)>;

Processors no_processors() {
  Processors set(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!set) throw std::bad_alloc();
  return set;
}

// Null if it cannot be read. It has no devices, since finding them would read every PCI function's registers.
hwloc_topology_t read_topology() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) return nullptr;
  // Distances must not depend on which processors this job was given.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  // That part of hwloc would move the thread to each processor in turn.
  hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  if (hwloc_topology_load(topology) == 0) return topology;
  ucs::log::diag("hwloc cannot read this host's topology, so all adapters count as equally near");
  hwloc_topology_destroy(topology);
  return nullptr;
}

// The part of the machine that the adapter is attached to.
hwloc_obj_t home_of(hwloc_topology_t topology, const std::string& name, const char* directory) {
  const Processors local = no_processors();
  const std::string path = fmt::format("{}/{}/device/local_cpus", directory, name);
  if (hwloc_linux_read_path_as_cpumask(path.c_str(), local.get()) != 0) return hwloc_get_root_obj(topology);
  // The kernel also lists processors that are offline.
  hwloc_bitmap_and(local.get(), local.get(), hwloc_topology_get_topology_cpuset(topology));
  hwloc_obj_t home = hwloc_get_obj_covering_cpuset(topology, local.get());
  return home != nullptr ? home : hwloc_get_root_obj(topology);
}

}  // namespace

// From one processor, the distance is the size of the smallest part of the machine that holds both.
std::vector<unsigned> distances_within(hwloc_topology* topology, const hwloc_bitmap_s* processors,
                                       const std::vector<std::string>& device_names, const char* directory) {
  std::vector<unsigned> distances;
  for (const std::string& name : device_names) {
    hwloc_obj_t home = home_of(topology, name, directory);
    unsigned& sum = distances.emplace_back();
    for (hwloc_obj_t processor = nullptr;
         (processor = hwloc_get_next_obj_inside_cpuset_by_type(topology, processors, HWLOC_OBJ_PU, processor));) {
      hwloc_obj_t common = home;
      while (hwloc_bitmap_isincluded(processor->cpuset, common->cpuset) == 0) common = common->parent;
      sum += hwloc_bitmap_weight(common->cpuset);
    }
  }
  return distances;
}

std::vector<unsigned> distances_from_this_thread(const std::vector<std::string>& device_names,
                                                 const char* directory) noexcept try {
  static hwloc_topology* const topology = read_topology();
  if (topology == nullptr) return std::vector<unsigned>(device_names.size());
  const Processors place = no_processors();
  const bool bound = hwloc_get_cpubind(topology, place.get(), HWLOC_CPUBIND_THREAD) == 0 &&
                     hwloc_bitmap_isincluded(hwloc_topology_get_allowed_cpuset(topology), place.get()) == 0;
  if (!bound && hwloc_get_last_cpu_location(topology, place.get(), HWLOC_CPUBIND_THREAD) != 0) {
    hwloc_bitmap_zero(place.get());
  }
  return distances_within(topology, place.get(), device_names, directory);
} catch (const std::bad_alloc&) {
  return {};
}

}  // namespace uct::ib
