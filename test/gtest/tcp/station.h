// The conformance suite's node with a TCP transport, for tests that say which sides make progress.
#pragma once

#include "uct/node.h"
#include "uct/tcp/transport.h"

namespace uct::tcp {

using unit_test::End;
using unit_test::Node;
using unit_test::pattern;
using unit_test::Record;

inline Node station(std::chrono::nanoseconds timeout = unit_test::NodeOptions{}.peer_timeout) {
  return Node(component(), {.peer_timeout = timeout});
}

// Progresses only these nodes, and ends the test at the deadline.
template <typename Condition>
void drive(std::initializer_list<Node*> nodes, Condition done) {
  const bool reached = unit_test::eventually([&] {
    for (Node* node : nodes) node->step();
    return done();
  });
  if (!reached) throw std::runtime_error("gave up waiting at the deadline");
}

}  // namespace uct::tcp
