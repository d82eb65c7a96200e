// How `sluice top` and `sluice tune` talk to a context: one datagram each way, over a Unix socket in the abstract
// namespace. A context keeps nothing for a caller, so a caller can neither hold it up nor leave anything behind.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "ucs/monitor/hints.h"
#include "ucs/sys/descriptor.h"
#include "ucs/util/bytes.h"

namespace ucs::monitor {

inline constexpr uint64_t kVersion = 1;
inline constexpr size_t kMaxDatagram = size_t{32} << 10;
inline constexpr uint64_t kUnknown = UINT64_MAX;

// A socket's name is this prefix, the process id, a slash and a random number.
std::string name_prefix();

struct Question {
  uint64_t version = kVersion;  // First in every version, here and in an Answer.
  // Rows are given from the last place to the first. A row may be given twice, but one that lasts is never missed.
  uint64_t below = UINT64_MAX;
  // The text of hints may follow.
};

template <size_t kSize>
struct Text {
  void set(std::string_view text) { text.copy(letters.data(), kSize); }
  std::string get() const { return {letters.begin(), std::ranges::find(letters, '\0')}; }

  std::array<char, kSize> letters{};
};

struct Answer {
  uint64_t version = kVersion;
  uint64_t below = 0;        // For the next Question. Zero after the last row.
  uint64_t nanoseconds = 0;  // Of a steady clock.
  uint64_t hints = 0;        // How many are in force.
  uint64_t took_hints = 0;
  Text<32> program;
  // Rows follow.
};

enum Figure : uint8_t {
  // Of an endpoint.
  kSent,
  kSentBytes,
  kReceived,
  kReceivedBytes,
  kAccesses,
  kAccessBytes,
  kUnfinished,
  kUnacknowledged,
  kRetransmits,
  // Of a worker.
  kProgressCalls,
  kRequests,
  kUnexpectedBytes,
  kDiscards,
  kFigures
};

struct Row {
  uint64_t worker = 0;
  uint64_t endpoint = 0;  // Zero in the worker's own row.
  uint64_t peer = 0;
  Text<64> name;                                          // The worker's name, or the peer's network address.
  Text<52> lane;                                          // transport/device
  std::array<uint32_t, hints::kClasses> sent_by_class{};  // They wrap around.
  std::array<uint64_t, kFigures> figures{};
};

struct Address {
  Address() = default;
  explicit Address(std::string_view name);
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  sockaddr_un storage{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size = sizeof storage;
};

// Never blocks, and is told who sent each datagram.
Descriptor open_socket();

struct Datagram {
  Bytes bytes;
  pid_t process;
  Address sender;
};

// Nothing if none is waiting, or if it was too long or came from another user.
std::optional<Datagram> receive(const Descriptor& socket, std::span<std::byte> room);

}  // namespace ucs::monitor
