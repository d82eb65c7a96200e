#include "tools/sluice/tune/simulate.h"

#include <fmt/core.h>

#include <cmath>
#include <functional>
#include <random>

#include "tools/common/error.h"
#include "tools/sluice/tune/optimizer.h"

namespace tools::tune {
namespace {

// The standard fixes this engine's numbers, but not those of its distributions.
using Random = std::mt19937_64;

// An hour, in phases of about five minutes that each favour a few sizes.
std::deque<Step> generate_workload(const Costs& costs, Random random) {
  std::deque<Step> steps;
  std::map<Cell, uint64_t> favoured;
  while (steps.size() < 360) {
    if (steps.empty() || random() % 30 == 0) {
      favoured.clear();
      for (uint64_t left = 1 + random() % 4; left != 0; --left) {
        const Cell& cell = std::next(costs.begin(), static_cast<long>(random() % costs.size()))->first;
        favoured[cell] += (uint64_t{1} << (28 + random() % 5)) / cell.size();
      }
    }
    Step& step = steps.emplace_back(Step{10});
    for (const auto& [cell, messages] : favoured) step.messages[cell] = messages / 2 + random() % messages;
  }
  return steps;
}

// Seconds for a message, in the median round. A protocol that cannot serve gives way to the default.
double cost_of(const std::vector<Round>& rounds, std::string_view name) {
  std::vector<double> times(rounds.size());
  std::ranges::transform(rounds, times.begin(), [&](const Round& round) {
    return typical(round.find(round.contains(name) ? name : kDefault)->second);
  });
  std::ranges::sort(times);
  return times[times.size() / 2] / 1e9;
}

struct Outcome {
  double seconds = 0;
  size_t measurements = 0;
};

// `choose` names the protocol for a cell, and `after` sees each step once it is over.
Outcome replay(const Record& record, const std::function<std::string(const Cell&)>& choose,
               const std::function<size_t(const Step&)>& after = {}) {
  Outcome outcome;
  for (const Step& step : record.workload) {
    for (const auto& [cell, messages] : step.messages)
      outcome.seconds += static_cast<double>(messages) * cost_of(record.costs.at(cell), choose(cell));
    if (after) outcome.measurements += after(step);
  }
  return outcome;
}

// A measurement is drawn from the recorded rounds, so it has the machine's real noise.
Outcome replay_optimizer(const Record& record, Optimizer optimizer, bool serves, Random random) {
  bool done = false;
  const auto after = [&](const Step& step) -> size_t {
    if (done) return 0;
    optimizer.observe(step);
    const std::vector<Cell> cells = optimizer.wanted(serves ? Optimizer::kCellsPerStep : SIZE_MAX);
    for (const Cell& cell : cells) {
      const std::vector<Round>& recorded = record.costs.at(cell);
      std::vector<Round> drawn(recorded.size());
      std::ranges::generate(drawn, [&] { return recorded[random() % recorded.size()]; });
      optimizer.conclude(cell, drawn);
    }
    done = !serves && !cells.empty();
    return cells.size();
  };
  const auto choose = [&](const Cell& cell) { return optimizer.choice(cell); };
  return replay(record, choose, after);
}

}  // namespace

std::string simulate(Record record, uint64_t seed) {
  if (record.costs.empty()) throw UsageError("there are no measured costs to simulate with");
  size_t unmeasured = 0, measured = 0;
  for (Step& step : record.workload) {
    unmeasured += std::erase_if(step.messages, [&](const auto& sent) { return !record.costs.contains(sent.first); });
    for (const auto& [cell, messages] : step.messages) measured += messages;
  }
  if (measured == 0) record.workload = generate_workload(record.costs, Random(seed));
  std::string report = fmt::format("A {} workload of {} steps, with seed {}.\n",
                                   measured != 0 ? "recorded" : "generated", record.workload.size(), seed);
  if (unmeasured != 0) report += "Traffic of sizes that were not measured is left out.\n";
  report += fmt::format("{:<26}{:>12}{:>10}{:>14}\n", "POLICY", "SECONDS", "SPEED-UP", "MEASUREMENTS");

  const auto always = [&](std::string_view name) {
    return replay(record, [&](const Cell&) { return std::string(name); });
  };
  const Outcome defaults = always(kDefault);
  const auto add = [&](const std::string& policy, const Outcome& outcome) {
    report += fmt::format("{:<26}{:>12.4f}{:>10.2f}{:>14}\n", policy, outcome.seconds,
                          defaults.seconds / outcome.seconds, outcome.measurements);
  };
  add("defaults", defaults);
  for (const std::string_view name : ucs::hints::kWayNames) {
    if (std::ranges::any_of(record.costs, [&](const auto& entry) { return entry.second.front().contains(name); }))
      add(fmt::format("always {}", name), always(name));
  }
  add("tuned once", replay_optimizer(record, Optimizer(), false, Random(seed)));
  add("serving, all history", replay_optimizer(record, Optimizer(INFINITY), true, Random(seed)));
  add("serving, recent past", replay_optimizer(record, Optimizer(), true, Random(seed)));
  add("best in hindsight", replay(record, [&](const Cell& cell) {
        const std::vector<Round>& rounds = record.costs.at(cell);
        return std::ranges::min_element(rounds.front(), {}, [&](const auto& way) { return cost_of(rounds, way.first); })
            ->first;
      }));
  return report;
}

}  // namespace tools::tune
