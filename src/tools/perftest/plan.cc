// Reads batch files and forms their combinations.
#include "tools/perftest/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tools/common/error.h"

namespace tools::perftest {
namespace {

// One choice along one dimension of the plan: a line of a batch file, or a size.
struct Step {
  std::string name;
  Words words;
};

Words words_before_comment(const std::string& line) {
  std::istringstream stream(line.substr(0, line.find('#')));
  return {std::istream_iterator<std::string>(stream), {}};
}

Step to_step(const Words& words) {
  if (words.front().starts_with('-')) {
    throw UsageError("a line must start with a name for the test, before its options");
  }
  Step step{words.front(), {words.begin() + 1, words.end()}};
  check_test_options(step.words);
  return step;
}

std::vector<Step> read_batch(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::ifstream file(path);
  if (!file) {
    throw UsageError(fmt::format("cannot open batch file {}: {}", path, std::generic_category().message(errno)));
  }
  std::vector<Step> steps;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    try {
      if (line.find('\0') != std::string::npos || line.find('\r') < line.find_last_not_of("\r \t") + 1) {
        throw UsageError("save the file as ASCII or UTF-8 text, with LF or CRLF line ends");
      }
      if (line.starts_with(kByteOrderMark)) {
        line.erase(0, kByteOrderMark.size());
      }
      if (const Words words = words_before_comment(line); !words.empty()) {
        steps.push_back(to_step(words));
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
