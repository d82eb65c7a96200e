// The log's state is a few atomics, so that logging needs no lock that a fork could leave held.
#include "ucs/log/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstring>
#include <ctime>
#include <exception>

#include "ucs/log/forward.h"
#include "ucs/log/sink.h"

namespace ucs::log {
namespace {

std::atomic<ucs_log_level_t> threshold{UCS_LOG_LEVEL_WARN};
std::atomic<int> sink_fd{STDERR_FILENO};
// Once opened, this descriptor is redirected but never closed: another thread may be about to write to it.
std::atomic<int> file_fd{-1};
// Identifies the current destination, so that each new context does not reopen it or repeat a warning about it.
std::atomic<size_t> path_hash{0};
std::atomic<const Relay*> host_log{nullptr};

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// Returns the descriptor to write to, or -1 with errno set.
int open_sink(const std::string& path) {
  if (path.empty() || path == "stderr") return STDERR_FILENO;
  if (path == "stdout") return STDOUT_FILENO;
  const int opened = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  int earlier = -1;
  if (opened < 0 || file_fd.compare_exchange_strong(earlier, opened)) return opened;
  const int redirected = dup3(opened, earlier, O_CLOEXEC);
  close(opened);
  return redirected;
}

void put(std::string_view line) {
  while (!line.empty()) {
    const ssize_t written = ::write(sink_fd.load(), line.data(), line.size());
    if (written > 0) {
      line.remove_prefix(static_cast<size_t>(written));
    } else if (written == 0 || errno != EINTR) {
      return;
    }
  }
}

}  // namespace

void relay_to(const Relay& relay) noexcept { host_log = &relay; }

bool enabled(ucs_log_level_t level) noexcept {
  const Relay* relay = host_log;
  return relay != nullptr ? relay->enabled(level) : level <= threshold.load(std::memory_order_relaxed);
}

void set_level(ucs_log_level_t level) noexcept { threshold.store(level, std::memory_order_relaxed); }

std::string expand_path(std::string_view pattern) {
  std::string path;
  while (!pattern.empty()) {
    if (pattern.starts_with("%p") || pattern.starts_with("%h")) {
      path += pattern[1] == 'p' ? std::to_string(getpid()) : host_name();
      pattern.remove_prefix(2);
    } else {
      path += pattern.front();
      pattern.remove_prefix(1);
    }
  }
  return path;
}

void set_file(std::string_view pattern) noexcept {
  try {
    const std::string path = expand_path(pattern);
    const size_t hash = std::hash<std::string>{}(path);
    if (path_hash.exchange(hash) == hash) return;
    const int fd = open_sink(path);
    sink_fd.store(fd >= 0 ? fd : STDERR_FILENO);
    if (fd < 0) warn("cannot open UCX_LOG_FILE '{}': {}; logging to stderr", path, std::strerror(errno));
  } catch (const std::exception& e) {
    warn("cannot apply UCX_LOG_FILE: {}", e.what());
  }
}

void print(ucs_log_level_t level, std::string_view component, std::string_view message) noexcept {
  try {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    put(fmt::format("[{}.{:06}] [{}:{}] {} {:<5} {}\n", now.tv_sec, now.tv_nsec / 1000, host_name(), getpid(),
                    component, level < UCS_LOG_LEVEL_LAST ? kLevelNames[level] : "PRINT", message));
  } catch (const std::exception&) {
    put(message);
    put("\n");
  }
}

void write(ucs_log_level_t level, fmt::string_view format, fmt::format_args args) noexcept {
  const int saved_errno = errno;
  try {
    const std::string message = fmt::vformat(format, args);
    if (const Relay* relay = host_log) {
      relay->write(level, message.c_str());
    } else if (sluice_log_forward == nullptr || !sluice_log_forward(level, threshold.load(), message.c_str())) {
      print(level, "sluice", message);
    }
  } catch (const std::exception&) {
    // Without memory for the arguments, the bare format still tells what went wrong.
    print(level, "sluice", {format.data(), format.size()});
  }
  errno = saved_errno;
}

}  // namespace ucs::log
