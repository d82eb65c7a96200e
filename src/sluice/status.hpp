// How calls report: a Status, or a Result that holds a value unless its status is an error. Only check() and value()
// throw, for programs that prefer exceptions.
#pragma once

#include <ucs/type/status.h>

#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)
namespace sluice {

using Duration = std::chrono::nanoseconds;
inline constexpr Duration kForever = Duration::max();

class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(ucs_status_t code) : code_(code) {}
  Status(ucs_status_t code, std::string message);
  Status(const Status& other) noexcept
      : code_(other.code_), text_(other.text_ != nullptr ? share(other.text_) : nullptr) {}
  Status(Status&& other) noexcept : code_(other.code_), text_(std::exchange(other.text_, nullptr)) {}
  Status& operator=(Status other) noexcept { return code_ = other.code_, std::swap(text_, other.text_), *this; }
  ~Status() {
    if (text_ != nullptr) [[unlikely]]
      release(text_);
  }

  bool ok() const { return code_ == UCS_OK; }
  ucs_status_t code() const { return code_; }
  // The cause in words, or else the code's description.
  std::string message() const { return describe(code_, text_); }
  // Throws an Error unless ok().
  void check() const {
    if (!ok()) [[unlikely]]
      raise(code_, text_);
  }

 private:
  struct Text;

  // None of these takes the object's address, so a status can live in registers.
  static Text* share(Text* text) noexcept;
  static void release(Text* text) noexcept;
  static std::string describe(ucs_status_t code, const Text* text);
  [[noreturn]] static void raise(ucs_status_t code, const Text* text);

  ucs_status_t code_ = UCS_OK;
  Text* text_ = nullptr;
};

class Error : public std::runtime_error {
 public:
  explicit Error(Status status) : std::runtime_error(status.message()), status_(std::move(status)) {}
  const Status& status() const { return status_; }

 private:
  Status status_;
};

template <typename T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status error) : status_(error.ok() ? Status(UCS_ERR_NO_ELEM) : std::move(error)) {}

  bool ok() const { return status_.ok(); }
  ucs_status_t code() const { return status_.code(); }
  const Status& status() const { return status_; }

  // These throw an Error unless ok().
  T& value() & { return status_.check(), *value_; }
  const T& value() const& { return status_.check(), *value_; }
  T value() && { return std::move(value()); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  Status status_;
  std::optional<T> value_;
};

// What an operation that makes a T, or nothing, ends with.
template <typename T>
using Outcome = std::conditional_t<std::is_void_v<T>, Status, Result<T>>;

namespace detail {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline kNever = Deadline::max();

Deadline deadline_after(Duration timeout);
// For the exception that is being handled.
Status current_failure();

}  // namespace detail
}  // namespace sluice
#pragma GCC visibility pop
