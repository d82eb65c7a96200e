// What RDMA peers tell each other, in the byte order of the hosts, which the worker address has checked.
//
// Every connection, RC or UD, is made and ended by datagrams:
//   kHello     ->   who calls, the callee's secret, and the way back
//   <-  kWelcome    the callee's terms, or else kRefuse
//   kReady     ->   the caller's terms; it can now receive
//   <-  kConfirm    the callee can receive too; any data says the same
//   <-  kWiden      asks the caller to add a stripe on another rail
//   kBye, kByeAck   from either side
// The caller repeats its messages until they are answered. All but a kHello name the connection by a random id.
#pragma once

#include <array>
#include <cstdint>

#include "ucs/net/address.h"
#include "uct/ib/ud/reliability.h"

namespace uct::ib {

inline constexpr uint32_t kWireVersion = 1;
inline constexpr uint32_t kQueueKey = 0x51c3'0001;

inline constexpr size_t kMostRails = 4;
inline constexpr size_t kMostGids = 8;

// The longest record that both kinds of lane carry whole.
inline constexpr size_t kMaxRecord = 8192 + 128;

// Holds a header and ucs::kShortCopy bytes.
inline constexpr size_t kShortRecord = 64;

struct Gid {
  ucs::IpAddress address;  // RoCE's are IP addresses. InfiniBand's begin with 64 bits that name the subnet.
  uint16_t index;
  uint8_t type;    // An ibv_gid_type.
  uint8_t prefix;  // The bits that it shares with its subnet.
};

// A transport's address is kWireVersion, and then for each port this and its Gids.
struct PortAddress {
  uint32_t datagram_pair;
  uint16_t lid;
  uint16_t partition;
  uint8_t mtu;  // An ibv_mtu.
  uint8_t is_ethernet;
  uint8_t needs_grh;
  uint8_t gid_count;
  uint32_t gigabits = 0;  // A second.
};

enum class PacketType : uint8_t { kData, kAck, kHello, kWelcome, kRefuse, kReady, kConfirm, kWiden, kBye, kByeAck };

// Begins every datagram. Stream bytes follow for kData, a ud::SelectiveAck for kAck, and a Control for the rest.
struct [[gnu::packed, gnu::may_alias]] PacketHeader {
  uint64_t to;
  ud::Psn psn;
  ud::Psn ack_next;
  uint16_t ack_room;
  PacketType type;
  uint8_t ack_now;
};

enum class Purpose : uint8_t { kUdLane, kRcLane, kStripe };

enum class Cause : uint8_t {
  // Of a kRefuse.
  kOff,
  kFull,
  kNoResources,
  // Of a kBye.
  kNeverOpened,
  kClosed,
  kBroken,
};

// What one end needs to know of the other. UD uses only `psn`.
struct Terms {
  uint64_t probe_address;  // Of a word that may be read, to learn that all before has arrived.
  uint32_t probe_key;
  uint32_t pair;
  uint32_t psn;
  uint32_t max_message;
  uint16_t credits;
  uint16_t reads;  // That it serves at once.
  uint32_t slot;   // Of its device.
};

struct Control {
  uint64_t from;
  Terms terms;
  uint32_t path_number;  // Among the caller's.
  Purpose purpose;
  Cause cause;
  // The rest is for a kHello.
  uint16_t callee_gid_index;
  uint64_t callee, secret, caller, pair;
  uint64_t parent;  // The callee's id of the lane that a stripe joins.
  PortAddress caller_port;
  Gid caller_gid;
  uint32_t unused;
};

static_assert(sizeof(PacketHeader) == 20 && sizeof(Control) == 128 && sizeof(PortAddress) == 16 && sizeof(Gid) == 20);

}  // namespace uct::ib
