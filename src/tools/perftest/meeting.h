// How a client and a server that are separate commands find each other.
#pragma once

#include "tools/common/channel.h"
#include "tools/perftest/options.h"

namespace tools::perftest {

Channel call_server(const Options& options);

// Waits for one client, and says so on stdout.
Channel accept_client(const Options& options);

}  // namespace tools::perftest
