// Reads batch files and forms their combinations.
#include "tools/perftest/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "tools/common/error.h"
#include "ucs/config/text.h"

namespace tools::perftest {
namespace {

// One choice along one dimension of the plan: a line of a batch file, or a size.
struct Step {
  std::string name;
  Words words;
};

constexpr size_t kMaxJobs = 100'000;

// A command that was copied from a web page may have no-break spaces.
Words words_of(std::string line) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (size_t at = 0; (at = line.find(kNoBreakSpace, at)) != std::string::npos;)
    line.replace(at, kNoBreakSpace.size(), "  ");
  const std::vector<std::string_view> words = ucs::text::split_words(line);
  return {words.begin(), words.end()};
}

std::vector<Step> read_batch(const std::string& path) {
  const ucs::text::File file = ucs::text::read_file(path);
  if (!file.fault.empty()) throw UsageError(fmt::format("cannot read batch file {}: {}", path, file.fault));
  std::vector<Step> steps;
  for (const auto& [number, line] : ucs::text::statements(file.content)) {
    const Words words = words_of(std::string(line));
    if (words.empty()) continue;
    try {
      if (words.front().starts_with('-'))
        throw UsageError("a line must start with a name for the test, before its options");
      Step step{words.front(), {words.begin() + 1, words.end()}};
      // The files that come with UCX mix such lines with the others.
      if (const std::string lack = check_test_options(step.words); !lack.empty()) {
        print_error(fmt::format("skipping {}:{}: {}", path, number, lack));
      } else {
        steps.push_back(std::move(step));
      }
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}:{}: {}", path, number, error.what()));
    }
  }
  if (steps.empty()) {
    throw UsageError(fmt::format("batch file {} names no test", path));
  }
  return steps;
}

std::vector<Job> combine(const std::vector<Job>& jobs, const std::vector<Step>& steps) {
  if (jobs.size() * steps.size() > kMaxJobs) throw UsageError(fmt::format("a run is limited to {} tests", kMaxJobs));
  std::vector<Job> combined;
  for (const Job& job : jobs) {
    for (const Step& step : steps) {
      Job& next = combined.emplace_back(job);
      next.names.push_back(step.name);
      next.words.insert(next.words.end(), step.words.begin(), step.words.end());
    }
  }
  return combined;
}

// A default for -n that keeps every size of a sweep short. It goes first, so that the user's own -n wins.
void scale_iterations(Job& job, size_t size) {
  constexpr size_t kBytes = size_t{1} << 30;
  const size_t iterations = std::clamp<size_t>(kBytes / std::max<size_t>(size, 1), 20, 200'000);
  job.words.insert(job.words.begin(), {"-n", std::to_string(iterations)});
}

}  // namespace

Plan make_plan(const Options& options) {
  Plan plan{{}, {Job{{}, options.test_words, {}}}};
  for (const std::string& path : options.batch_files) {
    plan.columns.push_back(std::filesystem::path(path).filename());
    plan.jobs = combine(plan.jobs, read_batch(path));
  }
  if (!options.sweep.empty()) {
    std::vector<Step> steps;
    steps.reserve(options.sweep.size());
    for (const size_t size : options.sweep) {
      steps.push_back({std::to_string(size), {"-s", std::to_string(size)}});
    }
    plan.columns.emplace_back("size");
    plan.jobs = combine(plan.jobs, steps);
    for (size_t i = 0; i < plan.jobs.size(); ++i) {
      scale_iterations(plan.jobs[i], options.sweep[i % options.sweep.size()]);
    }
  }
  for (Job& job : plan.jobs) {
    try {
      job.params = parse_test(job.words);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}{}{}", fmt::join(job.names, "/"), job.names.empty() ? "" : ": ", error.what()));
    }
  }
  return plan;
}

}  // namespace tools::perftest
