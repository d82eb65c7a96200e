// How the tool stops: a mistake in its input is thrown, and a failure while running ends the process at once.
#pragma once

#include <ucs/type/status.h>

#include <stdexcept>
#include <string_view>

namespace perftest {

// Something wrong in a command line or a batch file.
class UsageError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Prints to stderr, unless errors were silenced.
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

}  // namespace perftest
