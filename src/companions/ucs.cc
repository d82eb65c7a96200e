// libucs: names for statuses and enumerations, and the stack of log handlers.
#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "ucs/debug/log_def.h"
#include "ucs/log/forward.h"
#include "ucs/log/log.h"
#include "ucs/log/sink.h"
#include "ucs/log/status.h"
#include "ucs/memory/memory_type.h"
#include "ucs/type/thread_mode.h"

const char* ucs_thread_mode_names[] = {"single", "serialized", "multi"};
static_assert(std::size(ucs_thread_mode_names) == UCS_THREAD_MODE_LAST);

const char* ucs_memory_type_names[] = {"host",    "cuda",      "cuda-managed", "rocm",  "rocm-managed", "rdma",
                                       "ze-host", "ze-device", "ze-managed",   "gaudi", "unknown"};
static_assert(std::size(ucs_memory_type_names) == UCS_MEMORY_TYPE_UNKNOWN + 1);

const char* ucs_status_string(ucs_status_t status) { return ucs::status_text(status); }

namespace {

// Constant-initialised, because Mercury pushes its handler from a library constructor. The mutex orders changes only;
// logging reads without it, which is safe since a slot below any past depth always holds some handler.
constinit std::mutex change_mutex;
constinit std::array<std::atomic<ucs_log_func_t>, 32> handlers{};
constinit std::atomic<size_t> depth{0};

/// Returns true if a handler consumed the line.
bool offer(const char* file, unsigned line, const char* function, ucs_log_level_t level,
           const ucs_log_component_config_t* component, const char* format, va_list args) {
  for (size_t i = depth.load(); i > 0; --i) {
    va_list copy;
    va_copy(copy, args);
    const ucs_log_func_rc_t verdict = handlers[i - 1].load()(file, line, function, level, component, format, copy);
    va_end(copy);
    if (verdict == UCS_LOG_FUNC_RC_STOP) return true;
  }
  return false;
}

/// The variadic form is the only way to make a va_list.
bool offer_own(ucs_log_level_t level, const ucs_log_component_config_t* component, const char* format, ...) {
  va_list args;
  va_start(args, format);
  const bool consumed = offer("sluice", 0, "", level, component, format, args);
  va_end(args);
  return consumed;
}

}  // namespace

bool sluice_log_forward(ucs_log_level_t level, ucs_log_level_t threshold, const char* message) noexcept {
  const ucs_log_component_config_t component{threshold, "sluice", "*"};
  return offer_own(level, &component, "%s", message);
}

void ucs_log_push_handler(ucs_log_func_t handler) {
  std::unique_lock lock(change_mutex);
  if (handler == nullptr || depth == handlers.size()) {
    lock.unlock();
    ucs::log::error("ucs_log_push_handler: the handler is NULL, or there are {} already", handlers.size());
    return;
  }
  handlers[depth] = handler;
  ++depth;
}

void ucs_log_pop_handler() {
  const std::lock_guard lock(change_mutex);
  if (depth > 0) --depth;
}

void ucs_log_dispatch(const char* file, unsigned line, const char* function, ucs_log_level_t level,
                      ucs_log_component_config_t* comp_conf, const char* format, ...) {
  va_list args;
  va_start(args, format);
  char* message = nullptr;
  if (!offer(file, line, function, level, comp_conf, format, args) && vasprintf(&message, format, args) >= 0) {
    // This library has a log of its own, and no context whose settings would configure it.
    const char* log_file = std::getenv("UCX_LOG_FILE");
    ucs::log::set_file(log_file != nullptr ? log_file : "");
    ucs::log::print(level, {comp_conf->name, strnlen(comp_conf->name, sizeof(comp_conf->name))}, message);
    std::free(message);
  }
  va_end(args);
}
