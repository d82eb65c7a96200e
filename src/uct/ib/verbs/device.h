// An open adapter. The whole process shares it and its protection domain, so one key opens a region to every worker.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "ucs/async/timer.h"
#include "uct/ib/verbs/handle.h"

namespace uct::ib {

// What the adapter has reported of a queue pair, whose qp_context points here.
struct PairEvents {
  std::atomic<bool> broken = false;
  std::atomic<bool> last_receive_done = false;
};

class Device : ucs::Pinned {
 public:
  static constexpr unsigned kSlots = 32;

  // The names of the adapters present.
  static std::vector<std::string> names();
  // Both are thread-safe. The first throws, and the second gives null unless it is open already.
  static std::shared_ptr<Device> open(const std::string& name);
  static std::shared_ptr<Device> find(const std::string& name);

  Device(ibv_device* device, unsigned slot);

  const std::string& name() const { return name_; }
  // Its number in memory keys, which it keeps for the life of the process.
  unsigned slot() const { return slot_; }
  ibv_context* context() const { return context_.get(); }
  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }
  // Soft-RoCE never raises IBV_EVENT_QP_LAST_WQE_REACHED.
  bool reports_last_receive() const { return limits_.vendor_id != kSoftRoceVendor; }
  // It also spends a retry on each packet lost within one write, and so would give up on a long one.
  size_t longest_write() const { return limits_.vendor_id != kSoftRoceVendor ? SIZE_MAX : size_t{16} << 10; }

  // Any thread may take the adapter's asynchronous events. It then fires every listener, and their owners look at what
  // they care for if event_count() has changed.
  void take_events();
  void add_listener(const ucs::Timer& timer);
  void remove_listener(const ucs::Timer& timer);
  uint64_t event_count() const { return event_count_; }
  bool is_dead() const { return dead_; }

 private:
  static constexpr uint32_t kSoftRoceVendor = 0xffffff;

  bool handle(const ibv_async_event& event);

  std::string name_;
  unsigned slot_;
  Owned<ibv_context> context_;
  Owned<ibv_pd> domain_;
  ibv_device_attr limits_{};
  std::atomic<uint64_t> event_count_ = 0;
  std::atomic<bool> dead_ = false;
  std::mutex listeners_mutex_;
  std::vector<const ucs::Timer*> listeners_;
};

}  // namespace uct::ib
