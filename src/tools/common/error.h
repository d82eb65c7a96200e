// How a tool stops: a mistake in its input is thrown, and a failure while running may end the process at once.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "ucs/type/status.h"

namespace tools {

using Words = std::vector<std::string>;

// Something wrong in a command line or in a file that it names.
class UsageError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The whole of main(). A UsageError is printed and gives the status 2, and any other exception gives 1.
int run_tool(const char* name, const Words& arguments, int (*body)(const Words&)) noexcept;

// Prints to stderr after the tool's name, unless errors were silenced.
void print_error(std::string_view message);
void silence_errors();

// Prints and exits without unwinding. Other threads may be waiting for a peer that will never answer, and the
// caller may be a callback of the C library, so there is no orderly way out.
[[noreturn]] void fail(std::string_view message);

// The same for a system call that set errno, and for a UCP call.
[[noreturn]] void fail_errno(std::string_view action);
[[noreturn]] void fail_status(std::string_view action, ucs_status_t status);

inline void check(ucs_status_t status, const char* action) {
  if (status != UCS_OK) [[unlikely]] {
    fail_status(action, status);
  }
}

}  // namespace tools
