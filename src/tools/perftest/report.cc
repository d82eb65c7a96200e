// Lays out the tool's output.
#include "tools/perftest/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace tools::perftest {
namespace {

constexpr std::string_view kTopRule =
    "+--------------+--------------+------------------------------+---------------------+-----------------------+";
constexpr std::string_view kRule =
    "+--------------+--------------+----------+---------+---------+----------+----------+-----------+-----------+";
constexpr double kMebibyte = 1 << 20;

std::string csv_fields(const Words& words) {
  std::string text;
  for (const std::string& word : words) {
    const bool quoted = word.find_first_of(",\"") != std::string::npos;
    std::string escaped;
    for (const char c : word) {
      escaped.append(c == '"' ? 2 : 1, c);
    }
    text += quoted ? fmt::format("\"{}\",", escaped) : escaped + ",";
  }
  return text;
}

std::string label(const Job& job) { return fmt::format("{}", fmt::join(job.names, "/")); }

// Over threads, times are averaged and rates are added.
struct Totals {
  explicit Totals(std::span<const Figures> threads) {
    const double microseconds = 1e6 / static_cast<double>(threads.size());
    for (const Figures& figures : threads) {
      percentile += figures.percentile * microseconds;
      average += figures.average * microseconds;
      overall += figures.overall * microseconds;
      average_rate += 1 / figures.average;
      overall_rate += 1 / figures.overall;
    }
  }

  double percentile = 0;
  double average = 0;
  double overall = 0;
  double average_rate = 0;
  double overall_rate = 0;
};

}  // namespace

void print_description(const Params& params, bool closed) {
  const std::string edge = fmt::format("+{:-<{}}+\n", "", kRule.size() - 2);
  const auto line = [](std::string_view name, const auto& value) {
    fmt::print("| {:<{}}|\n", fmt::format("{:<13} {}", name, value), kRule.size() - 3);
  };
  fmt::print("{}", edge);
  line("API:", "protocol layer");
  line("Test:", params.test->title);
  line("Data layout:", "(automatic)");
  line("Send memory:", "host");
  line("Recv memory:", "host");
  line("Message size:", params.size());
  line("Window size:", params.window);
  if (params.test->operation == Operation::kAm) {
    line("AM header size:", params.am_header_size);
  }
  if (closed) {
    fmt::print("{}", edge);
  }
}

Report::Report(const Format& format, const Plan& plan) : format_(format) {
  if (format.csv) {
    fmt::print("{}iterations,{:.1f}_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr{}\n",
               csv_fields(plan.columns), format.percentile, format.show_transports ? ",transports" : "");
    return;
  }
  const bool one_way = std::any_of(plan.jobs.begin(), plan.jobs.end(),
                                   [](const Job& job) { return job.params.test->pattern == Pattern::kOneWay; });
  fmt::print("{}\n|              |              |{:>22}        |   bandwidth (MB/s)  |  message rate (msg/s) |\n{}\n",
             kTopRule, one_way ? "overhead (usec)" : "latency (usec)", kRule);
  fmt::print("|{:>9}     | # iterations |{:>5.1f}%ile | average | overall |", format.final_only ? "Test" : "Stage",
             format.percentile);
  fmt::print("  average |  overall |  average  |  overall  |\n{}\n", kRule);
}

void Report::begin(const Job& job) const {
  if (!format_.csv && !format_.final_only && !job.names.empty()) {
    const std::string title = "+" + label(job);
    fmt::print("{}{}\n", title, kRule.substr(std::min(title.size(), kRule.size())));
  }
}

void Report::interim(const Job& job, unsigned thread, const Figures& figures) const {
  print_row(job, fmt::format("[thread {}]", thread), {&figures, 1}, "");
}

void Report::finish(const Job& job, std::span<const Figures> threads, const std::string& note) const {
  print_row(job, format_.final_only ? label(job) : "Final:", threads, note);
}

void Report::print_row(const Job& job, const std::string& stage, std::span<const Figures> threads,
                       const std::string& note) const {
  const Totals totals(threads);
  const double megabytes = static_cast<double>(job.params.size()) / kMebibyte;
  const auto whole = [this](uint64_t value) {
    return format_.group_digits && !format_.csv ? fmt::format("{}", fmt::group_digits(value)) : fmt::to_string(value);
  };
  std::array cells{whole(threads.front().iterations),
                   fmt::format("{:.3f}", totals.percentile),
                   fmt::format("{:.3f}", totals.average),
                   fmt::format("{:.3f}", totals.overall),
                   fmt::format("{:.2f}", totals.average_rate * megabytes),
                   fmt::format("{:.2f}", totals.overall_rate * megabytes),
                   whole(std::llround(totals.average_rate)),
                   whole(std::llround(totals.overall_rate))};
  if (format_.csv) {
    fmt::print("{}{}{}\n", csv_fields(job.names), fmt::join(cells, ","), format_.show_transports ? "," + note : "");
    return;
  }
  if (threads.size() > 1) {
    // UCX shows only the overall columns for several threads, and scripts count the fields.
    cells[1] = cells[2] = cells[4] = cells[6] = "";
  }
  constexpr size_t kFirstWidth = 27;
  fmt::print("{} {:>{}} {:>10} {:>9} {:>9} {:>11} {:>10} {:>11} {:>11}{}\n", stage, cells[0],
             kFirstWidth - std::min(stage.size(), kFirstWidth - 1), cells[1], cells[2], cells[3], cells[4], cells[5],
             cells[6], cells[7], note.empty() ? "" : "  " + note);
}

}  // namespace tools::perftest
