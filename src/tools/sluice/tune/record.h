// What `sluice tune` has measured and seen, and the file that keeps it for --simulate.
#pragma once

#include <deque>
#include <map>

#include "ucs/monitor/hints.h"

namespace tools::tune {

// One class of message sizes on one kind of lane.
struct Cell {
  // The largest of its class, at which it is measured. The last class has none, and takes twice its lower end.
  size_t size() const { return 2 * ucs::hints::over(size_class); }
  friend auto operator<=>(const Cell&, const Cell&) = default;

  std::string lane;
  size_t size_class;
};

// Nanoseconds for a message: there and back, in a stream, and both again with every byte written and read.
using Times = std::array<double, 4>;
// Of kDefault and each protocol, by name, measured one right after another.
using Round = std::map<std::string, Times, std::less<>>;
inline constexpr std::string_view kDefault = "default";
using Costs = std::map<Cell, std::vector<Round>>;

struct Step {
  double seconds;
  std::map<Cell, uint64_t> messages{};
};

struct Record {
  std::string text() const;
  // Throws UsageError.
  static Record load(const std::string& path);

  Costs costs;
  std::deque<Step> workload;
};

}  // namespace tools::tune
