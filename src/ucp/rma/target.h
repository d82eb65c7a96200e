// Put, get and atomics at the side whose memory it is, for every transport. Each checks the token, the
// bounds and the rights before it touches anything, and tells the origin if it refuses.
#pragma once

#include "ucp/proto/wire.h"

namespace ucp {

class Endpoint;

// Returns the refusal, for the caller to pass on.
ucs_status_t store_put(Endpoint& origin, uint64_t token, ucs::Bytes payload);
// For a put that is longer than a record. The region may go at any point, and then the rest is refused.
void begin_long_put(Endpoint& origin, uint64_t token, wire::Range range);
void continue_long_put(Endpoint& origin, ucs::Bytes data);
// Where its next bytes belong. Unless that is empty, the worker is inside the region until it leaves the gate.
std::span<std::byte> open_long_put(Endpoint& origin);
// Takes a run of short puts or gets in one region, as far as nothing is amiss or in the way.
void serve_express(Endpoint& origin, uct::RingReader& ring);
void serve_put_from(Endpoint& origin, uint64_t token, const wire::FarRange& far);
void serve_get(Endpoint& origin, uint64_t token, wire::Range range);
void serve_atomic(Endpoint& origin, uint64_t token, const wire::Atomic& atomic);

}  // namespace ucp
