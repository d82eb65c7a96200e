// Parsers and formatters for each kind of value.
#include "ucs/config/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "ucs/config/text.h"
#include "ucs/log/sink.h"

namespace ucs::value {
namespace {

struct Unit {
  std::string_view suffix;
  uint64_t scale;
};

// Largest first. Of two suffixes for one scale, the first is printed.
constexpr auto kSizeUnits =
    std::to_array<Unit>({{"t", 1ULL << 40}, {"g", 1ULL << 30}, {"m", 1ULL << 20}, {"k", 1ULL << 10}, {"", 1}});
constexpr auto kTimeUnits = std::to_array<Unit>(
    {{"m", 60'000'000'000}, {"s", 1'000'000'000}, {"", 1'000'000'000}, {"ms", 1'000'000}, {"us", 1'000}, {"ns", 1}});

// Sites name hardware that a given machine lacks, so every name that UCX knows is valid.
constexpr auto kTransportNames = std::to_array<std::string_view>({
    // clang-format off
    "self", "shm", "sm", "mm", "posix", "sysv", "cma", "knem", "xpmem", "tcp", "ib", "rc", "rc_v", "rc_verbs", "rc_x",
    "rc_mlx5", "rc_gda", "ud", "ud_v", "ud_verbs", "ud_x", "ud_mlx5", "dc", "dc_x", "dc_mlx5", "gga", "gga_mlx5", "srd",
    "cm", "rdmacm", "sockcm", "ugni", "ugni_rdma", "ugni_smsg", "ugni_udt", "cuda", "cuda_copy", "cuda_ipc", "gdr_copy",
    "rocm", "rocm_copy", "rocm_ipc", "rocm_gdr", "ze", "ze_copy", "ze_ipc", "gaudi", "gaudi_gdr",
    // clang-format on
});

/// Removes a number from the front of the text. Gives nothing if there is none or if it does not fit.
template <typename Number>
std::optional<Number> take_number(std::string_view& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{}) return std::nullopt;
  text = text::trim(text.substr(static_cast<size_t>(end - text.data())));
  return number;
}

std::optional<uint64_t> find_scale(std::span<const Unit> units, std::string_view suffix) {
  const auto unit = std::find_if(units.begin(), units.end(), [&](const Unit& u) { return u.suffix == suffix; });
  return unit == units.end() ? std::nullopt : std::optional(unit->scale);
}

/// Writes an amount in the largest unit that divides it. The last unit divides all.
std::string format_in(std::span<const Unit> units, uint64_t amount) {
  const auto unit =
      std::find_if(units.begin(), units.end() - 1, [&](const Unit& u) { return amount != 0 && amount % u.scale == 0; });
  return fmt::format("{}{}", amount / unit->scale, unit->suffix);
}

bool remove_suffix(std::string_view& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.remove_suffix(suffix.size());
  return found;
}

}  // namespace

bool parse_bool(std::string_view text) {
  const std::string word = text::to_lower(text);
  if (word == "y" || word == "yes" || word == "on" || word == "true" || word == "1") return true;
  if (word == "n" || word == "no" || word == "off" || word == "false" || word == "0") return false;
  throw BadValue("expected y, yes, on, 1, n, no, off or 0");
}

std::string format_bool(bool value) { return value ? "y" : "n"; }

size_t parse_size(std::string_view text) {
  const std::string lower = text::to_lower(text);
  if (lower == "inf" || lower == "-1") return kSizeInf;
  if (lower == "auto") return kSizeAuto;
  std::string_view rest = lower;
  const auto count = take_number<size_t>(rest);
  if (rest.size() != 3 || !remove_suffix(rest, "ib")) remove_suffix(rest, "b");
  const auto scale = find_scale(kSizeUnits, rest);
  if (!count || !scale || *count > kSizeInf / *scale) {
    throw BadValue("expected inf, auto, or a whole number with an optional unit B, K, M, G or T, below 2^64 bytes");
  }
  return *count * *scale;
}

std::string format_size(size_t size) {
  if (size == kSizeInf) return "inf";
  if (size == kSizeAuto) return "auto";
  return text::to_upper(format_in(kSizeUnits, size));
}

std::chrono::nanoseconds parse_time(std::string_view text) {
  const std::string lower = text::to_lower(text);
  if (lower == "inf") return kTimeInf;
  std::string_view rest = lower;
  const auto count = take_number<double>(rest);
  const auto scale = find_scale(kTimeUnits, rest);
  if (!count || !scale || !std::isfinite(*count) || *count < 0) {
    throw BadValue("expected inf, or a number such as 2.5 with an optional unit m, s (the default), ms, us or ns");
  }
  const std::chrono::duration<double, std::nano> time(*count * static_cast<double>(*scale));
  return time >= kTimeInf ? kTimeInf : std::chrono::round<std::chrono::nanoseconds>(time);
}

std::string format_time(std::chrono::nanoseconds time) {
  return time >= kTimeInf ? "inf" : format_in(kTimeUnits, static_cast<uint64_t>(time.count()));
}

std::optional<unsigned> parse_number(std::string_view text, unsigned least, unsigned most) {
  const std::string lower = text::to_lower(text);
  if (lower == "auto") return std::nullopt;
  const bool hexadecimal = lower.starts_with("0x");
  const char* last = lower.data() + lower.size();
  unsigned number = 0;
  const auto [end, error] = std::from_chars(lower.data() + (hexadecimal ? 2 : 0), last, number, hexadecimal ? 16 : 10);
  if (error != std::errc{} || end != last || number < least || number > most) {
    throw BadValue(fmt::format("expected auto, or a whole number from {} to {}", least, most));
  }
  return number;
}

std::string format_number(std::optional<unsigned> number) { return number ? std::to_string(*number) : "auto"; }

PortRange parse_ports(std::string_view text) {
  const auto low = take_number<uint16_t>(text);
  auto high = low;
  if (text.starts_with('-')) {
    text = text::trim(text.substr(1));
    high = take_number<uint16_t>(text);
  }
  if (!low || !high || !text.empty() || *low > *high || (*low == 0 && *high != 0)) {
    throw BadValue("expected 0 for any port, one port, or LOW-HIGH with 1 <= LOW <= HIGH <= 65535");
  }
  return {*low, *high};
}

std::string format_ports(const PortRange& ports) {
  return ports.low == ports.high ? fmt::format("{}", ports.low) : fmt::format("{}-{}", ports.low, ports.high);
}

ucs_log_level_t parse_log_level(std::string_view text) {
  const auto* name = std::find(log::kLevelNames.begin(), log::kLevelNames.end(), text::to_upper(text));
  if (name == log::kLevelNames.end()) {
    throw BadValue("expected one of " + text::to_lower(text::join(log::kLevelNames, ", ")));
  }
  return static_cast<ucs_log_level_t>(name - log::kLevelNames.begin());
}

std::string format_log_level(ucs_log_level_t level) { return std::string(log::kLevelNames.at(level)); }

NameList parse_names(std::string_view text) {
  NameList list{.negated = text.starts_with('^'), .names = {}};
  bool has_all = false;
  for (std::string_view name : text::split_list(text)) {
    if (list.negated && name.starts_with('^')) name = text::trim(name.substr(1));
    if (name.empty() || name.find_first_of("^; \t") != std::string_view::npos) {
      throw BadValue("expected all, or names with commas between them and one ^ before the first to exclude them all");
    }
    has_all |= text::to_lower(name) == "all";
    list.names.emplace_back(name);
  }
  return has_all ? NameList{.negated = !list.negated, .names = {}} : list;
}

NameList parse_transports(std::string_view text) {
  NameList list = parse_names(text::to_lower(text));
  for (std::string& name : list.names) {
    // In UCX a backslash turns off aliases and ":aux" restricts a transport to wire-up. Neither distinction exists
    // here.
    std::string_view bare = name;
    bare.remove_prefix(std::min(bare.find_first_not_of('\\'), bare.size()));
    remove_suffix(bare, ":aux");
    if (std::find(kTransportNames.begin(), kTransportNames.end(), bare) == kTransportNames.end()) {
      throw BadValue(
          fmt::format("unknown transport '{}'; valid names are all, {}", name, text::join(kTransportNames, ", ")));
    }
    name = std::string(bare);
  }
  return list;
}

std::string format_names(const NameList& list) {
  if (list.is_all()) return "all";
  const std::vector<std::string_view> names(list.names.begin(), list.names.end());
  return (list.negated ? "^" : "") + text::join(names, ",");
}

}  // namespace ucs::value
