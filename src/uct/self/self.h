// The transport from a worker to itself. Records wait in a private ring until the next progress call,
// so that no callback runs inside a send.
#pragma once

#include "uct/registry.h"

namespace uct::self {

// A lane whose pair number has this bit is joined to the one whose number differs in the lowest bit.
// Any other lane is joined to itself.
inline constexpr uint64_t kTwoEnded = uint64_t{1} << 63;

const Component& component();

}  // namespace uct::self
