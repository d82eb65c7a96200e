#include "tools/sluice/tune/optimizer.h"

#include <cmath>
#include <numeric>

namespace tools::tune {
namespace {

constexpr double kLeastGain = 1.10;
constexpr double kLeastGainOfAPattern = 0.95;
constexpr double kLeastShare = 0.01;
constexpr double kFreshSeconds = 600;
constexpr double kRetrySeconds = 60;

// In rising order. Only times of one round are compared, since the machine's own speed drifts.
template <typename Pick>
std::vector<double> gains(const std::vector<Round>& rounds, const std::string& name, Pick pick) {
  std::vector<double> ratios(rounds.size());
  std::ranges::transform(rounds, ratios.begin(),
                         [&](const Round& round) { return pick(round.find(kDefault)->second) / pick(round.at(name)); });
  std::ranges::sort(ratios);
  return ratios;
}

bool wins_clearly(const std::vector<Round>& rounds, const std::string& name) {
  for (size_t pattern = 0; pattern < Times().size(); ++pattern) {
    const auto of_pattern = [&](const Times& times) { return times.at(pattern); };
    if (gains(rounds, name, of_pattern)[rounds.size() / 2] < kLeastGainOfAPattern) return false;
  }
  const size_t outliers = rounds.size() / kLeastRounds;
  return gains(rounds, name, typical)[outliers] >= kLeastGain;
}

double bytes_of(const Cell& cell, uint64_t messages) {
  return static_cast<double>(cell.size()) * static_cast<double>(messages);
}

}  // namespace

double typical(const Times& times) {
  return std::pow(std::accumulate(times.begin(), times.end(), 1.0, std::multiplies()), 1.0 / Times().size());
}

double gain_of(const std::vector<Round>& rounds, const std::string& name) {
  return gains(rounds, name, typical)[rounds.size() / 2];
}

std::vector<std::string> clear_order(const std::vector<Round>& rounds) {
  if (rounds.size() < kLeastRounds) return {};
  std::vector<std::string> order;
  for (const auto& [name, times] : rounds.front()) {
    if (name != kDefault) order.push_back(name);
  }
  const auto merit = [&](const std::string& name) {
    return std::pair(wins_clearly(rounds, name), gain_of(rounds, name));
  };
  std::ranges::sort(order, std::greater(), merit);
  if (!order.empty() && !wins_clearly(rounds, order.front())) order.clear();
  return order;
}

void Optimizer::observe(const Step& step) {
  now_ += step.seconds;
  // Only shares matter, so a pause changes nothing, and weights never fade to zero.
  const double kept = step.messages.empty() ? 1 : std::exp2(-step.seconds / half_life_);
  for (auto& [cell, weight] : weights_) weight *= kept;
  for (const auto& [cell, messages] : step.messages) weights_[cell] += bytes_of(cell, messages);
  std::erase_if(verdicts_, [&](const auto& entry) { return entry.second.fresh_until + kFreshSeconds < now_; });
}

void Optimizer::observe_history(const Step& step) {
  double all = 0;
  for (const auto& [cell, messages] : step.messages) all += bytes_of(cell, messages);
  for (const auto& [cell, messages] : step.messages) weights_[cell] += bytes_of(cell, messages) / all;
}

double Optimizer::share(const Cell& cell) const {
  double all = 0;
  for (const auto& [each, weight] : weights_) all += weight;
  return all > 0 && weights_.contains(cell) ? weights_.at(cell) / all : 0;
}

std::vector<Cell> Optimizer::wanted(size_t most) const {
  std::vector<Cell> cells;
  for (const auto& [cell, weight] : weights_) {
    const bool fresh = verdicts_.contains(cell) && verdicts_.at(cell).fresh_until > now_;
    if (!fresh && share(cell) >= kLeastShare) cells.push_back(cell);
  }
  std::ranges::stable_sort(cells, std::greater(), [&](const Cell& cell) { return weights_.at(cell); });
  cells.resize(std::min(cells.size(), most));
  return cells;
}

void Optimizer::conclude(const Cell& cell, const std::vector<Round>& rounds) {
  verdicts_[cell] = {clear_order(rounds), now_ + (rounds.size() < kLeastRounds ? kRetrySeconds : kFreshSeconds)};
}

std::string Optimizer::choice(const Cell& cell) const {
  const auto found = verdicts_.find(cell);
  return found == verdicts_.end() || found->second.order.empty() ? std::string(kDefault) : found->second.order.front();
}

std::vector<ucs::hints::Hint> Optimizer::hints() const {
  using ucs::hints::kWayNames;
  std::vector<ucs::hints::Hint> list;
  for (const auto& [cell, verdict] : verdicts_) {
    ucs::hints::Hint hint{cell.lane, cell.size_class, cell.size_class, {}};
    for (const std::string& name : verdict.order)
      hint.order.push_back(static_cast<ucs::hints::Way>(std::ranges::find(kWayNames, name) - kWayNames.begin()));
    const ucs::hints::Hint* last = list.empty() ? nullptr : &list.back();
    if (last != nullptr && last->lane == hint.lane && last->last_class + 1 == cell.size_class &&
        last->order == hint.order) {
      ++list.back().last_class;
    } else if (!hint.order.empty()) {
      list.push_back(std::move(hint));
    }
  }
  return list;
}

}  // namespace tools::tune
