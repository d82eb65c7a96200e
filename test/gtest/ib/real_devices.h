// Real devices take the test device's place if SLUICE_TEST_DEVICES names their ports, such as "rxe0:1,rxe1:1", and the
// real libibverbs is preloaded. The first two must reach each other, and so must any third and fourth.
#pragma once

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

namespace test_verbs {

inline std::vector<std::string> real_devices() {
  const char* given = std::getenv("SLUICE_TEST_DEVICES");
  std::istringstream list(given != nullptr ? given : "");
  std::vector<std::string> ports;
  for (std::string port; std::getline(list >> std::ws, port, ',');) {
    ports.push_back(port.substr(0, port.find_last_not_of(" \r\n") + 1));
  }
  return ports;
}

inline bool on_real_devices() { return !real_devices().empty(); }

// The name of a port in UCX_NET_DEVICES.
inline std::string port_name(size_t index) {
  return on_real_devices() ? real_devices().at(index) : "test" + std::to_string(index) + ":1";
}

}  // namespace test_verbs
