// The table of settings. A new one takes a field in settings.h, a row here and a row in docs/settings.md.
#include "ucs/config/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "ucs/config/text.h"
#include "ucs/config/value.h"

namespace ucs {
namespace {

using namespace value;

/// The row for a setting that is one field.
template <auto kField, auto kParse, auto kFormat>
constexpr Option field(std::string_view name, std::string_view syntax, std::string_view doc) {
  return {name, syntax, doc, [](std::string_view text, Settings& settings) { settings.*kField = kParse(text); },
          [](const Settings& settings) { return kFormat(settings.*kField); }};
}

std::string verbatim(std::string_view text) { return std::string(text); }

size_t parse_budget(std::string_view text) {
  const size_t size = parse_size(text);
  return size == kSizeAuto ? Settings{}.max_unexpected : size;
}

std::chrono::nanoseconds parse_timeout(std::string_view text) {
  if (text::to_lower(text) == "auto") return Settings{}.peer_timeout;
  const std::chrono::nanoseconds time = parse_time(text);
  if (time.count() == 0) throw BadValue("expected a time above zero, or inf to wait for ever");
  return time;
}

/// UCX can select operations by a pattern; here any selection prints them all.
bool parse_proto_info(std::string_view text) {
  const std::string word = text::to_lower(text);
  if (word == "used" || word.find_first_of("*?") != std::string::npos) return true;
  return word != "auto" && parse_bool(word);
}

std::string parse_hints(std::string_view text) {
  const std::string word = text.empty() ? "auto" : text::to_lower(text);
  return word == "auto" || word == "none" ? word : std::string(text);
}

void parse_rndv_thresh(std::string_view text, Settings& settings) {
  constexpr const char* kExpected = "expected a size, or intra:SIZE,inter:SIZE";
  const std::string lower = text::to_lower(text);
  std::optional<size_t> both;
  std::optional<size_t> intra;
  std::optional<size_t> inter;
  for (const std::string_view item : text::split_list(lower)) {
    const size_t colon = item.find(':');
    const bool has_key = colon != std::string_view::npos;
    const std::string_view key = text::trim(item.substr(0, colon));
    if (has_key && key != "intra" && key != "inter") throw BadValue(kExpected);
    std::optional<size_t>& keyed = key == "intra" ? intra : inter;
    std::optional<size_t>& slot = has_key ? keyed : both;
    // A second size is refused, or "8,192" would be read as 192.
    if (slot) throw BadValue(kExpected);
    slot = parse_size(has_key ? text::trim(item.substr(colon + 1)) : item);
  }
  if (!both && !intra && !inter) throw BadValue(kExpected);
  settings.rndv_thresh_intra = intra.value_or(both.value_or(kSizeAuto));
  settings.rndv_thresh_inter = inter.value_or(both.value_or(kSizeAuto));
}

std::string format_rndv_thresh(const Settings& settings) {
  if (settings.rndv_thresh_intra == settings.rndv_thresh_inter) return format_size(settings.rndv_thresh_intra);
  return fmt::format("intra:{},inter:{}", format_size(settings.rndv_thresh_intra),
                     format_size(settings.rndv_thresh_inter));
}

bool parse_wish(std::string_view text) { return text::to_lower(text) == "try" || parse_bool(text); }

template <unsigned kLeast, unsigned kMost>
std::optional<unsigned> parse_between(std::string_view text) {
  return parse_number(text, kLeast, kMost);
}

std::optional<unsigned> parse_peer_limit(std::string_view text) {
  return text::to_lower(text) == "inf" ? UINT32_MAX : parse_number(text, 0, UINT32_MAX);
}

std::optional<std::chrono::nanoseconds> parse_optional_time(std::string_view text) {
  return text::to_lower(text) == "auto" ? std::nullopt : std::optional(parse_time(text));
}

std::string format_optional_time(std::optional<std::chrono::nanoseconds> time) {
  return time ? format_time(*time) : "auto";
}

/// In UCX, "sockcm" is another TCP, and "*" stands for whatever is not named.
NameList parse_sockaddr_transports(std::string_view text) {
  NameList list = parse_names(text::to_lower(text));
  std::vector<std::string> names;
  const auto add = [&](const char* name) {
    if (std::ranges::count(names, name) == 0) names.emplace_back(name);
  };
  for (const std::string& name : list.names) {
    if (name != "rdmacm" && name != "tcp" && name != "sockcm" && name != "*") {
      throw BadValue(fmt::format("unknown name '{}'; valid names are all, rdmacm and tcp", name));
    }
    if (name == "rdmacm" || name == "*") add("rdmacm");
    if (name != "rdmacm") add("tcp");
  }
  list.names = std::move(names);
  return list;
}

// The log's rows come first, so that a complaint about a later one reaches the log that the user asked for.
constexpr std::array kOptions{
    field<&Settings::log_level, parse_log_level, format_log_level>(
        "LOG_LEVEL", "level", "The least severe messages to log: fatal, error, warn, diag, info or debug."),
    field<&Settings::log_file, verbatim, verbatim>(
        "LOG_FILE", "path",
        "Append the log to this file, or stdout, instead of stderr. %p is the process id, %h the host."),
    field<&Settings::warn_unused_env_vars, parse_bool, format_bool>(
        "WARN_UNUSED_ENV_VARS", "bool", "Warn about names that are settings of neither Sluice nor UCX."),
    field<&Settings::transports, parse_transports, format_names>("TLS", "list",
                                                                 "The transports to use, by UCX's names and aliases."),
    field<&Settings::net_devices, parse_names, format_names>("NET_DEVICES", "list",
                                                             "The network devices to use, such as eth0 or mlx5_0:1."),
    field<&Settings::shm_devices, parse_names, format_names>(
        "SHM_DEVICES", "list", "The shared-memory devices to use. An empty list turns shared memory off."),
    field<&Settings::self_devices, parse_names, format_names>(
        "SELF_DEVICES", "list", "The loopback devices to use. An empty list turns the self transport off."),
    Option{"RNDV_THRESH", "size, or intra:size,inter:size",
           "Messages from this size on go by rendezvous: within a host (intra), between hosts (inter), or both.",
           parse_rndv_thresh, format_rndv_thresh},
    field<&Settings::max_unexpected, parse_budget, format_size>(
        "MAX_UNEXPECTED", "size", "The unexpected data that one worker holds before its senders switch to rendezvous."),
    field<&Settings::max_eager_am, parse_size, format_size>(
        "MAX_EAGER_AM", "size",
        "The longest eager active message that a worker accepts; half the host's memory if auto, and never under 2M."),
    field<&Settings::peer_timeout, parse_timeout, format_time>(
        "PEER_TIMEOUT", "time", "A network peer that is silent for this long is declared dead."),
    field<&Settings::tcp_port_range, parse_ports, format_ports>(
        "TCP_PORT_RANGE", "port, or low-high", "The ports on which workers accept TCP connections. 0 means any."),
    field<&Settings::proto_info, parse_proto_info, format_bool>("PROTO_INFO", "bool",
                                                                "Print which protocol serves each message size."),
    field<&Settings::hints, parse_hints, verbatim>(
        "HINTS", "path", "A file from 'sluice tune'; auto for the hints that it serves; or none. %h is the host."),
    field<&Settings::module_dir, verbatim, verbatim>(
        "MODULE_DIR", "path", "A directory of transport modules, searched before sluice/ beside the library."),
    field<&Settings::sockaddr_transports, parse_sockaddr_transports, format_names>(
        "SOCKADDR_TLS_PRIORITY", "list", "How clients reach listeners, in order of preference: tcp, rdmacm or both."),
    field<&Settings::ib_gid_index, parse_between<0, 65535>, format_number>(
        "IB_GID_INDEX", "number", "Use only this entry of each port's GID table."),
    field<&Settings::ib_sl, parse_between<0, 15>, format_number>("IB_SL", "number",
                                                                 "The service level of RDMA packets; 0 if auto."),
    field<&Settings::ib_traffic_class, parse_between<0, 255>, format_number>(
        "IB_TRAFFIC_CLASS", "number", "The traffic class of routed RDMA packets; 0 if auto."),
    field<&Settings::ib_pkey, parse_between<1, 65535>, format_number>(
        "IB_PKEY", "number", "The InfiniBand partition, such as 0x8001; if auto, the first with full membership."),
    field<&Settings::max_rails, parse_between<1, 255>, format_number>(
        "MAX_RNDV_RAILS", "number", "How many RDMA ports share a large transfer; 2 if auto, and never over 4."),
    field<&Settings::rc_max_peers, parse_peer_limit, format_number>(
        "RC_MAX_NUM_EPS", "number", "Past this many RC connections, a worker uses UD; 256 if auto. May be inf."),
    field<&Settings::rc_timeout, parse_optional_time, format_optional_time>(
        "RC_TIMEOUT", "time",
        "How long an adapter waits before it resends; if auto, up to a seventh of UCX_PEER_TIMEOUT."),
    field<&Settings::cache_registrations, parse_wish, format_bool>(
        "RCACHE_ENABLE", "bool", "Keep buffers registered with RDMA adapters between transfers, where that is safe."),
};

}  // namespace

std::span<const Option> options() { return kOptions; }

const Option* find_option(std::string_view name) {
  const auto* option = std::find_if(kOptions.begin(), kOptions.end(), [&](const Option& o) { return o.name == name; });
  return option == kOptions.end() ? nullptr : option;
}

}  // namespace ucs
