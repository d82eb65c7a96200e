// What a client and a listener say to each other: a Request with the client's worker address behind it,
// and, once the server's application has decided, a Reply. Another follows kOnOtherLane if that lane cannot connect.
// The client hangs up when it has a lane.
#pragma once

#include <cstdint>

#include "uct/self/self.h"

namespace ucp::cm {

inline constexpr uint64_t kProtocol = 0x02'6e6f63'65636c73;  // "slcecon", version 2.

struct Request {
  uint64_t protocol = kProtocol;
  uint64_t ticket = 0;  // Random. The pair number of the lane, if the server makes one.
  uint64_t client_id = 0;
  uint64_t address_size = 0;
};

enum class Verdict : uint64_t {
  kRejected = 1,
  kOnThisSocket,  // Records of a TCP lane follow.
  kOnOtherLane,   // The server is connecting to the client's worker by a better transport.
  kNoTransport,
};

struct Reply {
  uint64_t protocol = kProtocol;
  Verdict verdict{};
  uint64_t server = 0;
};

static_assert(sizeof(Request) == 32 && sizeof(Reply) == 24);

// Tickets are apart from the pair numbers that endpoints count off. They have two ends even where a
// worker is its own client, and the lowest bit, which tells those ends apart, is not part of them.
inline constexpr uint64_t kTicketMark = uct::self::kTwoEnded | uint64_t{1} << 62;

constexpr bool is_ticket(uint64_t pair) { return (pair & kTicketMark) == kTicketMark; }
constexpr uint64_t as_ticket(uint64_t number) { return number | kTicketMark | 1; }

}  // namespace ucp::cm
