// Decides what is worth measuring, and what the measurements prove. It has no clock and does no measuring itself, so
// the same code serves real processes and simulated ones.
#pragma once

#include "tools/sluice/tune/record.h"

namespace tools::tune {

inline constexpr size_t kLeastRounds = 5;

// How many times faster than the default that protocol is, in the median round.
double gain_of(const std::vector<Round>& rounds, const std::string& name);
// One figure for all patterns of use.
double typical(const Times& times);

// Every protocol, best first, if one beats the default clear of the noise. Otherwise empty.
std::vector<std::string> clear_order(const std::vector<Round>& rounds);

class Optimizer {
 public:
  // What one step of serving may measure.
  static constexpr size_t kCellsPerStep = 2;

  // Traffic counts half as much after each `half_life` seconds.
  explicit Optimizer(double half_life = 30) : half_life_(half_life) {}

  void observe(const Step& step);
  // For traffic of unknown age, which counts only while there has been no other.
  void observe_history(const Step& step);
  // Its part of the recent bytes.
  double share(const Cell& cell) const;

  // Those that carry enough to matter and have no fresh verdict, heaviest first.
  std::vector<Cell> wanted(size_t most = SIZE_MAX) const;
  void conclude(const Cell& cell, const std::vector<Round>& rounds);

  std::string choice(const Cell& cell) const;
  std::vector<ucs::hints::Hint> hints() const;

 private:
  struct Verdict {
    std::vector<std::string> order;
    double fresh_until;
  };

  double half_life_;
  double now_ = 0;
  std::map<Cell, double> weights_;
  std::map<Cell, Verdict> verdicts_;
};

}  // namespace tools::tune
