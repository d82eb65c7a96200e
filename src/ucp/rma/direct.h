// Puts and gets that a direct lane carries out without the target's processor. If the lane cannot, or fails on the way,
// they start again as records, in case the endpoint outlives it.
#pragma once

#include "ucp/rma/origin.h"

namespace ucp {

// The access has been checked, and is_direct().
Operation& make_direct_put(const Target& to, ucs::Bytes data);
Operation& make_direct_get(const Target& from, std::span<std::byte> into);

}  // namespace ucp
