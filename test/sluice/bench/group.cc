// Times Group::connect() in many processes on this host, from when all are let go until the last has returned.
// usage: group SIZE    The store comes from the environment, as for any member.
#include <sluice/group.hpp>

#include <list>

#include "measure.h"

using namespace bench;

int main(int argc, char** argv) try {
  require(argc == 2, "usage: group SIZE");
  const auto size = static_cast<unsigned>(std::stoul(argv[1]));
  int gate[2];
  require(pipe(gate) == 0, "cannot make a pipe");
  const auto pass_gate = [&] {
    char go = 0;
    require(read(gate[0], &go, 1) == 1, "the gate is broken");
  };
  std::list<Peer> members;
  for (unsigned rank = 0; rank < size; ++rank) {
    members.emplace_back([&](const Peer::Tell& tell) {
      sluice::Worker worker = sluice::Context::create()->create_worker().value();
      sluice::Group group(worker, {.rank = rank, .size = size});
      tell("ready");
      pass_gate();
      group.connect().check();
      tell("connected");
      pass_gate();
      group.shutdown(std::chrono::minutes(1)).check();
      tell("closed");
    });
  }
  const auto hear_all = [&] {
    for (const Peer& member : members) member.hear();
  };
  const auto phase = [&] {
    require(write(gate[1], std::string(size, 'x').data(), size) == size, "the gate is broken");
    hear_all();
  };
  hear_all();
  const double connecting = seconds_for(phase);
  std::printf("%u members: connect %.2f s, shutdown %.2f s\n", size, connecting, seconds_for(phase));
} catch (const std::exception& error) {
  std::fprintf(stderr, "group: %s\n", error.what());
  return 1;
}
