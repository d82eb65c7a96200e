// Takes one side through its tests: connecting, the passes of each thread, and closing.
#pragma once

#include "tools/common/channel.h"
#include "tools/perftest/plan.h"

namespace tools::perftest {

// Runs the plan and prints its figures. Without a channel, the process talks to itself.
void run_client(const Options& options, const Plan& plan, Channel* channel);

// Answers the tests that the client asks for, until it has no more.
void run_server(const Options& options, Channel& channel);

}  // namespace tools::perftest
