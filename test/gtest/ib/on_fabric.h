// Two nodes on test devices that a test has described.
#pragma once

#include "ib/test_fabric.h"
#include "uct/ib/components.h"
#include "uct/node.h"

namespace unit_test {

class OnFabric : public TwoNodes, public testing::WithParamInterface<const char*> {
 protected:
  ~OnFabric() override { a = b = nullptr; }

  static bool is_rc() { return GetParam() == std::string_view("rc"); }

  // Puts a on the first device and b on the second.
  void start(const test_verbs::Plan& plan = test_verbs::Plan()) {
    a = b = nullptr;
    fabric_.emplace(plan);
    a = make_node(plan.devices[0]);
    b = make_node(plan.devices[1]);
  }

  std::shared_ptr<Node> make_node(const test_verbs::DevicePlan& device) {
    options.id = random_id();
    options.devices = {device.name + ":" + std::to_string(device.port)};
    return std::make_shared<Node>(is_rc() ? uct::ib::rc_component() : uct::ib::ud_component(), options);
  }

  // Small and large records both ways, and a read if the lane has them.
  void expect_traffic(End& near) {
    for (End* end : {&near, near.peer}) {
      for (const size_t size : {size_t{8}, end->lane->traits().max_record}) send(*end, size);
    }
    expect_delivery(near, *near.peer);
    expect_delivery(*near.peer, near);
    if (!is_rc()) return;
    const Data source = pattern(1, 100'000);
    Data copy(source.size());
    uct::MemoryKey key{};
    const ucs::Lease lease = near.peer->lane->expose(source, key);
    EXPECT_EQ(finish([&](Outcome& outcome) { return near.lane->get(copy, place_of(source, key), outcome); }), UCS_OK);
    EXPECT_TRUE(copy == source);
  }

  // Lets time pass, with both nodes running.
  void pass(std::chrono::milliseconds duration) {
    const auto end = std::chrono::steady_clock::now() + duration;
    EXPECT_TRUE(until([&] { return std::chrono::steady_clock::now() > end; }));
  }

  NodeOptions options;

 private:
  std::optional<test_verbs::TestFabric> fabric_;
};

inline std::string transport_name(const testing::TestParamInfo<const char*>& info) { return info.param; }

}  // namespace unit_test
