#include "ucs/monitor/hints.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <charconv>

#include "ucs/config/text.h"
#include "ucs/config/value.h"

namespace ucs::hints {
namespace {

using value::BadValue;
using Fields = std::vector<std::string_view>;

constexpr size_t kMostHints = 256;
constexpr std::time_t kClockSkew = 3600;
constexpr std::array<std::string_view, 4> kTransports{"shm", "tcp", "rc_verbs", "ud_verbs"};

std::string_view transport_of(std::string_view lane) { return lane.substr(0, lane.find('/')); }

// The C library's calendar would load the time zone, which takes longer than all the rest.
std::string time_text(std::time_t time) {
  const std::chrono::sys_seconds point{std::chrono::seconds(time)};
  const auto midnight = floor<std::chrono::days>(point);
  const std::chrono::year_month_day date(midnight);
  const std::chrono::hh_mm_ss clock(point - midnight);
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}Z", int{date.year()}, unsigned{date.month()},
                     unsigned{date.day()}, clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

std::time_t to_time(std::string_view word) {
  const std::string upper = text::to_upper(word);
  const auto part = [&](size_t at) {
    int16_t number = 0;
    std::from_chars(upper.data() + std::min(at, upper.size()), upper.data() + upper.size(), number);
    return int{number};
  };
  const std::chrono::sys_days date = std::chrono::year(part(0)) / std::clamp(part(5), 1, 12) / part(8);
  const std::time_t time = ((date.time_since_epoch().count() * 24L + part(11)) * 60 + part(14)) * 60 + part(17);
  if (time_text(time) != upper) throw BadValue(fmt::format("'{}' is not a time such as 2030-12-31T23:59:00Z", word));
  return time;
}

// How many classes lie below that size.
size_t to_boundary(std::string_view word) {
  size_t size = 0;
  try {
    size = value::parse_size(word);
  } catch (const BadValue&) {
    size = 0;
  }
  if (size == kSizeInf) return kClasses;
  if (!std::has_single_bit(size) || size < kFloor || size > over(kClasses - 1))
    throw BadValue(fmt::format("'{}' is neither a power of two from 8K to 8M, nor inf", word));
  return class_of(size + 1);
}

size_t to_position(const std::array<std::string_view, 4>& names, std::string_view word) {
  const size_t position = std::ranges::find(names, text::to_lower(word)) - names.begin();
  if (position == names.size()) throw BadValue(fmt::format("'{}' is not one of {}", word, text::join(names, ", ")));
  return position;
}

template <typename Complain>
Hint to_hint(const Fields& fields, Complain complain) {
  if (fields.size() < 4) throw BadValue("expected a lane, two sizes and protocols, such as 'shm 32K 1M pull read'");
  const std::string_view transport = kTransports.at(to_position(kTransports, transport_of(fields[0])));
  const size_t first = to_boundary(fields[1]), end = to_boundary(fields[2]);
  if (first >= end) throw BadValue("the second size must be the larger");
  Hint hint{fmt::format("{}{}", transport, fields[0].substr(transport.size())), first, end - 1, {}};
  for (const std::string_view word : std::span(fields).subspan(3)) {
    const auto way = static_cast<Way>(to_position(kWayNames, word));
    if (const std::string_view why = obstacle(way, hint.lane, hint.last_class); !why.empty()) {
      complain(fmt::format("dropping '{}': {}", word, why));
    } else if (std::ranges::count(hint.order, way) == 0) {
      hint.order.push_back(way);
    }
  }
  return hint;
}

// The first four lines.
Hints to_heading(std::span<const text::Statement> lines) {
  const auto value_of = [&](size_t place, std::string_view key) {
    const Fields fields = place < lines.size() ? text::split_words(lines[place].text) : Fields{};
    if (fields.size() == 2 && text::to_lower(fields[0]) == key) return fields[1];
    const std::string where = place < lines.size() ? fmt::format("on line {}", lines[place].line) : "before the end";
    throw BadValue(fmt::format("expected '{}' and its value {}", key, where));
  };
  if (const std::string_view version = value_of(0, "sluice-hints"); version != "1")
    throw BadValue(fmt::format("they are of version {}, and this Sluice reads version 1", version));
  Hints hints{text::to_lower(value_of(1, "machine")), to_time(value_of(2, "written")), to_time(value_of(3, "expires"))};
  const std::time_t now = std::time(nullptr);
  if (const std::string machine = this_machine(); hints.machine != machine)
    throw BadValue(fmt::format("they are for another host or kernel ({}, not {})", hints.machine, machine));
  if (hints.expires <= now) throw BadValue(fmt::format("they expired at {}", time_text(hints.expires)));
  if (hints.written > now + kClockSkew) throw BadValue("they were written in the future");
  if (lines.size() > 4 + kMostHints) throw BadValue(fmt::format("there are more than {}", kMostHints));
  return hints;
}

}  // namespace

std::string_view obstacle(Way way, std::string_view lane, size_t size_class) {
  if (way == Way::kEager && up_to(size_class) == kSizeInf) return "a receiver cannot hold eager messages of any size";
  if (way > Way::kRendezvous && transport_of(lane) != "shm") return "only shm has a choice between read and pull";
  return {};
}

Ranking Hints::rank(std::string_view transport, std::string_view device) const {
  Ranking ranking;
  for (const Hint& hint : list) {
    const std::string_view lane = hint.lane;
    if (transport_of(lane) != transport || (lane != transport && lane.substr(transport.size() + 1) != device)) continue;
    const unsigned classes =
        ((2U << hint.last_class) - (1U << hint.first_class)) & ~(ranking.eager | ranking.rendezvous);
    (hint.order.front() == Way::kEager ? ranking.eager : ranking.rendezvous) |= classes;
    const auto fetch = std::ranges::find_if(hint.order, [](Way way) { return way != Way::kEager; });
    if (fetch != hint.order.end() && *fetch != Way::kRendezvous)
      (*fetch == Way::kRead ? ranking.read : ranking.pull) |= classes;
  }
  return ranking;
}

std::string Hints::text() const {
  std::string all = fmt::format("sluice-hints 1\nmachine {}\nwritten {}\nexpires {}\n# lane     over  up to  order\n",
                                machine, time_text(written), time_text(expires));
  for (const Hint& hint : list) {
    all += fmt::format("{:<10} {:<5} {:<6}", hint.lane, value::format_size(over(hint.first_class)),
                       value::format_size(up_to(hint.last_class)));
    for (const Way way : hint.order) all += fmt::format(" {}", kWayNames.at(static_cast<size_t>(way)));
    all += '\n';
  }
  return all;
}

std::string this_machine() {
  utsname host{};
  uname(&host);
  const std::string facts =
      fmt::format("{} {} {} {}", host.nodename, host.release, host.machine, text::read_file("/etc/machine-id").content);
  return fmt::format("{:016x}", std::hash<std::string>{}(facts));
}

std::optional<Hints> parse(std::string_view text, std::string_view source, std::vector<std::string>& complaints) {
  const std::vector<text::Statement> lines = text::statements(text);
  std::optional<Hints> hints;
  try {
    hints = to_heading(lines);
  } catch (const BadValue& bad) {
    complaints.push_back(fmt::format("{}: dropping all hints: {}; 'sluice tune' writes new ones", source, bad.what()));
    return hints;
  }
  for (const text::Statement& line : std::span(lines).subspan(4)) {
    const auto complain = [&](std::string_view what) {
      complaints.push_back(fmt::format("{}:{}: {}", source, line.line, what));
    };
    try {
      Hint hint = to_hint(text::split_words(line.text), complain);
      if (!hint.order.empty()) hints->list.push_back(std::move(hint));
    } catch (const BadValue& bad) {
      complain(fmt::format("dropping this hint: {}", bad.what()));
    }
  }
  return hints;
}

std::optional<Hints> load(const std::string& path, std::vector<std::string>& complaints) {
  const text::File file = text::read_file(path);
  if (file.fault.empty()) return parse(file.content, path, complaints);
  complaints.push_back(fmt::format("{}: cannot read the hints: {}", path, file.fault));
  return std::nullopt;
}

}  // namespace ucs::hints
