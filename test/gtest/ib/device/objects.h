// What lies behind each verbs handle. One lock guards all of it.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <random>
#include <set>
#include <span>
#include <thread>

#include "ib/device/fabric.h"

namespace test_verbs {

using Clock = std::chrono::steady_clock;
using Payload = std::vector<std::byte>;

inline constexpr int kMaxQueueDepth = 16384;
inline constexpr int kMaxCqDepth = 32767;
inline constexpr int kMaxSges = 4;
inline constexpr int kGidTableLength = 16;

struct Qp;
struct Mr;

struct Device : ibv_device {
  DevicePlan plan;
  std::map<int, ibv_gid_entry> gids;
  bool up = true;
  uint64_t packets = 0;
  Counters counters;
  std::map<uint32_t, Qp*> qps;
  std::map<uint32_t, Mr*> keys;
};

struct Object {
  virtual ~Object() = default;

  const char* kind = "";
  Device* device = nullptr;
  std::vector<Object*> parents;
  int children = 0;
  unsigned unacknowledged = 0;
  std::thread::id event_taker;
};

// Its descriptor is readable while it holds an event.
template <typename Event>
class EventQueue {
 public:
  EventQueue();
  ~EventQueue();

  int descriptor() const { return descriptor_; }
  void push(const Event& event, Object* about);
  // Waits unless the descriptor is non-blocking.
  std::optional<Event> take(std::unique_lock<std::mutex>& lock);
  void forget(const Object* about);

 private:
  int descriptor_;
  std::deque<std::pair<Event, Object*>> events_;
};

struct Context : ibv_context, Object {
  EventQueue<ibv_async_event> events;
};

struct Channel : ibv_comp_channel, Object {
  EventQueue<ibv_cq*> events;
};

struct Pd : ibv_pd, Object {};

struct Mr : ibv_mr, Object {
  unsigned access = 0;
  uint64_t iova = 0;
  size_t locked = 0;
};

struct Ah : ibv_ah, Object {
  ibv_ah_attr path{};
  int queued = 0;
};

struct Cq : ibv_cq, Object {
  struct Entry {
    ibv_wc completion;
    Qp* qp;
    uint64_t retires;  // Polling it frees the send queue up to here. Zero for a receive.
  };
  enum class Armed { kNo, kSolicited, kAny };

  std::deque<Entry> entries;
  Armed armed = Armed::kNo;
  bool ruined = false;
};

struct Receive {
  uint64_t id;
  std::vector<ibv_sge> sges;
};

struct ReceiveQueue {
  std::deque<Receive> posted;
  size_t held = 0;  // Posted, and not yet polled.
  size_t depth = 0;
  int max_sges = 0;
};

struct Srq : ibv_srq, Object {
  ReceiveQueue receives;
};

struct Request {
  ibv_send_wr wr;
  std::vector<ibv_sge> sges;
  Payload inlined;
  size_t length;
  uint64_t number;
  unsigned lag;
  std::optional<ibv_wc_status> verdict = {};  // It has reached the peer, whose answer may yet be lost.
};

struct Qp : ibv_qp, Object {
  ReceiveQueue& receives() { return srq != nullptr ? static_cast<Srq*>(srq)->receives : own_receives; }

  ibv_qp_attr attr{};  // Unlike the handle's, this state also follows errors.
  ibv_qp_cap caps{};
  bool signal_all = false;
  ReceiveQueue own_receives;
  std::deque<Request> requests;
  uint64_t posted = 0;
  uint64_t retired = 0;
  uint32_t packets_taken = 0;  // As a responder.
  Clock::time_point retry_at;
  unsigned timeouts = 0;
  unsigned refusals = 0;
  std::optional<Clock::time_point> last_wqe_at;
  std::optional<Receive> half_received;
};

// The way that a packet takes, or why there is none.
struct Route {
  Device* to = nullptr;
  const char* obstacle = nullptr;
};

struct Datagram {
  Device* from;
  uint32_t source_qp;
  uint16_t pkey;
  ibv_ah_attr path;
  ibv_send_wr wr;
  Payload payload;
  unsigned lag;
};

struct Fabric {
  bool chance(double odds) { return odds > 0 && std::uniform_real_distribution<>()(random) < odds; }

  std::mutex mutex;
  Plan plan{0};
  std::list<Device> devices;
  std::map<const void*, Object*> objects;  // By handle.
  std::vector<std::string> breaches;
  std::mt19937_64 random;
  uint32_t last_key = 0;
  size_t locked = 0;
  std::vector<Qp*> busy;
  std::list<Datagram> delayed;
  bool neighbours_silent = false;
  std::condition_variable neighbours_back;

  // Stands for the adapters' own work while no program polls. It lives while a device is open.
  std::unique_ptr<std::thread> pump;
  std::condition_variable pump_alarm;
  bool pump_idle = false;
  int open_contexts = 0;
};

// control.cc
Fabric& fabric();
inline std::unique_lock<std::mutex> lock_fabric() { return std::unique_lock(fabric().mutex); }
// Returns `error`, which it also leaves in errno.
int breach(const std::string& what, int error = EINVAL);
void change_link(Device& device, bool up);
void start_pump();
void stop_pump(std::unique_lock<std::mutex>& lock);

// resources.cc
Object& live_object(const void* handle);
template <typename Kind>
Kind& live(const void* handle) {
  return static_cast<Kind&>(live_object(handle));
}
void enrol(const void* handle, Object& object, const char* kind, std::vector<Object*> parents);
// Zero if nothing keeps the object from being destroyed.
int check_unused(const Object& object);
int destroy(const void* handle);
// Null unless the key, the bounds, the protection domain and the access all agree.
std::byte* translate(const Qp& qp, uint32_t key, bool remote, uint64_t address, size_t length, unsigned access);

// completions.cc
void raise(ibv_context* context, ibv_async_event event, Object* about);
// As libibverbs does before it destroys an object, but only for another thread, and not for ever.
void await_acknowledgements(std::unique_lock<std::mutex>& lock, const Object& object);
void raise_on(Qp& qp, ibv_event_type type);
void complete(Cq& cq, const Cq::Entry& entry, bool solicited);
void purge_completions(Qp& qp);
int poll_cq(ibv_cq* handle, int most, ibv_wc* completions);
int req_notify_cq(ibv_cq* handle, int solicited_only);

// addressing.cc
// Zero, or the error with which the kernel refuses the path.
int check_path(Device& device, const ibv_ah_attr& path);
Route route(Device& from, const ibv_ah_attr& path);
bool partitions_agree(uint16_t one, uint16_t other);
ibv_grh routing_header(const Datagram& datagram);

// posting.cc
int post_send(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad_wr);
int post_recv(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad_wr);
int post_srq_recv(ibv_srq* handle, ibv_recv_wr* wr, ibv_recv_wr** bad_wr);

// wire.cc
void mark_busy(Qp& qp);
void break_qp(Qp& qp);
// Lets some waiting requests take effect without completing.
void deliver_unacknowledged(Qp& qp);
// One step of every adapter.
void run(bool ignore_lag = false);

}  // namespace test_verbs
