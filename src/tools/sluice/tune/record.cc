#include "tools/sluice/tune/record.h"

#include <fmt/format.h>

#include "tools/common/arguments.h"
#include "ucs/config/text.h"
#include "ucs/config/value.h"

namespace tools::tune {
namespace {

using Fields = std::vector<std::string_view>;

Cell to_cell(const Fields& fields) {
  const size_t size = to_size(fields[2]);
  if (size <= ucs::hints::kFloor) throw UsageError("hints are only for sizes over 8K");
  return {std::string(fields[1]), ucs::hints::class_of(size)};
}

Round to_round(std::span<const std::string_view> fields) {
  std::vector<std::string_view> names(ucs::hints::kWayNames.begin(), ucs::hints::kWayNames.end());
  names.push_back(kDefault);
  Round round;
  for (; !fields.empty(); fields = fields.subspan(5)) {
    Times& times = round[std::string(names[to_choice(fields[0], names)])];
    for (size_t i = 0; i < times.size(); ++i) times.at(i) = to_real(fields[1 + i], 1, 1e12);
  }
  return round;
}

void add_line(const Fields& fields, Record& record) {
  const size_t kind = to_choice(fields[0], {"cost", "step", "sent"});
  if (kind == 0 && fields.size() % 5 == 3) {
    std::vector<Round>& rounds = record.costs[to_cell(fields)];
    const Round& round = rounds.emplace_back(to_round(std::span(fields).subspan(3)));
    const auto name = &Round::value_type::first;
    if (!round.contains(kDefault) || !std::ranges::equal(round, rounds.front(), {}, name, name))
      throw UsageError("each cost line of a size must have 'default', and the same protocols");
  } else if (kind == 1 && fields.size() == 2) {
    record.workload.push_back({to_real(fields[1], 0, 1e9)});
  } else if (kind == 2 && fields.size() == 4 && !record.workload.empty()) {
    record.workload.back().messages[to_cell(fields)] += to_number(fields[3], 0, kMaxSize);
  } else {
    throw UsageError(
        "expected 'cost LANE SIZE' and four times after each protocol, 'step SECONDS', or after a step "
        "'sent LANE SIZE COUNT'");
  }
}

}  // namespace

std::string Record::text() const {
  const auto name_of = [](const Cell& cell) { return cell.lane + ' ' + ucs::value::format_size(cell.size()); };
  std::string all = "sluice-record 1\n";
  for (const auto& [cell, rounds] : costs) {
    for (const Round& round : rounds) {
      all += "cost " + name_of(cell);
      for (const auto& [name, times] : round) all += fmt::format(" {} {:.0f}", name, fmt::join(times, " "));
      all += '\n';
    }
  }
  for (const Step& step : workload) {
    all += fmt::format("step {:.3f}\n", step.seconds);
    for (const auto& [cell, count] : step.messages) all += fmt::format("sent {} {}\n", name_of(cell), count);
  }
  return all;
}

Record Record::load(const std::string& path) {
  const ucs::text::File file = ucs::text::read_file(path);
  if (!file.fault.empty()) throw UsageError(fmt::format("cannot read {}: {}", path, file.fault));
  const auto lines = ucs::text::statements(file.content);
  if (lines.empty() || ucs::text::split_words(ucs::text::to_lower(lines[0].text)) != Fields{"sluice-record", "1"})
    throw UsageError(fmt::format("{} does not begin with 'sluice-record 1'; --record writes such a file", path));
  Record record;
  for (const auto& [number, line] : std::span(lines).subspan(1)) {
    try {
      add_line(ucs::text::split_words(line), record);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}:{}: {}", path, number, error.what()));
    }
  }
  return record;
}

}  // namespace tools::tune
