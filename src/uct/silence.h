// How the transports between hosts watch for a peer that has stopped answering.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>

#include "ucs/util/error.h"

namespace uct {

// The time between two looks at each connection.
inline std::chrono::nanoseconds patrol_period(std::chrono::nanoseconds peer_timeout) {
  using namespace std::chrono_literals;
  return std::clamp<std::chrono::nanoseconds>(peer_timeout / 10, 1ms, 1s);
}

inline std::string silence_text(std::chrono::duration<double> peer_timeout) {
  return fmt::format("it has not answered for {:g} s (UCX_PEER_TIMEOUT)", peer_timeout.count());
}

}  // namespace uct
