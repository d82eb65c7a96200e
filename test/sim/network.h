// The hosts of one run and the links between them. Nothing moves on a link until carry() is called.
#pragma once

#include <deque>
#include <map>

#include "test/sim/kernel.h"
#include "uct/registry.h"
#include "uct/transport.h"

namespace sim {

class SimLane;

// In the order of a route. They behave as shared memory, RC, UD and TCP do.
enum Medium : uint8_t { kShared, kDirect, kDatagram, kSocket, kMedia };

inline constexpr size_t kMostHosts = 4;
inline constexpr unsigned kRails = 2;

constexpr bool is_on_rails(Medium medium) { return medium == kDirect || medium == kDatagram; }

// Which faults a run has, and how often. Each figure is odds, as for one_in().
struct Weather {
  unsigned no_room = 0;   // A lane says "no resource" or "busy" without need.
  unsigned refusals = 0;  // A lane declines to read, expose, get or put.
  unsigned loss = 0;      // Of a datagram.
  unsigned allocations = 0;
  unsigned lost_calls = 0;  // A call fails, though one the other way may not, and there is another medium to try.
  unsigned breaks = 0;      // Not odds, but how many more lanes on rails may break for no reason, at any step.
  bool rails_fail = false, adapters_refuse = false, partitions = false, stalls = false;
  bool crashes = false, destroys = false, forced_closes = false, closes = false, cancels = false;
};

struct Machine {
  enum class Life : uint8_t { kRunning, kExited, kKilled, kUnplugged };

  Life life = Life::kRunning;
  uint64_t worker = 0;
  unsigned chassis = 0;  // Shared memory reaches no other.
  Time cut_off_until{};
  std::array<Time, kRails> rail_down_until{};
  std::array<bool, kMostHosts> excused{};  // The network is to blame if work with that host fails.

  bool crashed() const { return life == Life::kKilled || life == Life::kUnplugged; }
  bool is_on_rail(unsigned rail) const { return rail_down_until.at(rail) <= kernel.now; }
};

struct Link {
  struct End {
    size_t host = 0;
    SimLane* lane = nullptr;
    bool connected = false;
    bool stopped = false;  // It takes nothing more, and its memory is closed to the peer.
    bool hung_up = false;  // It has stopped, and says so.
    bool reset = false;    // It has heard that from the peer.
    // What it has sent, and how much of that has arrived, is known to have, and has been handed to the owner.
    std::vector<std::byte> sent;
    size_t arrived = 0, acknowledged = 0, delivered = 0;
    std::map<size_t, std::pair<uint64_t, size_t>> writes;  // Records that are direct writes: address and prefix.
    std::vector<std::vector<std::byte>> datagrams;         // On their way to it.
  };

  Medium medium;
  uint64_t pair;
  uint64_t identity;
  std::array<End, 2> ends;  // The caller first.
  unsigned rail = 0;
  bool called = false;   // The call has arrived.
  bool refused = false;  // Nobody listens there.
  bool is_lost = false;  // The call will never arrive.
  bool adopted = false;
  std::function<void(std::unique_ptr<uct::Lane>)> adopter = nullptr;  // Instead of the called worker.
};

class Network : ucs::Pinned {
 public:
  Network();
  ~Network();

  // For the transports, which the library opens by itself.
  static Network& current() { return *instance; }

  Link& call(Medium medium, size_t from, size_t to, uint64_t pair);
  bool is_up(const Link& link) const;
  // Moves some of what is on its way, or all of it.
  void carry(bool everything);
  void crash(size_t host, Machine::Life how);
  void excuse(size_t one, size_t other) { machines[one].excused[other] = machines[other].excused[one] = true; }

  // Opens memory to direct lanes.
  ucs::Lease expose(ucs::Bytes memory, uct::MemoryKey& key);
  bool is_exposed(uct::FarPlace place, size_t size) const;

  Weather weather;
  Weather faults;  // As the weather was before it cleared.
  std::array<uct::LaneTraits, kMedia> traits{};
  Medium last_medium = kSocket;
  size_t window = 0;  // How many bytes a lane takes before any is delivered.
  std::array<Machine, kMostHosts> machines;
  std::deque<Link> links;
  std::vector<ucs::Bytes> returned;  // Buffers whose requests have completed.

 private:
  class Exposure;

  bool carry_call(Link& link);

  static inline Network* instance = nullptr;

  std::map<uint32_t, ucs::Bytes> exposures_;
  uint32_t last_key_ = 0;
};

// Its one device is the number of its host.
const uct::Component& component_for(Medium medium);

// How often the rarer things have happened in all runs so far, which shows that the seeds reach them.
std::map<std::string_view, uint64_t>& tallies();
void tally(std::string_view event);

}  // namespace sim
