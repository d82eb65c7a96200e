// Sluice's C++20 interface: contexts, workers, endpoints, listeners, memory and requests.
// <sluice/rpc.hpp> and <sluice/group.hpp> build on it.
#pragma once

#include <sluice/worker.hpp>
