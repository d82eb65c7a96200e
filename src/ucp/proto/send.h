// The sender's side of a message that could not go out as one record at once: tags, active messages
// and streams alike, in any datatype and by any protocol.
#pragma once

#include "ucp/core/task.h"
#include "ucp/proto/selection.h"
#include "ucp/proto/wire.h"
#include "ucs/util/hash_map.h"

namespace ucp {

struct Envelope {
  wire::Kind kind;
  uint64_t word;
  ucs::Bytes header{};  // Copied.
  Demand demand = Demand::kAny;
  bool synchronous = false;  // Complete only once a receive has matched.
};

// Throws if the buffer is not valid.
Operation& make_send(Endpoint& endpoint, const Envelope& envelope, UserData data);

// The receiver's answers to an offer.
void on_pull(Endpoint& endpoint, uint64_t id, uint64_t offset);
void on_done(Endpoint& endpoint, uint64_t id, ucs_status_t status);

// A worker's sends that wait for such an answer.
struct OpenOffers {
  uint64_t last_id = 0;
  ucs::HashMap<Operation*> by_id;
};

}  // namespace ucp
