// UCX's syntax for values. A parser takes trimmed text in any letter case and throws BadValue; each formatter writes
// text that its parser reads back to the same value.
#pragma once

#include <stdexcept>

#include "ucs/config/settings.h"

namespace ucs::value {

/// Says what was expected instead. The caller adds the setting, the text and where it came from.
struct BadValue : std::runtime_error {
  using std::runtime_error::runtime_error;
};

bool parse_bool(std::string_view text);
std::string format_bool(bool value);

/// Bytes, kSizeInf or kSizeAuto.
size_t parse_size(std::string_view text);
std::string format_size(size_t size);

/// At most kTimeInf.
std::chrono::nanoseconds parse_time(std::string_view text);
std::string format_time(std::chrono::nanoseconds time);

/// A number from `least` to `most`, in decimal or after 0x in hexadecimal. Empty for "auto".
std::optional<unsigned> parse_number(std::string_view text, unsigned least, unsigned most);
std::string format_number(std::optional<unsigned> number);

PortRange parse_ports(std::string_view text);
std::string format_ports(const PortRange& ports);

ucs_log_level_t parse_log_level(std::string_view text);
std::string format_log_level(ucs_log_level_t level);

/// Names keep their letter case, as those of network interfaces must.
NameList parse_names(std::string_view text);
/// Like parse_names, but only for transports and aliases that UCX knows.
NameList parse_transports(std::string_view text);
std::string format_names(const NameList& list);

}  // namespace ucs::value
