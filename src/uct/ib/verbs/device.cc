#include "uct/ib/verbs/device.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "ucs/log/log.h"
#include "ucs/util/error.h"

namespace uct::ib {
namespace {

struct KnownDevices {
  struct Slot {
    std::string name;
    std::weak_ptr<Device> device;
  };

  std::mutex mutex;
  std::vector<Slot> slots;
};

KnownDevices& known_devices();

// A provider maps its queues and doorbells from the adapter's file, and each mapping holds that open.
void unmap_adapters() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t start = 0, end = 0;
    if (line.find(" /dev/infiniband/") != std::string::npos && sscanf(line.c_str(), "%lx-%lx", &start, &end) == 2) {
      munmap(reinterpret_cast<void*>(start), end - start);
    }
  }
}

// A child that kept the adapter open would keep a dead parent's queue pairs answering.
void disown_devices_in_child() {
  bool any_open = false;
  for (auto& slot : known_devices().slots) {
    if (const auto device = std::exchange(slot.device, {}).lock()) {
      any_open = true;
      close(device->context()->cmd_fd);
      close(device->context()->async_fd);
    }
  }
  if (any_open) unmap_adapters();
  known_devices().mutex.unlock();
}

// Never destroyed, since a worker may outlive static destructors.
KnownDevices& known_devices() {
  static KnownDevices* const instance = [] {
    // Where the kernel does not copy pinned pages at a fork, the parent could lose them to the child.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();
    pthread_atfork([] { known_devices().mutex.lock(); }, [] { known_devices().mutex.unlock(); },
                   disown_devices_in_child);
    return new KnownDevices;
  }();
  return *instance;
}

class DeviceList {
 public:
  std::span<ibv_device*> all() const { return {list_.get(), list_ ? static_cast<size_t>(count_) : 0}; }

 private:
  int count_ = 0;
  std::unique_ptr<ibv_device*, Destroy> list_{ibv_get_device_list(&count_)};
};

}  // namespace

std::vector<std::string> Device::names() {
  std::vector<std::string> names;
  const DeviceList list;
  for (ibv_device* device : list.all()) names.emplace_back(ibv_get_device_name(device));
  return names;
}

std::shared_ptr<Device> Device::find(const std::string& name) {
  KnownDevices& known = known_devices();
  const std::lock_guard held(known.mutex);
  const auto slot = std::ranges::find(known.slots, name, &KnownDevices::Slot::name);
  return slot != known.slots.end() ? slot->device.lock() : nullptr;
}

std::shared_ptr<Device> Device::open(const std::string& name) {
  KnownDevices& known = known_devices();
  const std::lock_guard held(known.mutex);
  auto slot = std::ranges::find(known.slots, name, &KnownDevices::Slot::name);
  if (slot == known.slots.end()) slot = known.slots.insert(slot, {name, {}});
  if (auto device = slot->device.lock()) return device;
  const DeviceList list;
  for (ibv_device* listed : list.all()) {
    if (name != ibv_get_device_name(listed)) continue;
    auto device = std::make_shared<Device>(listed, slot - known.slots.begin());
    slot->device = device;
    return device;
  }
  throw ucs::Error(UCS_ERR_NO_DEVICE, "{} has gone", name);
}

Device::Device(ibv_device* device, unsigned slot)
    : name_(ibv_get_device_name(device)),
      slot_(slot),
      context_(made(ibv_open_device(device), "cannot open " + name_)),
      domain_(made(ibv_alloc_pd(context()), "cannot create a protection domain on " + name_)) {
  check(ibv_query_device(context(), &limits_), "cannot query " + name_);
  make_nonblocking(context()->async_fd);
}

void Device::take_events() {
  bool news = false;
  for (ibv_async_event event{}; ibv_get_async_event(context(), &event) == 0; ibv_ack_async_event(&event)) {
    news = handle(event) || news;
  }
  if (!news) return;
  ++event_count_;
  const std::lock_guard held(listeners_mutex_);
  for (const ucs::Timer* listener : listeners_) listener->start({});
}

// An object cannot be destroyed before its event is acknowledged.
bool Device::handle(const ibv_async_event& event) {
  const auto pair = [&]() -> PairEvents& { return *static_cast<PairEvents*>(event.element.qp->qp_context); };
  const char* text = ibv_event_type_str(event.event_type);
  switch (event.event_type) {
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      pair().last_receive_done = true;
      return false;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      pair().broken = true;
      return true;
    case IBV_EVENT_DEVICE_FATAL:
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
      ucs::log::error("{} can no longer be used: {}", name_, text);
      dead_ = true;
      return true;
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_GID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
      ucs::log::diag("{}:{}: {}", name_, event.element.port_num, text);
      return true;
    default:
      return false;
  }
}

void Device::add_listener(const ucs::Timer& timer) {
  const std::lock_guard held(listeners_mutex_);
  listeners_.push_back(&timer);
}

void Device::remove_listener(const ucs::Timer& timer) {
  const std::lock_guard held(listeners_mutex_);
  std::erase(listeners_, &timer);
}

}  // namespace uct::ib
