#include <sluice/bytes.hpp>

#include <cstdio>

#include "sluice/core/failure.h"

namespace sluice {

Status::Status(ucs_status_t code, std::string message)
    : code_(code), message_(message.empty() ? nullptr : std::make_shared<const std::string>(std::move(message))) {}

std::string Status::message() const { return message_ ? *message_ : ucs_status_string(code_); }

void Status::raise() const { throw Error(*this); }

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
