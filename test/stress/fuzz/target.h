// A parser under test: the well-formed inputs to start from, and what to do with any input.
// Targets reach only sockets and files that this process has made.
#pragma once

#include <ucp/api/ucp.h>

#include <string_view>
#include <vector>

#include "ucs/util/bytes.h"
#include "ucs/util/list.h"
#include "uct/lane.h"

namespace fuzz {

using Data = std::vector<std::byte>;

// Defining one adds it to the program.
struct Target {
  Target(std::string_view title, std::vector<Data> (*make_seeds)(), void (*run_input)(ucs::Bytes));

  std::string_view name;
  std::vector<Data> (*seeds)();
  void (*run)(ucs::Bytes);
};

// Reports a finding unless it holds.
void require(bool holds, const char* rule);
// Reads every byte, for the sanitizer to see.
void touch(ucs::Bytes bytes);

// Takes up to `size` bytes from the front.
inline ucs::Bytes cut(ucs::Bytes& input, size_t size) {
  const ucs::Bytes front = input.first(std::min(size, input.size()));
  input = input.subspan(front.size());
  return front;
}

// Zeros make up for what the input lacks.
template <typename T>
T next(ucs::Bytes& input) {
  std::array<std::byte, sizeof(T)> bytes{};
  ucs::copy(bytes.data(), cut(input, sizeof(T)));
  return ucs::load<T>(bytes.data());
}

inline void add(Data& to, const Data& bytes) { ucs::append(to, bytes); }
template <typename T>
void add(Data& to, const T& value) {
  ucs::append(to, ucs::bytes_at(&value, sizeof value));
}
template <typename... Parts>
Data join(const Parts&... parts) {
  Data joined;
  (add(joined, parts), ...);
  return joined;
}

// What differs from run to run, such as a secret, is given as the bits to flip in the real thing. So zeros are
// well-formed, and a saved input means the same later. The result is as long as `flips`.
Data overlay(ucs::Bytes real, ucs::Bytes flips);

// Checks what a lane owes any owner.
class Listening : public uct::LaneOwner {
 public:
  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override;
  void on_failure(ucs_status_t status, std::string_view reason) override;

  bool failed = false;
};

// A context with every feature. Its network is loopback.
ucp_context_h make_context(const char* transports, const char* budget = "1M");
ucp_worker_h make_worker(ucp_context_h context);

}  // namespace fuzz
