// Put, get and atomics at the side whose memory it is, for every transport. Each checks the token, the
// bounds and the rights before it touches anything, and tells the origin if it refuses.
#pragma once

#include "ucp/proto/wire.h"

namespace ucp {

class Endpoint;

// Returns the refusal, for the caller to pass on.
ucs_status_t store_put(Endpoint& origin, uint64_t token, ucs::Bytes payload);
// Takes a run of short puts or gets in one region, as far as nothing is amiss or in the way.
void serve_express(Endpoint& origin, uct::RingReader& ring);
void serve_put_from(Endpoint& origin, uint64_t token, const wire::FarRange& far);
void serve_get(Endpoint& origin, uint64_t token, wire::Range range);
void serve_atomic(Endpoint& origin, uint64_t token, const wire::Atomic& atomic);

}  // namespace ucp
