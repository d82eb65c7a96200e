// What travels on a TCP lane's socket, in the byte order of the hosts, which the protocol word checks.
//
// The called worker speaks first, so a caller that has reached the wrong process says nothing at all:
//   Challenge  ->   who it is, and a fresh number
//   <-  Greeting    the lane's key, and proof of the secret
//   Answer     ->   a verdict, and its own proof
// The secret itself never travels, and no proof is good for a second connection. Records follow.
#pragma once

#include <array>
#include <cstdint>

#include "uct/record_reader.h"

namespace uct::tcp {

inline constexpr uint64_t kProtocol = 0x01'706374'65636c73;  // "slcetcp", version 1.

using Proof = std::array<uint8_t, 16>;

struct Challenge {
  uint64_t protocol = kProtocol;
  uint64_t callee = 0;
  uint64_t nonce = 0;
};

struct Greeting {
  uint64_t protocol = kProtocol;
  uint64_t caller = 0;
  uint64_t pair = 0;
  uint64_t nonce = 0;
  Proof proof{};
};

enum class Verdict : uint64_t {
  kNone,  // In a Greeting's proof.
  kAccepted,
  kCrossed,  // The callee's own greeting for this lane is on its way.
};

struct Answer {
  Verdict verdict = Verdict::kNone;
  Proof proof{};
};

Proof prove(uint64_t secret, const Challenge& challenge, const Greeting& greeting, Verdict verdict);

// Longer records are kBulk, and are passed on piece by piece.
inline constexpr size_t kMaxRecord = size_t{32} << 10;
inline constexpr size_t kMaxBulk = size_t{1} << 20;

using Header = RecordHeader;

static_assert(sizeof(Challenge) == 24 && sizeof(Greeting) == 48 && sizeof(Answer) == 24);
static_assert(kMaxRecord >= kLeastMaxRecord && kMaxBulk < size_t{1} << 24);

}  // namespace uct::tcp
