// Prints figures in the columns of UCX's tool, as a table or as CSV, so that scripts written for it keep working.
#pragma once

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

  // Takes the figures of every thread. `note` goes at the end of the line.
  void finish(const Job& job, std::span<const Figures> threads, const std::string& note) const;

 private:
  void print_row(const Job& job, const std::string& stage, std::span<const Figures> threads,
                 const std::string& note) const;

  const Format& format_;
};

}  // namespace tools::perftest
