// One run: a seed chooses the hosts, their faults and what their users do. Then the faults end, and all must finish.
#pragma once

#include <cstdint>

namespace sim {

// Ends the program if an invariant does not hold. Returns a number that depends on every choice made.
uint64_t run(uint64_t seed);

}  // namespace sim
