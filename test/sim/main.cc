// Runs the UCP layer and the UD state machines, many workers in one thread, over a simulated network and clock.
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "test/sim/network.h"
#include "test/sim/run.h"
#include "ucs/log/sink.h"

namespace {

constexpr uint64_t kUsualSeeds = 4000;
constexpr uint64_t kLongSeeds = 1'000'000;

// Any thousand seeds reach each of these, or else the simulation has lost its teeth.
constexpr std::array kExpected{"calls joined",
                               "datagrams resent",
                               "deaths timed",
                               "direct accesses refused",
                               "direct gets",
                               "direct puts",
                               "direct writes",
                               "error callbacks",
                               "lanes given up",
                               "lanes salvaged",
                               "pairs with two lanes",
                               "reads",
                               "pieces of remains resumed",
                               "processes short of memory"};

int run_seeds(uint64_t first, uint64_t count) {
  for (uint64_t seed = first; seed - first < count; ++seed) {
    if ((seed - first) % 256 != 0) {
      sim::run(seed);
      continue;
    }
    alarm(120);
    const uint64_t once = sim::run(seed);
    sim::require(sim::run(seed) == once, "the same seed ran in two ways");
  }
  alarm(0);
  fmt::print("{} seeds passed, from {}\n", count, first);
  for (const char* event : kExpected) {
    fmt::print("{:>12} {}\n", sim::tallies()[event], event);
    sim::require(count < 1000 || sim::tallies()[event] != 0, "no seed had {}", event);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  sim::report_crashes();
  ucs::log::set_level(UCS_LOG_LEVEL_FATAL);  // Even in a replay, since logging allocates.
  // What the registry allocates at its first use must not look like a leak.
  ucs::Settings built_in;
  built_in.transports = {.negated = false, .names = {"self"}};
  uct::select_components(built_in);
  try {
    if (argc == 1) return run_seeds(0, std::getenv("SLUICE_TEST_LONG") != nullptr ? kLongSeeds : kUsualSeeds);
    if (argc == 3 && std::string_view(argv[1]) != "--replay")
      return run_seeds(std::stoull(argv[1]), std::stoull(argv[2]));
    if (argc == 3) {
      sim::kernel.tracing = true;
      sim::run(std::stoull(argv[2]));
      return 0;
    }
  } catch (const std::logic_error& error) {
    fmt::print(stderr, "simulate: a seed or count is not a number ({})\n", error.what());
  }
  fmt::print(stderr, "usage: simulate [FIRST_SEED COUNT | --replay SEED]\n");
  return 2;
}
