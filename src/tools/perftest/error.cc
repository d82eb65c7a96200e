// Error messages and the exit that follows a failure.
#include "tools/perftest/error.h"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace perftest {
namespace {

std::atomic<bool> silent;

}  // namespace

void silence_errors() { silent = true; }

void print_error(std::string_view message) {
  if (!silent) {
    fmt::print(stderr, "ucx_perftest: {}\n", message);
  }
}

void fail(std::string_view message) {
  print_error(message);
  std::_Exit(EXIT_FAILURE);
}

void fail_errno(std::string_view action) {
  fail(fmt::format("cannot {}: {}", action, std::generic_category().message(errno)));
}

void fail_status(std::string_view action, ucs_status_t status) {
  fail(fmt::format("cannot {}: {}", action, ucs_status_string(status)));
}

}  // namespace perftest
