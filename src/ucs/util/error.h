// The exception that set-up code throws. The data path returns statuses instead, and the C shell
// turns an Error into its status and one log line.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "ucs/type/status.h"

namespace ucs {

class Error : public std::runtime_error {
 public:
  template <typename... Args>
  Error(ucs_status_t status, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), status_(status) {}

  ucs_status_t status() const { return status_; }

 private:
  ucs_status_t status_;
};

// Describes an errno value, naming the limit and its remedy where one was hit.
std::string errno_text(int error);

// Throws an Error for the current errno.
[[noreturn]] void throw_errno(std::string_view what);

// Inside a catch block: logs the exception in flight after `context`, and returns its status.
[[gnu::cold]] ucs_status_t report_exception(std::string_view context) noexcept;

}  // namespace ucs
