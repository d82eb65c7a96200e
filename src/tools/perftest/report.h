// Prints figures in the columns of UCX's tool, as a table or as CSV, so that scripts for it keep working; or as JSON.
#pragma once

#include <atomic>
#include <span>

#include "tools/perftest/meter.h"
#include "tools/perftest/plan.h"

namespace tools::perftest {

// Prints a box that describes a test, without its bottom edge unless `closed`.
void print_description(const Params& params, bool closed);

class Report {
 public:
  // Prints the column titles.
  Report(const Format& format, const Plan& plan);

  const Format& format() const { return format_; }

  void begin(const Job& job) const;

  // Any thread may call this.
  void interim(const Job& job, unsigned thread, const Figures& figures) const;

  // Keeps one line on the terminal up to date, if stderr is one.
  void progress(const Job& job, const char* stage, const Figures& figures, uint64_t iterations) const;

  // Takes the figures of every thread.
  void finish(const Job& job, std::span<const Figures> threads, const std::string& transports) const;

 private:
  void print_row(const Job& job, const std::string& stage, std::span<const Figures> threads,
                 const std::string& transports) const;
  void print_json(const Job& job, std::span<const Figures> threads, const std::string& transports) const;
  void print_line(const std::string& line) const;

  const Format& format_;
  const Plan& plan_;
  mutable std::atomic<bool> shows_progress_ = false;
};

}  // namespace tools::perftest
