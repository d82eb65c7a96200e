// sluice tune: finds where another protocol beats the default on this machine, and says so in hints.
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "tools/sluice/commands.h"
#include "tools/sluice/top/survey.h"
#include "tools/sluice/tune/measure.h"
#include "tools/sluice/tune/optimizer.h"
#include "tools/sluice/tune/simulate.h"
#include "ucs/config/value.h"
#include "ucs/log/sink.h"
#include "ucs/sys/host.h"
#include "ucs/util/error.h"

namespace tools::tune {
namespace {

namespace hints = ucs::hints;
using namespace top;
using Seconds = std::chrono::duration<double>;

constexpr size_t kMostRecordedSteps = 4096;
// Served hints outlast their optimizer by this much, beyond one interval.
constexpr double kServedGraceSeconds = 60;

struct Options {
  bool serve = false, simulate = false, all = false, generate = false;
  std::string output = "sluice.hints", record, check, apply, replay;
  Pids pids;
  Words lanes;
  size_t first_class = 0, last_class = hints::kClasses - 1;
  Cores cores = usual_cores();
  size_t rounds = 7;
  double days = 30, watch = 5, interval = 10;
  uint64_t seed = ucs::random_word() % 1'000'000'000;
};

// A reader sees the old file or the new one, never a part.
void save(const std::string& path, const std::string& text) {
  std::error_code none;
  const bool special = std::filesystem::exists(path, none) && !std::filesystem::is_regular_file(path, none);
  const std::string target = special ? path : std::filesystem::weakly_canonical(path).string();
  const std::string draft = special ? path : fmt::format("{}.{:x}", target, ucs::random_word());
  if (std::ofstream(draft) << text << std::flush && (special || rename(draft.c_str(), target.c_str()) == 0)) return;
  const std::string why = ucs::errno_text(errno);
  if (!special) unlink(draft.c_str());
  fail(fmt::format("cannot write {}: {}", path, why));
}

std::string writable(const std::string& pattern) {
  const std::filesystem::path path = ucs::log::expand_path(pattern);
  std::error_code none;
  if (!path.has_filename() || is_directory(path, none)) throw UsageError(fmt::format("'{}' is not a file", pattern));
  if (access((exists(path, none) ? path : absolute(path).parent_path()).c_str(), W_OK) != 0)
    throw UsageError(fmt::format("cannot write {}: {}", path.string(), ucs::errno_text(errno)));
  return path;
}

class Tuner {
 public:
  explicit Tuner(const Options& options) : options_(options) {}

  int once() {
    if (!options_.all) {
      if (!look()) return EXIT_FAILURE;
      for (double left = options_.watch; left > 0 && !survey_.contexts.empty(); left -= 1) watch(std::min(left, 1.0));
    }
    std::vector<Cell> cells = optimizer_.wanted();
    if (cells.empty()) {
      if (!options_.all) fmt::print("No running process has sent messages to tune for, so all sizes are measured.\n");
      cells = every_cell();
    }
    if (!measure_and_report(cells))
      fail("other work kept taking the cores; try again when idle, or choose with --cpus");
    if (!options_.record.empty()) save(options_.record, record_.text());
    if (options_.simulate) return EXIT_SUCCESS;
    const hints::Hints found = hints_for(options_.days * 86400);
    save(options_.output, found.text());
    fmt::print("Hints written: {}. Use them with UCX_HINTS={}\n", found.list.size(),
               shell_word(std::filesystem::absolute(options_.output)));
    return EXIT_SUCCESS;
  }

  // Until it is interrupted, or the processes that were named have ended.
  int serve() {
    if (!look()) return EXIT_FAILURE;
    fmt::print("Serving hints every {:g} s; Ctrl-C ends it.\n", options_.interval);
    while (options_.pids.empty() || !survey_.contexts.empty() || !survey_.troubles.empty()) {
      watch(options_.interval);
      measure_and_report(optimizer_.wanted(Optimizer::kCellsPerStep));
      take_survey(options_.pids, hints_for(options_.interval + kServedGraceSeconds).text());
      if (!options_.record.empty()) save(options_.record, record_.text());
    }
    return EXIT_SUCCESS;
  }

 private:
  bool look() {
    watch(0);
    return report_troubles(survey_, options_.pids);
  }

  void watch(double seconds) {
    std::this_thread::sleep_for(Seconds(seconds));
    const Survey before = std::exchange(survey_, take_survey(options_.pids));
    const auto now = std::chrono::steady_clock::now();
    Step step{Seconds(now - std::exchange(surveyed_at_, now)).count()}, history{0};
    for (const auto& [name, sighting] : survey_.contexts) {
      for (const auto& [key, row] : sighting.rows) {
        const std::optional<Row> earlier = before.earlier(name, row);
        count_traffic(row, earlier.value_or(Row{}), earlier ? step : history);
      }
    }
    optimizer_.observe_history(history);
    optimizer_.observe(step);
    record_.workload.push_back(std::move(step));
    if (record_.workload.size() > kMostRecordedSteps) record_.workload.pop_front();
  }

  void count_traffic(const Row& row, const Row& earlier, Step& step) {
    const std::string seen = row.lane.get(), lane = measurable_lane(seen);
    for (size_t size_class = options_.first_class; size_class <= options_.last_class; ++size_class) {
      const uint32_t messages = row.sent_by_class.at(size_class) - earlier.sent_by_class.at(size_class);
      if (messages == 0 || (!options_.lanes.empty() && std::ranges::count(options_.lanes, lane) == 0)) continue;
      if (!lane.empty()) {
        step.messages[{lane, size_class}] += messages;
      } else if (seen.starts_with("tcp/") && passed_over_.insert(seen).second) {
        fmt::print("TCP between hosts keeps its defaults on {}, since one host cannot measure a link.\n", seen);
      }
    }
  }

  std::vector<Cell> every_cell() const {
    std::vector<Cell> cells;
    for (const std::string& lane : options_.lanes.empty() ? Words{"shm", "tcp/lo"} : options_.lanes) {
      for (size_t each = options_.first_class; each <= options_.last_class; ++each) cells.push_back({lane, each});
    }
    return cells;
  }

  // False if no cell had enough undisturbed rounds.
  bool measure_and_report(const std::vector<Cell>& cells) {
    bool any = false;
    for (const auto& [cell, rounds] : measure(cells, options_.rounds, options_.cores)) {
      optimizer_.conclude(cell, rounds);
      std::string line = fmt::format("{:<8} {:>4}", cell.lane, ucs::value::format_size(cell.size()));
      if (optimizer_.share(cell) > 0) line += fmt::format(" {:3.0f}% of bytes", 100 * optimizer_.share(cell));
      if (rounds.size() < kLeastRounds) {
        fmt::print("{}  the cores were busy: keeps the default\n", line);
        continue;
      }
      any = true;
      record_.costs[cell] = rounds;
      for (const auto& [name, times] : rounds.front()) {
        if (name != kDefault) line += fmt::format("  {} {:.2f}x", name, gain_of(rounds, name));
      }
      const std::string choice = optimizer_.choice(cell);
      fmt::print("{}  -> {}\n", line, choice);
    }
    return any;
  }

  hints::Hints hints_for(double seconds) const {
    const std::time_t now = std::time(nullptr);
    return {hints::this_machine(), now, now + std::lround(seconds), optimizer_.hints()};
  }

  const Options& options_;
  Optimizer optimizer_;
  Record record_;
  Survey survey_;
  std::chrono::steady_clock::time_point surveyed_at_ = std::chrono::steady_clock::now();
  std::set<std::string> passed_over_;
};

// The text that a process would make of the file. Whatever it would drop is an error here.
std::string checked_hints(const std::string& path) {
  Words complaints;
  const std::optional<hints::Hints> read = hints::load(ucs::log::expand_path(path), complaints);
  for (size_t i = 0; i + 1 < complaints.size(); ++i) print_error(complaints[i]);
  if (!read || !complaints.empty()) throw UsageError(complaints.back());
  return read->text();
}

int apply_hints(const Options& options) {
  const Survey survey = take_survey(options.pids, checked_hints(options.apply));
  bool fine = report_troubles(survey, options.pids) && survey.troubles.empty();
  for (const auto& [name, sighting] : survey.contexts) {
    const bool took = sighting.answer.took_hints != 0;
    fmt::print("Process {} {}.\n", sighting.pid, took ? "took them" : "refused them, as it does if UCX_HINTS is set");
    fine = fine && took;
  }
  if (fine && survey.contexts.empty()) fail("no process of this user has a Sluice worker");
  return fine ? EXIT_SUCCESS : EXIT_FAILURE;
}

int run_simulation(Options& options) {
  if (options.replay.empty()) {
    if (options.record.empty()) options.record = writable("sluice.record");
    if (const int status = Tuner(options).once(); status != EXIT_SUCCESS) return status;
    options.replay = options.record;
  }
  Record record = Record::load(options.replay);
  if (options.generate) record.workload.clear();
  fmt::print("{}To repeat this: sluice tune --simulate --replay {}{} --seed {}\n", simulate(record, options.seed),
             shell_word(options.replay), options.generate ? " --generate" : "", options.seed);
  return EXIT_SUCCESS;
}

void declare_measuring(Arguments& arguments, Options& options) {
  using Text = const std::string&;
  arguments.group("What to measure");
  add_pid_option(arguments, options.pids);
  arguments.value("--watch", "SECONDS", "How long to watch running processes first (5)",
                  [&](Text text) { options.watch = to_real(text, 0, 86400); });
  arguments.flag("--all", options.all, "Every size, whatever is running");
  arguments.each("--lane", "LANE", "Only this: shm, tcp/lo, rc_verbs/PORT or ud_verbs/PORT", [&](Text text) {
    if (options.lanes.emplace_back(measurable_lane(text)).empty())
      throw UsageError(fmt::format("'{}' is not shm, tcp/lo, rc_verbs/PORT or ud_verbs/PORT", text));
  });
  arguments.value("--sizes", "LEAST[:MOST]", "Only these message sizes, which are over 8K", [&](Text text) {
    const Words ends = split(text, ':');
    const size_t least = to_size(ends.front()), most = to_size(ends.back());
    if (ends.size() > 2 || least <= hints::kFloor || most < least)
      throw UsageError(fmt::format("'{}' is not a size over 8K, or a rising range such as 16K:1M", text));
    options.first_class = hints::class_of(least);
    options.last_class = hints::class_of(most);
  });
  arguments.value("--cpus", "A[,B]", "The cores of the two processes (the first two)", [&](Text text) {
    const Words cores = split(text, ',');
    if (cores.size() > 2) throw UsageError("name one core or two");
    for (const size_t side : {0, 1})
      options.cores.at(side) = static_cast<int>(to_number(cores[side % cores.size()], 0, CPU_SETSIZE - 1));
  });
  arguments.value("--rounds", "N", "How often to time each protocol (7)",
                  [&](Text text) { options.rounds = to_number(text, kLeastRounds, 99); });
  arguments.value("--record", "FILE", "Keep the times and the traffic, for --replay",
                  [&](Text text) { options.record = writable(text); });
}

void declare_modes(Arguments& arguments, Options& options) {
  using Text = const std::string&;
  arguments.value("-o,--output", "FILE", "Where to write the hints (sluice.hints)",
                  [&](Text text) { options.output = text; });
  arguments.value("--days", "N", "How long they hold (30)",
                  [&](Text text) { options.days = to_real(text, 0.001, 3660); });
  arguments.group("Instead of writing a file");
  arguments.flag("--serve", options.serve, "Keep advising running processes");
  arguments.value("--interval", "SECONDS", "  how often (10)",
                  [&](Text text) { options.interval = to_real(text, 0.01, 3600); });
  arguments.flag("--simulate", options.simulate, "Compare policies on a workload");
  arguments.value("--replay", "FILE", "  from this record, without measuring",
                  [&](Text text) { options.replay = text; });
  arguments.flag("--generate", options.generate, "  on a generated workload, even if one was recorded");
  arguments.value("--seed", "N", "  with this seed", [&](Text text) { options.seed = to_number(text, 0, UINT64_MAX); });
  arguments.value("--check", "FILE", "Print a file's hints, or what is wrong with them",
                  [&](Text text) { options.check = text; });
  arguments.value("--apply", "FILE", "Give a file's hints to running processes",
                  [&](Text text) { options.apply = text; });
}

void refuse_mixtures(const Arguments& arguments) {
  const auto exclude = [&](const char* one, std::initializer_list<const char*> others) {
    for (const char* other : others) {
      if (arguments.given(one) && arguments.given(other))
        throw UsageError(fmt::format("{} does not go with {}", one, other));
    }
  };
  for (const char* mode : {"--serve", "--simulate", "--check", "--apply"}) exclude(mode, {"--output", "--days"});
  for (const char* mode : {"--replay", "--check", "--apply"})
    exclude(mode, {"--serve", "--watch", "--all", "--lane", "--sizes", "--cpus", "--rounds", "--record"});
  exclude("--serve", {"--simulate", "--watch", "--all"});
  exclude("--simulate", {"--check", "--apply"});
  exclude("--check", {"--apply"});
  exclude("--pid", {"--all", "--check", "--replay"});
  exclude("--all", {"--watch"});
  for (const auto& [option, mode] : {std::pair{"--interval", "--serve"},
                                     {"--replay", "--simulate"},
                                     {"--generate", "--simulate"},
                                     {"--seed", "--simulate"}}) {
    if (arguments.given(option) && !arguments.given(mode)) throw UsageError(fmt::format("{} needs {}", option, mode));
  }
}

}  // namespace

int command(const Words& words) {
  Options options;
  Arguments arguments("sluice tune",
                      "Measures the protocols on this machine, and writes hints where one beats the default.",
                      "A program uses a file of hints with UCX_HINTS=FILE. See sluice-tune(1).");
  declare_modes(arguments, options);
  declare_measuring(arguments, options);
  if (!arguments.parse(words)) return EXIT_SUCCESS;
  refuse_mixtures(arguments);
  if (arguments.given("--check")) {
    fmt::print("{}", checked_hints(options.check));
    return EXIT_SUCCESS;
  }
  if (arguments.given("--apply")) return apply_hints(options);
  if (options.simulate) return run_simulation(options);
  if (options.serve) return Tuner(options).serve();
  options.output = writable(options.output);
  return Tuner(options).once();
}

}  // namespace tools::tune
