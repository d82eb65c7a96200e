// How far RDMA adapters are from a thread.
#pragma once

#include <string>
#include <vector>

struct hwloc_bitmap_s;
struct hwloc_topology;

namespace uct::ib {

// For names such as mlx5_0, in `directory`, an absolute path. Smaller is nearer, and all are equal if nothing is known.
// Goes by the processors that the thread is bound to, or, if it is free to run anywhere, by the one it last ran on.
// Never throws; empty without memory.
std::vector<unsigned> distances_from_this_thread(const std::vector<std::string>& device_names,
                                                 const char* directory = "/sys/class/infiniband") noexcept;

// The same, from these processors of a loaded topology.
std::vector<unsigned> distances_within(hwloc_topology* topology, const hwloc_bitmap_s* processors,
                                       const std::vector<std::string>& device_names, const char* directory);

}  // namespace uct::ib
