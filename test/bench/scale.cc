// How connections scale on loopback, through the public interface. It borrows the tests' helpers, so
// every message is checked.
//
//   scale tcp|all [clients|cycles|growth|mesh]
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>

#include "ucp/support/listener.h"
#include "ucp/support/process.h"

namespace api_test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMessage = 64;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

long kib_in(const char* file, const std::string& label) {
  std::ifstream in(file);
  long kib = 0;
  for (std::string word; in >> word;) {
    if (word == label && in >> kib) break;
  }
  return kib;
}

// Heap, stacks and this process's share of shared memory.
long memory_kib() {
  return kib_in("/proc/self/smaps_rollup", "Pss_Anon:") + kib_in("/proc/self/smaps_rollup", "Pss_Shmem:");
}

// Each client is a worker of its own, and stays connected until the last has been answered.
void clients(const Config& config) {
  constexpr size_t kProcesses = 10;
  constexpr size_t kEach = 100;
  std::deque<Child> children;
  for (size_t i = 0; i < kProcesses; ++i) {
    children.emplace_back([&](const Channel& parent) {
      const Context context = make_context(config);
      std::deque<Worker> workers;
      std::deque<Endpoint> endpoints;
      while (workers.size() < kEach) workers.emplace_back(config, context);
      parent.notify();
      const sockaddr_in server = loopback(parent.read_word());
      for (const Worker& worker : workers) endpoints.emplace_back(worker, to_server(server));
      for (const Endpoint& ep : endpoints) send_pattern(ep, kMessage, 1);
      for (const Worker& worker : workers) expect_pattern(worker, kMessage, 2);
      parent.notify();
      parent.await_idle();
    });
  }
  const Worker server(config);
  Listener listener(server);
  std::deque<Endpoint> accepted;
  listener.handler = [&](ucp_conn_request_h request) { accepted.emplace_back(server, accepting(request)); };
  for (const Child& child : children) child.await();

  const long memory = memory_kib();
  const auto start = Clock::now();
  for (const Child& child : children) child.write_word(ntohs(listener.address.sin_port));
  for (size_t i = 0; i < kProcesses * kEach; ++i) expect_pattern(server, kMessage, 1);
  for (const Endpoint& ep : accepted) send_pattern(ep, kMessage, 2);
  for (const Child& child : children) child.await();
  const double seconds = seconds_since(start);
  printf("clients: %zu connected and answered in %.2f s over %s; the server holds %.1f KiB for each\n", accepted.size(),
         seconds, accepted.front().transports().front().c_str(),
         double(memory_kib() - memory) / double(accepted.size()));
  for (Child& child : children) {
    child.notify();
    child.join();
  }
}

// One connection at a time: connect, send, close. The server receives, hears of the close, and closes too.
void cycles(const Config& config) {
  constexpr size_t kWarmUp = 200;
  constexpr size_t kCycles = 5000;
  const auto run = [](const char* side, const std::function<void()>& cycle) {
    for (size_t i = 0; i < kWarmUp; ++i) cycle();
    const size_t descriptors = open_descriptors();
    const long memory = memory_kib();
    const auto start = Clock::now();
    for (size_t i = 0; i < kCycles; ++i) cycle();
    const double seconds = seconds_since(start);
    printf("cycles: %zu at %.0f a second on the %s; descriptors %zu -> %zu, memory %ld -> %ld KiB\n", kCycles,
           kCycles / seconds, side, descriptors, open_descriptors(), memory, memory_kib());
  };
  Child client([&](const Channel& parent) {
    const Worker worker(config);
    const sockaddr_in server = loopback(parent.read_word());
    run("client", [&] {
      Endpoint ep(worker, to_server(server));
      send_pattern(ep, kMessage, 1);
      close(ep).finish();
    });
    parent.await();
  });
  const Worker server(config);
  Listener listener(server);
  client.write_word(ntohs(listener.address.sin_port));
  run("server", [&] {
    const Endpoint ep(server, accepting(listener.next()));
    expect_pattern(server, kMessage, 1);
    ep.wait_for_failure();
  });
  client.notify();
  client.join();
}

// One worker makes ever more endpoints to another, ten at a time, and sends a message that is answered on each.
void growth(const Config& config) {
  constexpr size_t kAtATime = 10;
  constexpr size_t kMost = 10'000;
  Child server([&](const Channel& parent) {
    const Worker worker(config);
    parent.write(worker.address());
    const Bytes address = parent.read();
    std::deque<Endpoint> endpoints;
    while (endpoints.size() < kMost + kAtATime) {
      expect_pattern(worker, kMessage, 1);
      send_pattern(endpoints.emplace_back(worker, address), kMessage, 2);
    }
    parent.await();
  });
  const Worker worker(config);
  const Bytes address = server.read();
  server.write(worker.address());
  std::deque<Endpoint> endpoints;
  const auto add_some = [&] {
    for (size_t i = 0; i < kAtATime; ++i) send_pattern(endpoints.emplace_back(worker, address), kMessage, 1);
    for (size_t i = 0; i < kAtATime; ++i) expect_pattern(worker, kMessage, 2);
  };
  add_some();  // The first pay for what all share.
  for (size_t goal = kAtATime, before = 0; goal <= kMost; before = goal, goal *= 10) {
    const long memory = memory_kib();
    const auto start = Clock::now();
    for (size_t made = before; made < goal; made += kAtATime) add_some();
    const double seconds = seconds_since(start);
    printf("growth: up to %zu endpoints, each takes %.0f us and %.1f KiB at this end\n", goal,
           seconds * 1e6 / double(goal - before), double(memory_kib() - memory) / double(goal - before));
  }
  server.notify();
}

// Every process sends to every other. The cost counts both ends, and all that the first connection sets up.
void mesh(const Config& config) {
  constexpr size_t kProcesses = 64;
  constexpr size_t kConnections = kProcesses * (kProcesses - 1) / 2;
  std::deque<Child> children;
  for (size_t rank = 0; rank < kProcesses; ++rank) {
    children.emplace_back([&, rank](const Channel& parent) {
      const Worker worker(config);
      parent.write(worker.address());
      std::vector<Bytes> addresses;
      while (addresses.size() < kProcesses) addresses.push_back(parent.read());
      const long memory = memory_kib();
      const size_t descriptors = open_descriptors();
      parent.notify();
      parent.await_idle();
      std::deque<Endpoint> endpoints;
      for (size_t peer = 0; peer < kProcesses; ++peer) {
        if (peer != rank) endpoints.emplace_back(worker, addresses[peer]);
      }
      for (const Endpoint& ep : endpoints) send_pattern(ep, kMessage, 1);
      for (size_t i = 0; i < endpoints.size(); ++i) expect_pattern(worker, kMessage, 1);
      parent.notify();
      parent.await();
      parent.write_word(memory_kib() - memory);
      parent.write_word(open_descriptors() - descriptors);
      parent.await_idle();
    });
  }
  std::vector<Bytes> addresses;
  addresses.reserve(kProcesses);
  for (const Child& child : children) addresses.push_back(child.read());
  for (const Child& child : children) {
    for (const Bytes& address : addresses) child.write(address);
  }
  const auto notify_all = [&] { std::ranges::for_each(children, &Child::notify); };
  std::ranges::for_each(children, &Child::await);
  const long slab = kib_in("/proc/meminfo", "Slab:");
  const auto start = Clock::now();
  notify_all();
  std::ranges::for_each(children, &Child::await);
  const double seconds = seconds_since(start);
  const long kernel = kib_in("/proc/meminfo", "Slab:") - slab;
  notify_all();
  long memory = 0;
  uint64_t descriptors = 0;
  for (const Child& child : children) {
    memory += static_cast<long>(child.read_word());
    descriptors += child.read_word();
  }
  printf(
      "mesh: %zu connections among %zu processes in %.2f s; each takes %.1f KiB in the processes, "
      "%.1f KiB in the kernel and %.2f descriptors\n",
      kConnections, kProcesses, seconds, double(memory) / kConnections, double(kernel) / kConnections,
      double(descriptors) / kConnections);
  notify_all();
  std::ranges::for_each(children, &Child::join);
}

}  // namespace
}  // namespace api_test

int main(int argc, char** argv) {
  using namespace api_test;
  const std::map<std::string, Transport> transports{{"tcp", Transport::kTcp}, {"all", Transport::kAll}};
  const std::map<std::string, void (*)(const Config&)> parts{
      {"clients", clients}, {"cycles", cycles}, {"growth", growth}, {"mesh", mesh}};
  if (argc < 2 || argc > 3 || !transports.contains(argv[1]) || (argc == 3 && !parts.contains(argv[2]))) {
    fputs("usage: scale tcp|all [clients|cycles|growth|mesh]\n", stderr);
    return 2;
  }
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  const Config config = Config(transports.at(argv[1])).with_errors();
  for (const auto& part : parts) {
    if (argc == 3 && part.first != argv[2]) continue;
    // A fresh process for each, so that none lives on the memory that another has freed.
    Child child([&](const Channel& /*parent*/) { part.second(config); });
    readable(child.fd, -1);
    child.join();
  }
  return testing::Test::HasFailure() ? 1 : 0;
}
