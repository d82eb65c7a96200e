// Replays a workload against measured costs, under several policies for choosing protocols.
#pragma once

#include "tools/sluice/tune/record.h"

namespace tools::tune {

// Returns the report, which depends on nothing else. A record with no traffic gets a workload made from the seed.
std::string simulate(Record record, uint64_t seed);

}  // namespace tools::tune
