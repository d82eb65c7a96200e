// Inside libsluice, set-up code throws an Error, and the public call turns that into its result.
#pragma once

#include <fmt/core.h>
#include <sluice/status.hpp>

namespace sluice::detail {

template <typename... Arguments>
Status failure(ucs_status_t code, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return {code, fmt::vformat(format, fmt::make_format_args(arguments...))};
}

template <typename... Arguments>
[[noreturn]] void fail(ucs_status_t code, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error({code, fmt::vformat(format, fmt::make_format_args(arguments...))});
}

// For a call of libucp, which logs the details itself.
inline void require(ucs_status_t code, std::string_view action) {
  if (code != UCS_OK) fail(code, "cannot {}: {}", action, ucs_status_string(code));
}

template <typename Body>
auto attempt(Body body) -> Outcome<decltype(body())> {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      return body(), Status();
    } else {
      return body();
    }
  } catch (...) {
    return current_failure();
  }
}

// For a user's callback, whose failure has nobody to go to.
void report_escape(const char* from);

template <typename Body>
void shielded(const char* name, Body body) noexcept {
  try {
    body();
  } catch (...) {
    report_escape(name);
  }
}

}  // namespace sluice::detail
