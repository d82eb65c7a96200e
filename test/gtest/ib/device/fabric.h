// A stand-in for libibverbs that keeps to the letter of the InfiniBand specification, where Soft-RoCE is forgiving.
// Its devices are joined inside one process. Every misuse is a breach: it is printed at once, and the process exits
// with status 70 unless a test has taken it.
//
// There are no devices until install() is called, or TEST_VERBS lists settings such as "devices=2,roce=1,loss=0.02".
// Its names are those of Plan::set.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace test_verbs {

struct Gid {
  std::string address;  // In the notation of IPv6, such as "::ffff:10.0.0.1".
  int roce_version = 2;
};

struct DevicePlan {
  std::string name;
  int network = 0;  // Devices are joined if they are on the same one.
  bool roce = false;
  uint16_t lid = 0;
  uint8_t port = 1;         // Those before it are down.
  std::map<int, Gid> gids;  // By index.
  std::vector<uint16_t> pkeys = {0xffff};
  bool grh_required = false;
  unsigned mtu = 4096;
  unsigned max_inline = 0;
  uint32_t max_message = 1 << 20;
  int max_reads = 4;
  uint64_t fails_after = 0;  // Its link goes down once it has sent and received this many packets, unless 0.
};

// The chances of each datagram.
struct Weather {
  double loss = 0;
  double reorder = 0;
  double duplicate = 0;
};

struct Plan {
  // Devices test0, test1 and so on. Each two in turn share one of the networks.
  explicit Plan(int count = 2, int networks = 1, bool roce = false);
  // Throws std::invalid_argument at an unknown name or a malformed number.
  static Plan parse(const std::string& settings);
  void set(const std::string& name, double value);

  std::vector<DevicePlan> devices;
  Weather weather;
  uint64_t seed = 1;
  unsigned lag = 2;  // A posted request sits out up to this many polls, and only then is its buffer read.
  size_t locked_limit = SIZE_MAX;
  bool last_wqe_event = true;  // Soft-RoCE never raises it.
  bool counts_packets = true;  // Or else a query gives the sequence number that was set.
  bool trace = false;          // Print why each packet is dropped.
  bool report = false;         // Print the counters at exit.
};

// Of one device. A packet is a whole request, and counts where it was posted.
struct Counters {
  uint64_t doorbells = 0;
  uint64_t rc_packets = 0;
  uint64_t ud_packets = 0;
  uint64_t sent_bytes = 0;
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  uint64_t dropped = 0;
  uint64_t not_ready = 0;      // Packets that found no receive.
  uint64_t refused = 0;        // Reads and writes that the key did not allow.
  uint64_t lost_receives = 0;  // Taken from a shared queue, with completions that were purged.
  uint64_t registrations = 0;
  // The rest tell of the present.
  uint64_t rc_queue_pairs = 0;
  uint64_t locked_bytes = 0;
};

// Replaces the devices. Whatever still exists on the old ones is a breach.
void install(const Plan& plan);
bool has_devices();
void set_weather(const Weather& weather);
// While this is set, making an address handle waits, as it does on RoCE for a silent neighbour; for 20 s at most.
void silence_neighbours(bool silent);
// Raises the port's event. Some requests on their way may have taken effect, with their acknowledgements lost.
void set_link(const std::string& device, bool up);
// Raises an ibv_event_type on every object of the device that it fits. A fatal one also breaks the object.
void raise_event(const std::string& device, int type);
Counters counters(const std::string& device);
std::vector<std::string> take_breaches();

}  // namespace test_verbs
#pragma GCC visibility pop
