#include "test/sim/run.h"

#include "test/sim/side.h"

namespace sim {
namespace {

using State = Side::State;

// Each run has only some of the faults, since all at once would hide what lies deep behind any one.
Weather choose_weather() {
  const auto odds = [](size_t least, size_t most) {
    return one_in(3) ? static_cast<unsigned>(between(least, most)) : 0;
  };
  return {.no_room = odds(3, 12),
          .refusals = odds(2, 8),
          .loss = odds(3, 12),
          .allocations = one_in(2) ? odds(8, 80) : 0,
          .lost_calls = odds(2, 3),
          .breaks = odds(1, 8),
          .rails_fail = one_in(2),
          .adapters_refuse = one_in(3),
          .partitions = one_in(6),
          .stalls = one_in(4),
          .crashes = one_in(6),
          .destroys = one_in(4),
          .forced_closes = one_in(4),
          .closes = one_in(2),
          .cancels = one_in(2)};
}

class World : ucs::Pinned {
 public:
  World() {
    network_.faults = weather_ = choose_weather();
    for (const Medium medium : {kShared, kDirect, kDatagram, kSocket}) {
      if (medium == kShared ? one_in(3) : medium == kSocket ? media_.empty() || !one_in(4) : one_in(2))
        media_.push_back(medium);
    }
    // Only a long put or get is copied between address spaces.
    const bool is_huge = media_.front() == kShared && one_in(64);
    largest_ = is_huge ? size_t{160} << 10 : between(100, 1500);
    steps_ = is_huge ? 40 : between(20, 300);
    if (is_huge) media_ = {kShared};
    if (is_huge) network_.traits[kShared].max_record = network_.traits[kShared].max_bulk = uct::kLeastMaxRecord;
    network_.last_medium = media_.back();

    const size_t hosts = between(2, kMostHosts), pairs = between(1, hosts);
    const Blueprint blueprint{media_, one_in(3) ? between(256, 4000) : SIZE_MAX / 2, pairs * Side::area_size(largest_)};
    for (size_t host = 0; host < hosts; ++host) {
      network_.machines[host].chassis = media_.back() != kShared && one_in(4) ? 1 : 0;
      Process& process = processes_.emplace_back(host, blueprint);
      Side::set_handlers(process);
      process.in_callback = [this, &process] { act_in_callback(process); };
    }
    for (size_t pair = 0; pair < pairs; ++pair) add_pair(pair);
    kernel.on_sleep = [this] { pass_time(); };
    kernel.refusal_odds = weather_.allocations;
  }

  ~World() { kernel.on_sleep = {}; }

  void storm() {
    for (size_t step = 0; step < steps_; ++step) {
      Process& process = processes_[below(processes_.size())];
      const size_t choice = below(100);
      if (choice < 40) {
        if (is_awake(process)) act(process);
      } else if (choice < 75) {
        // After enough idle calls, a worker reads what a silent peer has not sent.
        for (size_t left = one_in(32) ? 40 : 1; left != 0 && is_awake(process); --left) process.progress();
      } else if (choice < 92) {
        network_.carry(false);
      } else if (choice < 96) {
        pass_time();
      } else {
        strike(process);
      }
    }
  }

  // A rail or a partition still takes its time to come back.
  void heal() {
    trace("the faults end");
    calm_ = true;
    weather_ = {};
    kernel.refusal_odds = 0;
    for (Process& process : processes_) process.stalled_until = {};
    settle([](const Process& /*process*/) { return std::string(); });
  }

  void wind_up() {
    trace("the users leave");
    if (!one_in(4)) {
      for (Side& side : sides_) {
        if (side.process().is_alive() && side.state() == State::kOpen) side.close(false);
      }
      settle([](const Process& process) { return leftovers(process); });
    }
    for (Process& process : processes_) {
      if (process.is_alive()) process.destroy();
    }
    for (const Side& side : sides_) side.check_history();
  }

 private:
  void add_pair(size_t pair) {
    const size_t first = below(processes_.size());
    Side& one = sides_.emplace_back(processes_[first], largest_);
    Side& other =
        sides_.emplace_back(processes_[(first + between(1, processes_.size() - 1)) % processes_.size()], largest_);
    one.pair_with(other, 2 * pair, pair * Side::area_size(largest_));
    other.pair_with(one, 2 * pair + 1, pair * Side::area_size(largest_));
    if (!one_in(4)) return;
    const bool near = one.process().machine().chassis == other.process().machine().chassis;
    one.open_as_server(media_[media_.front() == kShared && !near ? 1 : 0]);
  }

  static bool is_awake(const Process& process) { return process.is_alive() && process.stalled_until <= kernel.now; }

  // Endpoints pair in the order of their making.
  static void open(Process& process, const Side& wanted) {
    (*std::ranges::find_if(process.sides, [&](const Side* side) {
      return side->state() == State::kUnborn && &side->peer().process() == &wanted.peer().process();
    }))->open();
  }

  void act(Process& process) {
    if (process.sides.empty()) return;
    Side& side = *process.sides[below(process.sides.size())];
    const size_t choice = below(64);
    if (choice < 8) return side.receive_tag();
    if (choice < 11) return side.finish_held_am();
    if (choice < 13) return flush_worker(process);
    if (choice < 16) return weather_.cancels ? process.abandon_one() : void();
    if (side.state() == State::kUnborn && one_in(2)) return open(process, side);
    if (side.state() != State::kOpen) return;
    if (choice < 27) return side.send_tag();
    if (choice < 35) return side.send_am();
    if (choice < 40) return side.send_stream();
    if (choice < 43) return side.receive_stream();
    if (choice < 44) return side.take_stream_data();
    if (choice < 50) return side.put();
    if (choice < 54) return side.get();
    if (choice < 57) return side.add();
    if (choice < 61) return side.flush();
    if (choice < 63) return weather_.closes ? side.close(false) : void();
    if (weather_.forced_closes) side.close(true);
  }

  // A long run of them lets the idle endpoints rest.
  static void flush_worker(Process& process) {
    for (size_t left = one_in(16) ? 17 : 1; left != 0; --left) Side::flush_worker(process);
  }

  void act_in_callback(Process& process) {
    if (calm_ || depth_ == 2 || !one_in(4)) return;
    ++depth_;
    act(process);
    --depth_;
  }

  static Time soon() { return kernel.now + kPeerTimeout * static_cast<int>(between(1, 24)) / 16; }

  void strike(Process& process) {
    Machine& machine = process.machine();
    const size_t choice = below(8);
    if (choice < 4 && weather_.rails_fail) {
      const size_t rail = below(kRails);
      trace("host {} loses rail {}", process.host(), rail);
      machine.rail_down_until[rail] = soon();
      // With a socket to fall back on, or while the other rail is whole everywhere, there is always a way.
      const auto has_other = [&](const Machine& any) { return any.is_on_rail(rail ^ 1); };
      if (media_.back() != kSocket && !std::ranges::all_of(network_.machines, has_other)) excuse_all();
    } else if (choice == 4 && weather_.partitions) {
      trace("host {} is cut off", process.host());
      machine.cut_off_until = soon();
      excuse(process);
    } else if (choice == 5 && weather_.stalls) {
      trace("host {} stalls", process.host());
      process.stalled_until = soon();
      if (media_.back() != kSocket) excuse(process);  // Only a socket is answered by a worker that is away.
    } else if (choice == 6 && weather_.crashes && process.is_alive()) {
      trace("host {} crashes", process.host());
      network_.crash(process.host(), one_in(2) ? Machine::Life::kKilled : Machine::Life::kUnplugged);
      const bool refuses = machine.life == Machine::Life::kKilled && media_.back() == kSocket;
      for (const Side* side : process.sides) side->peer().expect_error_soon(refuses);
      process.destroy();
    } else if (choice == 7 && weather_.destroys && process.is_alive()) {
      // Many a program leaves as soon as its last message has come.
      for (Side* side : process.sides) side->take_everything();
      if (one_in(2)) process.progress();
      process.destroy();
    }
  }

  void excuse(const Process& process) {
    for (const Process& other : processes_) network_.excuse(process.host(), other.host());
  }
  void excuse_all() {
    for (const Process& process : processes_) excuse(process);
  }

  unsigned take_turns() {
    network_.carry(true);
    unsigned events = 0;
    for (Process& process : processes_) events += is_awake(process) ? process.progress() : 0;
    return events;
  }

  // Time passes only when everybody has had the chance to answer, as it does where a timeout is thousands of round
  // trips.
  void pass_time() {
    for (int turn = 0; turn < 4 && (take_turns() != 0 || turn == 0); ++turn) {
    }
    kernel.now += kPeerTimeout / 16;
  }

  template <typename Leftovers>
  void settle(Leftovers leftovers) {
    const Time deadline = kernel.now + 8 * kPeerTimeout;
    for (size_t turn = 0;; ++turn) {
      require(turn < 20000, "the workers are busy for ever");
      bool active = take_turns() != 0;
      for (Side& side : sides_) active = (side.process().is_alive() && side.take_everything()) || active;
      if (active || take_turns() != 0) continue;
      const std::string awaited = outstanding(leftovers);
      if (awaited.empty()) return;
      require(kernel.now < deadline, "after healing, {}", awaited);
      kernel.now += kPeerTimeout / 16;
      for (Side& side : sides_) side.give_up_if_stranded();
    }
  }

  template <typename Leftovers>
  std::string outstanding(Leftovers leftovers) const {
    for (const Side& side : sides_) {
      if (std::string text = side.outstanding(); !text.empty()) return text;
    }
    for (const Process& process : processes_) {
      if (!process.is_alive()) continue;
      if (const Op* op = process.unfinished(); op != nullptr)
        return fmt::format("{} {} of host {} has not completed", op->what, op->number, process.host());
      if (process.worker().discards().count() != 0) return fmt::format("host {} still discards", process.host());
      if (std::string text = leftovers(process); !text.empty()) return text;
    }
    return {};
  }

  static std::string leftovers(const Process& process) {
    bool has_lane = false;
    process.worker().endpoints().for_each(
        [&](const ucp::Endpoint& one) { has_lane = has_lane || one.lane() != nullptr; });
    if (has_lane) return fmt::format("host {} has a lane that nobody uses", process.host());
    const bool leaks = process.worker().requests().in_use() != process.pending();
    return leaks ? fmt::format("host {} has lost a request", process.host()) : "";
  }

  Network network_;
  Weather& weather_ = network_.weather;
  std::vector<Medium> media_;
  size_t largest_, steps_;
  std::deque<Process> processes_;
  std::deque<Side> sides_;
  unsigned depth_ = 0;
  bool calm_ = false;
};

}  // namespace

uint64_t run(uint64_t seed) {
  reboot(seed);
  const long blocks = kernel.live_blocks;
  {
    World world;
    world.storm();
    world.heal();
    world.wind_up();
  }
  require(kernel.live_blocks == blocks, "{} blocks of memory have leaked", kernel.live_blocks - blocks);
  require(open_descriptors() == 0, "a descriptor has leaked");
  return kernel.random();
}

}  // namespace sim
