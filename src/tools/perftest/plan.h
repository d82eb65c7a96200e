// Turns the command line, batch files and a sweep into the list of tests to run.
#pragma once

#include <vector>

#include "tools/perftest/options.h"

namespace tools::perftest {

struct Job {
  Words names;  // One for each column of the plan.
  Words words;  // What the server is sent.
  Params params;
};

struct Plan {
  Words columns;  // The name of each batch file, then "size" for a sweep.
  std::vector<Job> jobs;
};

// Every combination of one line from each batch file and one size. All are checked before any is run.
// Throws UsageError.
Plan make_plan(const Options& options);

}  // namespace tools::perftest
