// Lays out the tool's output.
#include "tools/perftest/report.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "tools/common/json.h"

namespace tools::perftest {
namespace {

constexpr std::string_view kTopRule =
    "+--------------+--------------+------------------------------+---------------------+-----------------------+";
constexpr std::string_view kRule =
    "+--------------+--------------+----------+---------+---------+----------+----------+-----------+-----------+";
constexpr const char* kEraseLine = "\r\033[K";
constexpr double kMebibyte = 1 << 20;

std::string csv_fields(const Words& words) {
  std::string text;
  for (const std::string& word : words) {
    const bool quoted = word.find_first_of(",\"") != std::string::npos;
    // A spreadsheet would take it for a formula.
    std::string escaped = word.find_first_of("=+-@") == 0 ? "'" : "";
    for (const char c : word) {
      escaped.append(c == '"' ? 2 : 1, c);
    }
    text += quoted ? fmt::format("\"{}\",", escaped) : escaped + ",";
  }
  return text;
}

std::string rank_text(double rank) {
  return fmt::format(rank == std::round(rank) ? fmt::runtime("{:.1f}") : fmt::runtime("{}"), rank);
}

std::string label(const Job& job) { return fmt::format("{}", fmt::join(job.names, "/")); }

// Over threads, times are averaged and rates are added.
struct Totals {
  explicit Totals(std::span<const Figures> threads) : percentiles(threads.front().percentiles.size()) {
    const double microseconds = 1e6 / static_cast<double>(threads.size());
    for (const Figures& figures : threads) {
      for (size_t i = 0; i < percentiles.size(); ++i) percentiles[i] += figures.percentiles[i] * microseconds;
      average += figures.average * microseconds;
      overall += figures.overall * microseconds;
      average_rate += 1 / figures.average;
      overall_rate += 1 / figures.overall;
    }
  }

  std::vector<double> percentiles;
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
  line("API:", params.test->bare ? "transport layer" : "protocol layer");
  line("Test:", params.test->title);
  line("Data layout:", params.test->bare ? kLayoutNames.at(static_cast<size_t>(params.layout)) : "(automatic)");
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

Report::Report(const Format& format, const Plan& plan) : format_(format), plan_(plan) {
  if (format.style == Style::kJson) return;
  if (format.style == Style::kCsv) {
    // Further percentiles come last, so that UCX's columns keep their places.
    std::string more;
    for (const double rank : std::span(format.ranks).subspan(1))
      more += fmt::format(",{}_percentile_lat", rank_text(rank));
    fmt::print("{}iterations,{}_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr{}{}\n",
               csv_fields(plan.columns), rank_text(format.ranks.front()), more,
               format.show_transports ? ",transports" : "");
    return;
  }
  const bool one_way = std::any_of(plan.jobs.begin(), plan.jobs.end(),
                                   [](const Job& job) { return job.params.test->pattern == Pattern::kOneWay; });
  fmt::print("{}\n|              |              |{:>22}        |   bandwidth (MB/s)  |  message rate (msg/s) |\n{}\n",
             kTopRule, one_way ? "overhead (usec)" : "latency (usec)", kRule);
  fmt::print("|{:>9}     | # iterations |{:>5}%ile | average | overall |", format.final_only ? "Test" : "Stage",
             rank_text(format.ranks.front()));
  fmt::print("  average |  overall |  average  |  overall  |\n{}\n", kRule);
}

void Report::begin(const Job& job) const {
  if (format_.style == Style::kTable && !format_.final_only && !job.names.empty()) {
    const std::string title = "+" + label(job);
    fmt::print("{}{}\n", title, kRule.substr(std::min(title.size(), kRule.size())));
  }
}

void Report::interim(const Job& job, unsigned thread, const Figures& figures) const {
  if (!format_.final_only && format_.style != Style::kJson)
    print_row(job, fmt::format("[thread {}]", thread), {&figures, 1}, "");
}

void Report::progress(const Job& job, const char* stage, const Figures& figures, uint64_t iterations) const {
  if (isatty(STDERR_FILENO) == 0) return;
  const double share = static_cast<double>(figures.iterations) / static_cast<double>(iterations);
  fmt::print(stderr, "{}test {} of {}, {}: {:.0f}%, about {:.0f} s left\r", kEraseLine, &job - plan_.jobs.data() + 1,
             plan_.jobs.size(), stage, 100 * share, figures.elapsed / share - figures.elapsed);
  shows_progress_ = true;
}

void Report::finish(const Job& job, std::span<const Figures> threads, const std::string& transports) const {
  if (format_.style == Style::kJson) return print_json(job, threads, transports);
  print_row(job, format_.final_only ? label(job) : "Final:", threads, format_.show_transports ? transports : "");
}

void Report::print_line(const std::string& line) const {
  if (shows_progress_.exchange(false)) std::fputs(kEraseLine, stderr);
  fmt::print("{}\n", line);
}

void Report::print_json(const Job& job, std::span<const Figures> threads, const std::string& transports) const {
  const Params& params = job.params;
  const Totals totals(threads);
  std::vector<JsonField> fields{{"test", std::string(params.test->name)},
                                {"names", job.names},
                                {"size", uint64_t{params.size()}},
                                {"threads", uint64_t{params.threads}},
                                {"iterations", threads.front().iterations},
                                {"transports", transports},
                                {"verified", params.verify},
                                {"mean_usec", totals.overall},
                                {"bytes_per_second", totals.overall_rate * static_cast<double>(params.size())},
                                {"messages_per_second", totals.overall_rate}};
  for (size_t i = 0; i < format_.ranks.size(); ++i) {
    fields.push_back({fmt::format("p{:g}_usec", format_.ranks[i]), totals.percentiles[i]});
  }
  print_line(to_json(fields));
}

void Report::print_row(const Job& job, const std::string& stage, std::span<const Figures> threads,
                       const std::string& transports) const {
  const bool csv = format_.style == Style::kCsv;
  const Totals totals(threads);
  const double megabytes = static_cast<double>(job.params.size()) / kMebibyte;
  const auto whole = [&](uint64_t value) {
    return format_.group_digits && !csv ? fmt::format("{}", fmt::group_digits(value)) : fmt::to_string(value);
  };
  std::array cells{whole(threads.front().iterations),
                   fmt::format("{:.3f}", totals.percentiles.front()),
                   fmt::format("{:.3f}", totals.average),
                   fmt::format("{:.3f}", totals.overall),
                   fmt::format("{:.2f}", totals.average_rate * megabytes),
                   fmt::format("{:.2f}", totals.overall_rate * megabytes),
                   whole(std::llround(totals.average_rate)),
                   whole(std::llround(totals.overall_rate))};
  std::string more;
  for (size_t i = 1; i < format_.ranks.size(); ++i) {
    more += fmt::format("{}{:.3f}", csv ? "," : fmt::format("  {}%ile ", rank_text(format_.ranks[i])),
                        totals.percentiles[i]);
  }
  if (csv ? format_.show_transports : !transports.empty()) more += (csv ? "," : "  ") + transports;
  if (csv) return print_line(fmt::format("{}{}{}", csv_fields(job.names), fmt::join(cells, ","), more));
  if (threads.size() > 1) {
    // UCX shows only the overall columns for several threads, and scripts count the fields.
    cells[1] = cells[2] = cells[4] = cells[6] = "";
  }
  constexpr size_t kFirstWidth = 27;
  print_line(fmt::format("{} {:>{}} {:>10} {:>9} {:>9} {:>11} {:>10} {:>11} {:>11}{}", stage, cells[0],
                         kFirstWidth - std::min(stage.size(), kFirstWidth - 1), cells[1], cells[2], cells[3], cells[4],
                         cells[5], cells[6], cells[7], more));
}

}  // namespace tools::perftest
