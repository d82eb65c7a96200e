// Where log lines go, and which of them. These choices hold for the whole process.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "ucs/config/types.h"

namespace ucs::log {

/// Indexed by ucs_log_level_t.
inline constexpr std::array<std::string_view, UCS_LOG_LEVEL_LAST> kLevelNames{
    "FATAL", "ERROR", "WARN", "DIAG", "INFO", "DEBUG", "TRACE", "REQ", "DATA", "ASYNC", "FUNC", "POLL"};

void set_level(ucs_log_level_t level) noexcept;

/// %p stands for the process id, and %h for the host name.
std::string expand_path(std::string_view pattern);

/// Appends later lines to the file that expand_path() names. An empty name, "stderr" and "stdout" select those streams.
/// A file that cannot be opened gets a warning, and stderr is used.
void set_file(std::string_view pattern) noexcept;

/// Writes one line to the file, after the time, host and process. No handler sees it.
void print(ucs_log_level_t level, std::string_view component, std::string_view message) noexcept;

/// A log as another copy of this code sees it.
struct Relay {
  bool (*enabled)(ucs_log_level_t level) noexcept;
  void (*write)(ucs_log_level_t level, const char* message) noexcept;
};

/// For a module: from now on that log chooses the level and takes the lines. It must stay valid.
void relay_to(const Relay& relay) noexcept;

}  // namespace ucs::log
