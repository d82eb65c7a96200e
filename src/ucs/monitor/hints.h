// Hints: for a kind of lane and a range of message sizes, the order in which to prefer the protocols.
// docs/tuning.md gives their format, which is the same in a file and on a process's socket.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <ctime>
#include <optional>

#include "ucs/config/settings.h"

namespace ucs::hints {

// Programs count on a message of this size leaving before its receive is posted, so no hint applies to it.
inline constexpr size_t kFloor = size_t{8} << 10;
// Larger ones fall into classes, each over one power of two and up to the next. The last has no end.
inline constexpr size_t kClasses = 11;

constexpr size_t class_of(size_t size) { return std::min<size_t>(std::bit_width((size - 1) / kFloor), kClasses) - 1; }
constexpr size_t over(size_t size_class) { return kFloor << size_class; }
constexpr size_t up_to(size_t size_class) { return size_class + 1 < kClasses ? over(size_class + 1) : kSizeInf; }

// kRead and kPull are rendezvous too. With kRendezvous, the receiver chooses between them.
enum class Way : uint8_t { kEager, kRendezvous, kRead, kPull };
inline constexpr std::array<std::string_view, 4> kWayNames{"eager", "rendezvous", "read", "pull"};

struct Hint {
  std::string lane;  // A transport, or transport/device.
  size_t first_class, last_class;
  std::vector<Way> order;
};

// Why that way cannot serve that lane and class, or empty.
std::string_view obstacle(Way way, std::string_view lane, size_t size_class);

// What hints come to for one lane: a bit for each class.
struct Ranking {
  uint16_t eager = 0, rendezvous = 0;  // For a sender.
  uint16_t read = 0, pull = 0;         // For the receiver of a rendezvous.
};

struct Hints {
  std::string machine;
  std::time_t written = 0, expires = 0;
  std::vector<Hint> list{};  // The first that covers a size holds.

  Ranking rank(std::string_view transport, std::string_view device) const;
  std::string text() const;
};

// Changes with the host's name, installation and kernel.
std::string this_machine();

// Leaves out what is malformed or impossible, and gives nothing if the whole is stale, foreign or unreadable.
// Either adds a complaint that begins with `source`.
std::optional<Hints> parse(std::string_view text, std::string_view source, std::vector<std::string>& complaints);
std::optional<Hints> load(const std::string& path, std::vector<std::string>& complaints);

}  // namespace ucs::hints
