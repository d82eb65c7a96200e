// Logging. Any thread may log, also in the child of a fork: no lock is taken, and each line is one write(2).
// Nearly every file includes this header, so it stays free of anything heavier than <fmt/core.h>.
#pragma once

#include <fmt/core.h>

#include "ucs/config/types.h"
#include "ucs/type/status.h"

namespace ucs {
namespace log {

/// Whether messages of this level are wanted.
bool enabled(ucs_log_level_t level) noexcept;

/// Formats and writes one line, whatever the configured level. Leaves errno as it was.
[[gnu::cold]] void write(ucs_log_level_t level, fmt::string_view format, fmt::format_args args) noexcept;

template <typename... Args>
[[gnu::cold]] void at(ucs_log_level_t level, fmt::format_string<Args...> format, Args&&... args) noexcept {
  if (enabled(level)) write(level, format, fmt::make_format_args(args...));
}

/// A failure that the caller of the library will see as a status.
template <typename... Args>
[[gnu::cold]] void error(fmt::format_string<Args...> format, Args&&... args) noexcept {
  at(UCS_LOG_LEVEL_ERROR, format, static_cast<Args&&>(args)...);
}

/// Something that the user should correct, though work goes on.
template <typename... Args>
[[gnu::cold]] void warn(fmt::format_string<Args...> format, Args&&... args) noexcept {
  at(UCS_LOG_LEVEL_WARN, format, static_cast<Args&&>(args)...);
}

/// A fault that the library handled by itself, such as a fallback.
template <typename... Args>
[[gnu::cold]] void diag(fmt::format_string<Args...> format, Args&&... args) noexcept {
  at(UCS_LOG_LEVEL_DIAG, format, static_cast<Args&&>(args)...);
}

template <typename... Args>
[[gnu::cold]] void info(fmt::format_string<Args...> format, Args&&... args) noexcept {
  at(UCS_LOG_LEVEL_INFO, format, static_cast<Args&&>(args)...);
}

template <typename... Args>
[[gnu::cold]] void debug(fmt::format_string<Args...> format, Args&&... args) noexcept {
  at(UCS_LOG_LEVEL_DEBUG, format, static_cast<Args&&>(args)...);
}

}  // namespace log

/// Logs an error where it is first decided, and returns the status for the callers to pass on silently.
template <typename... Args>
[[nodiscard, gnu::cold]] ucs_status_t fail(ucs_status_t status, fmt::format_string<Args...> format,
                                           Args&&... args) noexcept {
  log::error(format, static_cast<Args&&>(args)...);
  return status;
}

}  // namespace ucs
