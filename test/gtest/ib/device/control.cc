// The life of the fabric, and the calls by which a test steers it.
#include <arpa/inet.h>
#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <utility>

#include "ib/device/objects.h"

namespace test_verbs {
namespace {

constexpr int kBreachStatus = 70;
constexpr auto kPumpPeriod = std::chrono::microseconds(500);

Fabric* the_fabric;  // Never destroyed: other threads and exit handlers may still call.

Device& device_named(const std::string& name) {
  for (Device& device : fabric().devices) {
    if (device.plan.name == name) return device;
  }
  throw std::invalid_argument("there is no test device " + name);
}

void add_device(const DevicePlan& plan) {
  Device& device = fabric().devices.emplace_back();
  device.plan = plan;
  device.node_type = IBV_NODE_CA;
  device.transport_type = IBV_TRANSPORT_IB;
  plan.name.copy(device.name, sizeof device.name - 1);
  for (const auto& [index, gid] : plan.gids) {
    ibv_gid_entry& entry = device.gids[index];
    if (inet_pton(AF_INET6, gid.address.c_str(), entry.gid.raw) != 1) throw std::invalid_argument(gid.address);
    entry.gid_index = index;
    entry.port_num = plan.port;
    entry.gid_type = !plan.roce ? IBV_GID_TYPE_IB : gid.roce_version == 1 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2;
  }
}

// Whether there are any.
bool report_leaks() {
  std::map<std::string, int> leaks;
  for (const auto& [handle, object] : fabric().objects) ++leaks[object->kind];
  for (const auto& [kind, count] : leaks) breach("leaked: " + kind + " x " + std::to_string(count));
  return !leaks.empty();
}

void print_counters(const Device& device) {
  const Counters& counted = device.counters;
  std::fprintf(stderr,
               "test verbs: %s: doorbells %lu rc_packets %lu ud_packets %lu sent_bytes %lu read_bytes %lu "
               "written_bytes %lu dropped %lu not_ready %lu refused %lu lost_receives %lu registrations %lu\n",
               device.name, counted.doorbells, counted.rc_packets, counted.ud_packets, counted.sent_bytes,
               counted.read_bytes, counted.written_bytes, counted.dropped, counted.not_ready, counted.refused,
               counted.lost_receives, counted.registrations);
}

// A child gets the same devices with nothing on them, since verbs objects do not survive a fork.
void restart_in_child() {
  static std::vector<Fabric*>& abandoned = *new std::vector<Fabric*>;
  abandoned.push_back(std::exchange(the_fabric, new Fabric));
  abandoned.back()->mutex.unlock();
  install(abandoned.back()->plan);
}

[[gnu::constructor]] void start() {
  the_fabric = new Fabric;
  pthread_atfork([] { fabric().mutex.lock(); }, [] { fabric().mutex.unlock(); }, restart_in_child);
  try {
    if (const char* settings = std::getenv("TEST_VERBS")) install(Plan::parse(settings));
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "TEST_VERBS: %s\n", error.what());
    _exit(kBreachStatus);
  }
}

[[gnu::destructor]] void finish() {
  const auto lock = lock_fabric();
  report_leaks();
  for (const Device& device : fabric().devices) {
    if (fabric().plan.report) print_counters(device);
  }
  if (fabric().breaches.empty()) return;
  std::fflush(nullptr);
  _exit(kBreachStatus);
}

void pump(const std::thread* self) {
  Fabric& all = fabric();
  auto lock = lock_fabric();
  while (all.pump.get() == self) {
    all.pump_idle = all.busy.empty() && all.delayed.empty();
    if (all.pump_idle) {
      all.pump_alarm.wait(lock);
    } else {
      all.pump_alarm.wait_for(lock, kPumpPeriod);
      run(true);
    }
  }
}

}  // namespace

Fabric& fabric() { return *the_fabric; }

int breach(const std::string& what, int error) {
  if (fabric().breaches.size() < 20) {
    std::fprintf(stderr, "test verbs: BREACH: %s\n", what.c_str());
    fabric().breaches.push_back(what);
  }
  return errno = error;
}

void start_pump() {
  if (fabric().open_contexts++ > 0) return;
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  fabric().pump = std::make_unique<std::thread>();
  *fabric().pump = std::thread(pump, fabric().pump.get());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void stop_pump(std::unique_lock<std::mutex>& lock) {
  if (--fabric().open_contexts > 0) return;
  const auto thread = std::move(fabric().pump);
  fabric().pump_alarm.notify_all();
  lock.unlock();
  thread->join();
}

void change_link(Device& device, bool up) {
  if (device.up == up) return;
  if (!up) {
    for (Qp* qp : std::vector(fabric().busy)) {
      if (qp->qp_type != IBV_QPT_RC) continue;
      if (qp->device == &device || route(*qp->device, qp->attr.ah_attr).to == &device) deliver_unacknowledged(*qp);
    }
  }
  device.up = up;
  for (const auto& [handle, object] : fabric().objects) {
    auto* context = dynamic_cast<Context*>(object);
    if (context == nullptr || object->device != &device) continue;
    raise(context, {{.port_num = device.plan.port}, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR}, nullptr);
  }
}

void install(const Plan& plan) {
  const auto lock = lock_fabric();
  Fabric& all = fabric();
  if (report_leaks()) {
    // What has leaked still points at its devices.
    static std::list<Device>& retired = *new std::list<Device>;
    retired.splice(retired.end(), all.devices);
    all.objects.clear();
  }
  all.devices.clear();
  all.busy.clear();
  all.delayed.clear();
  all.plan = plan;
  all.locked = 0;
  all.random.seed(plan.seed);
  for (const DevicePlan& device : plan.devices) add_device(device);
}

bool has_devices() {
  const auto lock = lock_fabric();
  return !fabric().devices.empty();
}

void set_weather(const Weather& weather) {
  const auto lock = lock_fabric();
  fabric().plan.weather = weather;
}

void silence_neighbours(bool silent) {
  const auto lock = lock_fabric();
  fabric().neighbours_silent = silent;
  fabric().neighbours_back.notify_all();
}

void set_link(const std::string& device, bool up) {
  const auto lock = lock_fabric();
  change_link(device_named(device), up);
}

void raise_event(const std::string& device, int type) {
  const auto lock = lock_fabric();
  const Device& target = device_named(device);
  const auto event = static_cast<ibv_event_type>(type);
  const bool of_qp = event == IBV_EVENT_QP_FATAL || event == IBV_EVENT_COMM_EST;
  for (const auto& [handle, object] : fabric().objects) {
    if (object->device != &target) continue;
    if (auto* qp = dynamic_cast<Qp*>(object)) {
      if (of_qp) raise_on(*qp, event);
      if (event == IBV_EVENT_QP_FATAL || event == IBV_EVENT_DEVICE_FATAL) break_qp(*qp);
    } else if (auto* cq = dynamic_cast<Cq*>(object); cq != nullptr && event == IBV_EVENT_CQ_ERR) {
      cq->ruined = true;
      raise(cq->context, {{.cq = cq}, event}, cq);
    } else if (auto* srq = dynamic_cast<Srq*>(object); srq != nullptr && event == IBV_EVENT_SRQ_ERR) {
      raise(srq->context, {{.srq = srq}, event}, srq);
    } else if (auto* context = dynamic_cast<Context*>(object)) {
      if (of_qp || event == IBV_EVENT_CQ_ERR || event == IBV_EVENT_SRQ_ERR) continue;
      raise(context, {{.port_num = target.plan.port}, event}, nullptr);
    }
  }
}

Counters counters(const std::string& device) {
  const auto lock = lock_fabric();
  return device_named(device).counters;
}

std::vector<std::string> take_breaches() {
  const auto lock = lock_fabric();
  return std::exchange(fabric().breaches, {});
}

}  // namespace test_verbs
