// The records that endpoints exchange over a lane. Both ends have the same byte order, since an address
// with the other order is refused.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "ucs/util/error.h"
#include "uct/lane.h"

namespace ucp::wire {

// With the meaning of each record's word, and its payload.
enum Kind : uct::Kind {
  kData = uct::kBulk,  // Flow; the next bytes of that flow's oldest transfer.
  kAbandon,            // Flow; Status. Ends that transfer early.

  // The word of a message is its tag, its AmWord, or nothing for a stream.
  kTag,          // Body.
  kAm,           // Body, then header.
  kStream,       // Body. The word is its offset within one send.
  kTagOffer,     // Offer.
  kAmOffer,      // Offer, then header.
  kStreamOffer,  // Offer.
  kTagSync,      // Offer id, then body.
  kPull,         // Offer id; the offset from which to send its body as kPulled data.
  kDone,         // Offer id; Status. The receiver has no more use for the sender's buffer. May follow kPull.
  kRetract,      // Offer id. Asks for kDone, with UCS_ERR_CANCELED if that tagged message is still unmatched.

  kThrottle,  // Pressure.
  kClosed,    // RmaOrder::unanswered_taken; non-zero if nothing more will follow. That end's user has closed.

  // The word of a one-sided operation is the token of the target's region.
  kPut,      // Address, then bytes. Answered only by kFault.
  kLongPut,  // Range. The bytes follow as kStored data. Answered only by kFault.
  kPutFrom,  // FarRange. The target reads the bytes from the origin, and sends kAnswer.
  kGet,      // Range. Answered by kGotten data, or by kAnswer if it fails.
  kAtomic,   // Atomic. Answered by kAnswer if it fetches, and otherwise only by kFault.
  kFlush,    // Answered by kAnswer.
  kAnswer,   // The value fetched; Status. Answers come in the order of their questions.
  kFault,    // Nothing; Status.
  kWrite,    // Like kPut, but not counted. A direct lane carries it out itself, so it arrives only after a failover.

  kAddress,  // Nothing; the sender's worker address, at which to call it if this lane breaks.
  // On a lane that may take a broken one's place.
  kResume,    // The endpoints' pair number; Standing. The caller's first record.
  kStanding,  // The number of the choice that fell on this lane; Standing.
  kRemains,   // How many more bytes will follow; the next of those that the broken lane did not deliver.
  kCaughtUp,  // Nothing; Status, of any kWrite that was refused. The sender has sent and handled all of those.
};

constexpr Kind offer_for(Kind message) { return static_cast<Kind>(message + (kTagOffer - kTag)); }
constexpr Kind message_for(Kind offer) { return static_cast<Kind>(offer - (kTagOffer - kTag)); }

// Each has one transfer in motion at a time, but they interleave.
enum Flow : uint64_t { kPushed, kPulled, kGotten, kStored };

// Announces a body that does not travel in the same record.
struct Offer {
  enum Flags : uint32_t {
    kPush = 1,    // It follows at once, as kPushed data.
    kPieces = 2,  // Each data record is one call of a generic datatype's pack.
    kEager = 4,   // An active message whose handler expects the body. The sender's later operations wait for it.
  };

  uint64_t length;
  uint64_t id;       // Zero if the sender wants no answer.
  uint64_t address;  // Where the receiver may read it in the sender's memory, or zero.
  uint32_t flags;
  std::array<uint32_t, uct::kExposedKeyWords> key{};  // What opens `address` to a direct lane.
};

struct AmWord {
  uint16_t id;
  uint16_t wants_reply;
  uint32_t header_length;
};

// What a receiver over its budget asks of a sender.
enum Pressure : uint8_t {
  kOfferOnly = 1,  // Send tags and streams by rendezvous.
  kHoldAms = 2,    // Keep active messages back. Their handlers may not expect a rendezvous.
};

struct Range {
  uint64_t address;
  uint64_t length;
};

struct FarRange {
  Range range;
  uint64_t source;
};

struct Atomic {
  uint64_t address;
  uint64_t operand;
  uint64_t replacement;  // For compare-and-swap, whose operand is the comparand.
  uint32_t opcode;       // A ucp_atomic_op_t.
  uint16_t size;
  uint16_t fetch;
};

struct Position {
  uint64_t lane;  // Its identity, or zero.
  uct::Intake received{};
};

struct Standing {
  Position broken;
  Position successor;  // One that broke in its turn, when the peer may have gone over to it already.
};

using Status = int64_t;

static_assert(sizeof(Offer) == 48 && sizeof(AmWord) == 8 && sizeof(FarRange) == 24 && sizeof(Atomic) == 32);
static_assert(sizeof(Standing) == 48);

static_assert(std::endian::native == std::endian::little, "the id is the low end of an AmWord");

// A longer active message is offered even if it is eager, so that the receiver can wait until it has room.
inline constexpr size_t kLongestPushedAm = size_t{2} << 20;
inline constexpr size_t kMaxAmHeader = 8192;
static_assert(sizeof(Offer) + kMaxAmHeader <= uct::kLeastMaxRecord);

// Whatever a peer sent is checked with this before it is used. The exception fails that endpoint.
[[noreturn, gnu::cold, gnu::noinline]] inline void reject() {
  throw ucs::Error(UCS_ERR_IO_ERROR, "it sent a malformed record");
}
inline void expect(bool well_formed) {
  if (!well_formed) [[unlikely]]
    reject();
}

template <typename T>
T take(ucs::Bytes& payload) {
  T value{};
  expect(ucs::take(payload, value));
  return value;
}

inline ucs_status_t take_status(ucs::Bytes payload) {
  const auto status = take<Status>(payload);
  expect(status <= UCS_OK && status > UCS_ERR_LAST);
  return static_cast<ucs_status_t>(status);
}

}  // namespace ucp::wire
