// sluice top: what this user's running processes are sending, and what they wait for.
#include <fmt/core.h>

#include <thread>

#include "tools/sluice/commands.h"
#include "tools/sluice/top/terminal.h"
#include "tools/sluice/top/view.h"

namespace tools::top {
namespace {

void show_live(const Pids& pids, Survey now, std::chrono::milliseconds interval) {
  Terminal terminal;
  for (Survey before;; before = std::exchange(now, take_survey(pids))) {
    const auto deadline = std::chrono::steady_clock::now() + interval;
    for (auto event = Terminal::Event::kRedraw; event != Terminal::Event::kTime;
         event = terminal.wait_until(deadline)) {
      if (event == Terminal::Event::kQuit) return;
      Words lines{fmt::format("sluice top, every {:g} s; q quits", static_cast<double>(interval.count()) / 1e3), ""};
      if (!now.troubles.empty()) {
        const auto& [pid, trouble] = *now.troubles.begin();
        const size_t others = now.troubles.size() - 1;
        lines[1] =
            fmt::format("Process {} {}{}", pid, trouble, others != 0 ? fmt::format(" (and {} more)", others) : "");
      }
      const Words tables = tables_of(now, before, std::max(terminal.height(), lines.size()) - lines.size());
      lines.insert(lines.end(), tables.begin(), tables.end());
      terminal.draw(lines);
    }
  }
}

}  // namespace

int command(const Words& words) {
  Pids pids;
  std::chrono::milliseconds interval{1000};
  uint64_t count = 1;
  bool json = false, prometheus = false;
  Arguments arguments("sluice top", "Shows the traffic and queues of your running processes that use Sluice.",
                      "On a terminal it stays up until you press q. See sluice-top(1).");
  add_pid_option(arguments, pids);
  arguments.value("-i,--interval", "SECONDS", "The time over which rates are taken (1)", [&](const std::string& text) {
    interval = std::chrono::milliseconds(static_cast<long>(1e3 * to_real(text, 0.01, 86400)));
  });
  arguments.value("-n,--count", "N", "Print this many reports, or with 0 go on for ever (1)",
                  [&](const std::string& text) { count = to_number(text, 0, UINT32_MAX); });
  arguments.flag("--json", json, "Print a line of JSON for each worker and peer");
  arguments.flag("--prometheus", prometheus, "Print the totals once, in Prometheus's text format");
  if (!arguments.parse(words)) return EXIT_SUCCESS;
  if (prometheus && (json || arguments.given("--count") || arguments.given("--interval")))
    throw UsageError("--prometheus prints the totals once, and goes with none of --json, --count and --interval");

  Survey now = take_survey(pids);
  if (now.contexts.empty() && now.troubles.empty() && !report_troubles(now, pids)) return EXIT_FAILURE;
  if (!json && !prometheus && !arguments.given("--count") && Terminal::present()) {
    show_live(pids, std::move(now), interval);
    return EXIT_SUCCESS;
  }
  if (prometheus) fmt::print("{}", prometheus_of(now));
  for (uint64_t done = 0; !prometheus && (count == 0 || done < count); ++done) {
    std::this_thread::sleep_for(interval);
    const Survey before = std::exchange(now, take_survey(pids));
    if (json) {
      fmt::print("{}", json_of(now, before));
    } else {
      if (done != 0) fmt::print("\n");
      for (const std::string& line : tables_of(now, before)) fmt::print("{}\n", line);
    }
    if (done + 1 != count && !report_troubles(now, pids) && now.contexts.empty() && now.troubles.empty())
      return EXIT_FAILURE;
  }
  return report_troubles(now, pids) ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace tools::top
