// Devices, protection domains, memory regions and address handles.
#include <arpa/inet.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "ib/device/objects.h"

#undef ibv_query_port
#undef ibv_reg_mr

namespace test_verbs {
namespace {

// Distinct keys catch a local one that is sent to a peer.
constexpr uint32_t kRemoteKeyBit = 1U << 31;

Device& device_of(ibv_context* context) { return *live_object(context).device; }

}  // namespace

Object& live_object(const void* handle) {
  const auto found = fabric().objects.find(handle);
  if (found != fabric().objects.end()) return *found->second;
  breach("a handle is null, destroyed or from before a fork");
  std::abort();
}

void enrol(const void* handle, Object& object, const char* kind, std::vector<Object*> parents) {
  object.kind = kind;
  object.parents = std::move(parents);
  for (Object* parent : object.parents) {
    ++parent->children;
    object.device = parent->device;
  }
  fabric().objects[handle] = &object;
}

int check_unused(const Object& object) {
  if (object.children > 0) return breach(std::string(object.kind) + " destroyed while in use", EBUSY);
  if (object.unacknowledged > 0) {
    return breach(std::string(object.kind) + " destroyed with unacknowledged events, which blocks for ever", EBUSY);
  }
  return 0;
}

int destroy(const void* handle) {
  Object& object = live_object(handle);
  if (const int error = check_unused(object)) return error;
  for (Object* parent : object.parents) --parent->children;
  fabric().objects.erase(handle);
  for (const auto& [other_handle, other] : fabric().objects) {
    if (auto* context = dynamic_cast<Context*>(other)) context->events.forget(&object);
  }
  delete &object;
  return 0;
}

std::byte* translate(const Qp& qp, uint32_t key, bool remote, uint64_t address, size_t length, unsigned access) {
  const auto found = qp.device->keys.find(remote ? key ^ kRemoteKeyBit : key);
  if (found == qp.device->keys.end()) return nullptr;
  const Mr& mr = *found->second;
  const uint64_t offset = address - mr.iova;
  if (mr.pd != qp.pd || (mr.access & access) != access || offset > mr.length || length > mr.length - offset) {
    return nullptr;
  }
  return static_cast<std::byte*>(mr.addr) + offset;
}

}  // namespace test_verbs

using namespace test_verbs;

ibv_device** ibv_get_device_list(int* num_devices) {
  const auto lock = lock_fabric();
  auto** list = new ibv_device* [fabric().devices.size() + 1] {};
  int count = 0;
  for (Device& device : fabric().devices) list[count++] = &device;
  if (num_devices != nullptr) *num_devices = count;
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

int ibv_fork_init() { return 0; }

ibv_context* ibv_open_device(ibv_device* device) {
  const auto lock = lock_fabric();
  auto context = std::make_unique<Context>();
  if (context->events.descriptor() < 0) return nullptr;
  context->ibv_context::device = device;
  context->Object::device = static_cast<Device*>(device);
  context->cmd_fd = -1;
  context->async_fd = context->events.descriptor();
  context->num_comp_vectors = 1;
  context->ops.poll_cq = poll_cq;
  context->ops.req_notify_cq = req_notify_cq;
  context->ops.post_send = post_send;
  context->ops.post_recv = post_recv;
  context->ops.post_srq_recv = post_srq_recv;
  enrol(static_cast<ibv_context*>(context.get()), *context, "device context", {});
  start_pump();
  return context.release();
}

int ibv_close_device(ibv_context* context) {
  auto lock = lock_fabric();
  if (destroy(context) != 0) return -1;
  stop_pump(lock);
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const auto lock = lock_fabric();
  const Device& device = device_of(context);
  ibv_device_attr& attr = *device_attr = {};
  attr.node_guid = attr.sys_image_guid = std::hash<std::string>()(device.plan.name);
  attr.max_mr_size = UINT64_MAX;
  attr.page_size_cap = getpagesize();
  attr.max_qp = attr.max_cq = attr.max_mr = attr.max_pd = attr.max_ah = attr.max_srq = 1 << 16;
  attr.max_qp_wr = attr.max_srq_wr = kMaxQueueDepth;
  attr.max_sge = attr.max_sge_rd = attr.max_srq_sge = kMaxSges;
  attr.max_cqe = kMaxCqDepth;
  attr.max_qp_rd_atom = attr.max_qp_init_rd_atom = device.plan.max_reads;
  attr.max_res_rd_atom = attr.max_qp * device.plan.max_reads;
  attr.max_pkeys = device.plan.pkeys.size();
  attr.phys_port_cnt = device.plan.port;
  return 0;
}

int ibv_query_port(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  const auto lock = lock_fabric();
  const Device& device = device_of(context);
  const DevicePlan& plan = device.plan;
  if (port_num < 1 || port_num > plan.port) return errno = EINVAL;
  auto& attr = *reinterpret_cast<ibv_port_attr*>(port_attr);
  attr.state = device.up && port_num == plan.port ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  attr.max_mtu = IBV_MTU_4096;
  attr.active_mtu = static_cast<ibv_mtu>(std::countr_zero(plan.mtu / 128));
  attr.gid_tbl_len = kGidTableLength;
  attr.max_msg_sz = plan.max_message;
  attr.pkey_tbl_len = plan.pkeys.size();
  attr.lid = plan.lid;
  attr.sm_lid = plan.roce ? 0 : 1;
  attr.active_width = 2;   // Four lanes,
  attr.active_speed = 32;  // of 25 Gb/s each.
  attr.link_layer = plan.roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  attr.flags = plan.roce || plan.grh_required ? IBV_QPF_GRH_REQUIRED : 0;
  return 0;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port_num, uint32_t gid_index, ibv_gid_entry* entry, uint32_t flags,
                      size_t entry_size) {
  const auto lock = lock_fabric();
  const Device& device = device_of(context);
  if (flags != 0 || entry_size != sizeof *entry || gid_index >= kGidTableLength) return EINVAL;
  const auto found = device.gids.find(static_cast<int>(gid_index));
  if (port_num != device.plan.port || found == device.gids.end()) return ENODATA;
  *entry = found->second;
  return 0;
}

int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
  const auto lock = lock_fabric();
  const DevicePlan& plan = device_of(context).plan;
  if (port_num != plan.port || static_cast<size_t>(index) >= plan.pkeys.size()) return -1;
  *pkey = htons(plan.pkeys[index]);
  return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  const auto lock = lock_fabric();
  auto* pd = new Pd();
  pd->context = context;
  enrol(static_cast<ibv_pd*>(pd), *pd, "protection domain", {&live<Context>(context)});
  return pd;
}

int ibv_dealloc_pd(ibv_pd* pd) {
  const auto lock = lock_fabric();
  return destroy(pd);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  const auto lock = lock_fabric();
  Pd& domain = live<Pd>(pd);
  const bool writes = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
  if (length == 0 || (!writes && (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0)) {
    breach("a region is empty, or has remote write access without local");
    return nullptr;
  }
  const uintptr_t page = getpagesize(), start = reinterpret_cast<uintptr_t>(addr) / page * page;
  const size_t locked = (reinterpret_cast<uintptr_t>(addr) + length - start + page - 1) / page * page;
  if (locked > fabric().plan.locked_limit - fabric().locked) {
    errno = ENOMEM;
    return nullptr;
  }
  // This fails where pinning would: on a hole, and on pages without the access.
  if (madvise(reinterpret_cast<void*>(start), locked, writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) != 0) {
    errno = EFAULT;
    return nullptr;
  }
  auto* mr = new Mr();
  const uint32_t key = ++fabric().last_key;
  static_cast<ibv_mr&>(*mr) = {pd->context, pd, addr, length, 0, key, key | kRemoteKeyBit};
  mr->access = access;
  mr->iova = iova;
  mr->locked = locked;
  enrol(static_cast<ibv_mr*>(mr), *mr, "memory region", {&domain});
  mr->device->keys[key] = mr;
  ++mr->device->counters.registrations;
  mr->device->counters.locked_bytes += locked;
  fabric().locked += locked;
  return mr;
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

int ibv_dereg_mr(ibv_mr* mr) {
  const auto lock = lock_fabric();
  const Mr& region = live<Mr>(mr);
  region.device->keys.erase(region.lkey);
  region.device->counters.locked_bytes -= region.locked;
  fabric().locked -= region.locked;
  return destroy(mr);
}

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  auto lock = lock_fabric();
  if (!fabric().neighbours_back.wait_for(lock, std::chrono::seconds(20), [] { return !fabric().neighbours_silent; })) {
    errno = EHOSTUNREACH;
    return nullptr;
  }
  Pd& domain = live<Pd>(pd);
  if (check_path(*domain.device, *attr) != 0) return nullptr;
  auto* ah = new Ah();
  static_cast<ibv_ah&>(*ah) = {pd->context, pd, 0};
  ah->path = *attr;
  enrol(static_cast<ibv_ah*>(ah), *ah, "address handle", {&domain});
  return ah;
}

int ibv_destroy_ah(ibv_ah* ah) {
  const auto lock = lock_fabric();
  if (live<Ah>(ah).queued > 0) return breach("address handle destroyed before its sends completed", EBUSY);
  return destroy(ah);
}
