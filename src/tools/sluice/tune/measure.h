// Times each protocol between two processes on this machine. A protocol is forced by a hint, so what is timed is just
// what that hint would give.
#pragma once

#include "tools/sluice/tune/record.h"

namespace tools::tune {

using Cores = std::array<int, 2>;

// The first two that this process may use, or its only one twice.
Cores usual_cores();

// The name that hints have for that transport/device, or empty if two processes of one host cannot stand for its peers.
std::string measurable_lane(std::string_view lane);

// Leaves out the rounds in which other work took the cores.
Costs measure(const std::vector<Cell>& cells, size_t rounds, Cores cores);

}  // namespace tools::tune
