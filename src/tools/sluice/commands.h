// The subcommands. Each takes the words after its name and returns the exit status, or throws (see run_tool).
#pragma once

#include "tools/common/error.h"

namespace tools {

int run_command(const Words& words);
int doctor_command(const Words& words);
namespace top {
int command(const Words& words);
}
namespace tune {
int command(const Words& words);
}

}  // namespace tools
