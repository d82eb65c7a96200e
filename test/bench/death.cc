// How long after kill() a survivor's error handler runs, for a peer on the same host.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>

#include "ucp/support/op.h"
#include "ucp/support/process.h"
#include "ucp/support/sleep.h"

namespace {

using namespace api_test;
using Clock = std::chrono::steady_clock;

constexpr size_t kDeaths = 1000;

double milliseconds_to_notice(const Config& config, const Worker& survivor, bool sleeps) {
  const Child victim([&](const Channel& parent) {
    const Node node(config, parent);
    expect_pattern(node.worker, 8, 1);
    parent.write_word(getpid());
    parent.await();
  });
  const Endpoint ep(survivor, victim.exchange(survivor));
  send_pattern(ep, 8, 1);
  const auto pid = static_cast<pid_t>(victim.read_word());
  const auto start = Clock::now();
  checked(kill(pid, SIGKILL), "kill");
  if (sleeps) sleep_until({survivor}, [&] { return ep.failures != 0; });
  while (ep.failures == 0) ucp_worker_progress(survivor);
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

}  // namespace

int main() {
  for (const Transport transport : {Transport::kShm, Transport::kTcp}) {
    for (const bool sleeps : {false, true}) {
      const Config config = Config(transport).with_errors();
      const Worker survivor(sleeps ? config.with_wakeup() : config);
      std::vector<double> times(kDeaths);
      for (double& time : times) time = milliseconds_to_notice(config, survivor, sleeps);
      std::ranges::sort(times);
      printf("%s, survivor %s: median %.2f ms, 99th percentile %.2f ms, longest %.2f ms\n", name_of(transport),
             sleeps ? "asleep" : "polling", times[kDeaths / 2], times[kDeaths * 99 / 100], times.back());
    }
  }
}
