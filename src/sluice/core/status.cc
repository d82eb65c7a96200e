#include <sluice/bytes.hpp>

#include <atomic>
#include <cstdio>

#include "sluice/core/failure.h"

namespace sluice {

struct Status::Text {
  const std::string words;
  std::atomic<size_t> holders{1};
};

Status::Status(ucs_status_t code, std::string message)
    : code_(code), text_(message.empty() ? nullptr : new Text{std::move(message)}) {}

Status::Text* Status::share(Text* text) noexcept { return ++text->holders, text; }

void Status::release(Text* text) noexcept {
  if (--text->holders == 0) delete text;
}

std::string Status::describe(ucs_status_t code, const Text* text) {
  return text != nullptr ? text->words : ucs_status_string(code);
}

void Status::raise(ucs_status_t code, const Text* text) { throw Error({code, text != nullptr ? text->words : ""}); }

namespace detail {

Deadline deadline_after(Duration timeout) {
  if (timeout == kForever) return kNever;
  const Deadline now = Clock::now();
  return timeout < kNever - now ? now + std::max(timeout, Duration::zero()) : kNever;
}

Status current_failure() {
  try {
    throw;
  } catch (const Error& error) {
    return error.status().ok() ? UCS_ERR_IO_ERROR : error.status();
  } catch (const std::bad_alloc&) {
    return UCS_ERR_NO_MEMORY;
  } catch (const std::exception& error) {
    return {UCS_ERR_IO_ERROR, error.what()};
  } catch (...) {
    return {UCS_ERR_IO_ERROR, "an exception of unknown type"};
  }
}

void report_escape(const char* from) {
  std::fprintf(stderr, "sluice: %s threw an exception: %s\n", from, current_failure().message().c_str());
}

Status wrong_size(size_t found, size_t expected) {
  return failure(UCS_ERR_INVALID_PARAM, "expected {} bytes, but got {}", expected, found);
}

}  // namespace detail
}  // namespace sluice
