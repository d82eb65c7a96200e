// Finds NAME=value pairs in configuration files and in the environment, without judging them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ucs {

struct Assignment {
  std::string name;  ///< In upper case, without "UCX_" or the program's prefix.
  std::string value;
  std::string origin;  ///< For messages, such as "UCX_TLS in /etc/ucx/ucx.conf:3".
};

/// The assignments of every source, with those that take precedence last. `prefix` is a program's own, such as "MPI",
/// and `filename` one more file; either may be empty. Lines that make no sense are described in `complaints`.
std::vector<Assignment> collect_assignments(std::string_view prefix, const std::string& filename,
                                            std::vector<std::string>& complaints);

}  // namespace ucs
