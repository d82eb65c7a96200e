// Asks this user's running processes for their counters, and offers them hints.
#pragma once

#include <map>
#include <set>

#include "tools/common/arguments.h"
#include "ucs/monitor/wire.h"

namespace tools::top {

using Row = ucs::monitor::Row;
using Pids = std::set<pid_t>;

// One context of a process.
struct Sighting {
  pid_t pid = 0;
  ucs::monitor::Answer answer;
  std::map<std::pair<uint64_t, uint64_t>, Row> rows;  // By worker and endpoint.
};

struct Survey {
  // What an earlier survey had for a row of this context: zeros for a new row, and nothing for a new context.
  std::optional<Row> earlier(const std::string& context, const Row& row) const;

  std::map<std::string, Sighting> contexts;  // By the name of the socket.
  std::map<pid_t, std::string> troubles;     // Why a process gave no figures.
};

// Of these processes, or of all if there are none. A silent process delays it by half a second, however many there are.
Survey take_survey(const Pids& only, std::string_view hints = {});

// Prints the troubles, and tells whether every process that was named has answered.
bool report_troubles(const Survey& survey, const Pids& named);

void add_pid_option(Arguments& arguments, Pids& pids);

}  // namespace tools::top
