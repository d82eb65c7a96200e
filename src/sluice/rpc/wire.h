// What RPC puts in the headers of active messages. The data is the request, the reply, or an error's text.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sluice::detail::wire {

// A new format takes new ids.
enum MessageId : uint16_t { kRequest = 1, kCancel, kReply };

// Followed by the method's name and the keys of the input and the output. A cancellation is only the ticket.
struct Request {
  static constexpr uint32_t kNoTimeout = UINT32_MAX;

  uint64_t ticket;
  uint64_t context;
  uint32_t timeout_ms;
  uint32_t has_context : 1, name_size : 9, input_key_size : 11, output_key_size : 11;
};
static_assert(sizeof(Request) == 24);

struct Reply {
  uint64_t ticket;
  uint32_t cost;  // Given back to the window.
  int32_t status;
};
static_assert(sizeof(Reply) == 16);

// A client sends while its unanswered requests cost less than the window, which bounds the server's memory. So every
// request is answered, even a cancelled one.
constexpr size_t kWindow = size_t{16} << 20;

constexpr size_t cost_of(size_t header_size, size_t request_size) { return 1024 + header_size + request_size; }

}  // namespace sluice::detail::wire
