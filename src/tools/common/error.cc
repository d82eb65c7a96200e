#include "tools/common/error.h"

#include <fmt/core.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "ucs/log/status.h"
#include "ucs/util/error.h"

namespace tools {
namespace {

constexpr int kExitUsage = 2;

const char* tool_name = "";
std::atomic<bool> silent;

}  // namespace

int run_tool(const char* name, const Words& arguments, int (*body)(const Words&)) noexcept {
  tool_name = name;
  // Whoever reads a pipe sees each line at once, and a fork or an abrupt exit neither repeats nor loses any.
  setlinebuf(stdout);
  try {
    return body(arguments);
  } catch (const UsageError& error) {
    print_error(error.what());
    return kExitUsage;
  } catch (const std::exception& error) {
    fail(error.what());
  }
}

void silence_errors() { silent = true; }

void print_error(std::string_view message) {
  if (!silent) std::fputs(fmt::format("{}: {}\n", tool_name, message).c_str(), stderr);
}

void fail(std::string_view message) {
  print_error(message);
  std::_Exit(EXIT_FAILURE);
}

void fail_errno(std::string_view action) { fail(fmt::format("cannot {}: {}", action, ucs::errno_text(errno))); }

void fail_status(std::string_view action, ucs_status_t status) {
  fail(fmt::format("cannot {}: {}", action, ucs::status_text(status)));
}

}  // namespace tools
