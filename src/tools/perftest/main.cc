// ucx_perftest: decides which side this process is, or starts both.
#include <sched.h>

#include <cstdlib>

#include "tools/perftest/meeting.h"
#include "tools/perftest/session.h"

namespace tools::perftest {
namespace {

// A processor for each thread of each side, or none if there are too few. Left alone, the scheduler starts the two
// processes on one processor, where each polls away the other's time.
std::vector<unsigned> choose_cpus(const Plan& plan) {
  size_t wanted = 0;
  for (const Job& job : plan.jobs) {
    wanted = std::max(wanted, size_t{2} * job.params.threads);
  }
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE && cpus.size() < wanted; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) {
      cpus.push_back(cpu);
    }
  }
  return cpus.size() == wanted ? cpus : std::vector<unsigned>{};
}

int run_both_sides(Options options, const Plan& plan) {
  if (options.cpus.size() % 2 != 0) {
    throw UsageError("-c: with --local, give the client's processors and then as many for the server, such as -c 0,1");
  }
  if (options.cpus.empty()) {
    options.cpus = choose_cpus(plan);
  }
  Partner server = fork_partner("the server process");
  const auto middle = options.cpus.begin() + std::ssize(options.cpus) / 2;
  if (server.child == 0) {
    options.cpus.erase(options.cpus.begin(), middle);
    run_server(options, server.channel);
    return EXIT_SUCCESS;
  }
  options.cpus.erase(middle, options.cpus.end());
  run_client(options, plan, &server.channel);
  server.join();
  return EXIT_SUCCESS;
}

int run(const Words& words) {
  const std::optional<Options> parsed = parse_command_line(words);
  if (!parsed) return EXIT_SUCCESS;
  const Options& options = *parsed;
  if (options.local) {
    return run_both_sides(options, make_plan(options));
  }
  if (options.loopback) {
    run_client(options, make_plan(options), nullptr);
  } else if (options.server.empty()) {
    Channel channel = accept_client(options);
    run_server(options, channel);
  } else {
    const Plan plan = make_plan(options);
    Channel channel = call_server(options);
    run_client(options, plan, &channel);
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace tools::perftest

int main(int argc, char** argv) {
  return tools::run_tool("ucx_perftest", {argv + 1, argv + argc}, tools::perftest::run);
}
