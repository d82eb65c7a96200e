#include "sluice/group/card.h"

#include <hwloc.h>
#include <openssl/rand.h>
#include <sys/utsname.h>

#include "sluice/core/owned.h"
#include "sluice/group/packing.h"

namespace sluice::detail {
namespace {

constexpr uint64_t kCardFormat = 0x31'64'72'61'63;  // "card1"

std::string list_of(hwloc_const_bitmap_t cpus) {
  std::string list(hwloc_bitmap_list_snprintf(nullptr, 0, cpus), '\0');
  hwloc_bitmap_list_snprintf(list.data(), list.size() + 1, cpus);
  return list;
}

auto load_machine() {
  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) fail(UCS_ERR_NO_MEMORY, "cannot start hwloc");
  Owned<hwloc_topology, hwloc_topology_destroy> owner(machine);
  // These would wake GPUs, call X servers, move this thread to every core, and read again what sysfs has told.
  for (const char* component : {"gl", "opencl", "cuda", "nvml", "rsmi", "levelzero", "x86", "pci"}) {
    hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, component);
  }
  hwloc_topology_set_cache_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_io_types_filter(machine, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  if (hwloc_topology_load(machine) != 0) fail(UCS_ERR_IO_ERROR, "hwloc cannot read this host's topology");
  return owner;
}

Member discover_topology() {
  // Once, since it is slow and libudev is not safe for two threads.
  static const auto loaded = load_machine();
  hwloc_topology_t machine = loaded.get();
  Member member;
  utsname system{};
  uname(&system);
  member.host = system.nodename;
  const Owned<hwloc_bitmap_s, hwloc_bitmap_free> bound(hwloc_bitmap_alloc());
  if (bound && hwloc_get_cpubind(machine, bound.get(), HWLOC_CPUBIND_PROCESS) == 0) member.cpus = list_of(bound.get());
  for (hwloc_obj_t node = nullptr; (node = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_NUMANODE, node));) {
    member.numa_nodes.push_back({node->os_index, node->attr->numanode.local_memory, list_of(node->cpuset)});
  }
  for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_osdev(machine, device));) {
    const bool rdma = device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS;
    if (!rdma && device->attr->osdev.type != HWLOC_OBJ_OSDEV_NETWORK) continue;
    Adapter& adapter = member.adapters.emplace_back(Adapter{device->name, rdma, std::nullopt});
    hwloc_const_nodeset_t near = hwloc_get_non_io_ancestor_obj(machine, device)->nodeset;
    if (hwloc_bitmap_weight(near) == 1) adapter.numa_node = hwloc_bitmap_first(near);
  }
  return member;
}

}  // namespace

uint64_t random_id() {
  uint64_t bits = 0;
  if (RAND_bytes(reinterpret_cast<unsigned char*>(&bits), sizeof bits) != 1)
    fail(UCS_ERR_IO_ERROR, "no random numbers");
  return bits % INT64_MAX + 1;
}

Card Card::of_this_process(std::string worker_address, std::string info) {
  Card card{random_id(), std::move(worker_address), discover_topology()};
  card.member.info = std::move(info);
  return card;
}

std::string Card::packed() const {
  std::string bytes = pack(kCardFormat, incarnation, worker_address, member.host, member.cpus, member.info);
  bytes += pack(member.numa_nodes.size());
  for (const NumaNode& node : member.numa_nodes) bytes += pack(node.index, node.memory, node.cpus);
  for (const Adapter& adapter : member.adapters) {
    bytes += pack(adapter.name, adapter.rdma, adapter.numa_node.has_value(), adapter.numa_node.value_or(0));
  }
  if (bytes.size() > kMostPacked) fail(UCS_ERR_EXCEEDS_LIMIT, "this host's topology takes over {} bytes", kMostPacked);
  return bytes;
}

Card Card::unpack(std::string_view packed) {
  Unpacker from(packed);
  if (from.number() != kCardFormat) fail(UCS_ERR_UNSUPPORTED, "it was not written by this version of Sluice");
  Card card;
  card.incarnation = from.number();
  card.worker_address = from.text();
  card.member.host = from.text();
  card.member.cpus = from.text();
  card.member.info = from.text();
  for (uint64_t nodes = from.number(); nodes != 0; --nodes) {
    card.member.numa_nodes.push_back({static_cast<unsigned>(from.number()), from.number(), std::string(from.text())});
  }
  while (!from.done()) {
    Adapter adapter{std::string(from.text()), from.number() != 0, std::nullopt};
    const bool placed = from.number() != 0;
    if (const uint64_t node = from.number(); placed) adapter.numa_node = node;
    card.member.adapters.push_back(std::move(adapter));
  }
  return card;
}

}  // namespace sluice::detail
