// The fixtures of the conformance suite, for each transport to instantiate.
#pragma once

#include "uct/node.h"
#include "uct/self/self.h"

namespace unit_test {

struct Variant {
  std::string name;
  const uct::Component* component;
  std::array<std::string, 2> devices = {"lo", "lo"};
  // Makes what must exist for as long as the nodes do.
  std::function<std::shared_ptr<void>()> surroundings = nullptr;
  bool sleeps = false;
};

inline void PrintTo(const Variant& variant, std::ostream* out) { *out << variant.name; }

inline std::string variant_name(const testing::TestParamInfo<Variant>& info) {
  return info.param.name + (info.param.sleeps ? "_sleeping" : "_polling");
}

// Each once between nodes that poll, and once between nodes that sleep.
inline std::vector<Variant> both_ways(const std::vector<Variant>& polling) {
  std::vector<Variant> variants = polling;
  for (const Variant& variant : polling) variants.emplace_back(variant).sleeps = true;
  return variants;
}

class Conformance : public TwoNodes, public testing::WithParamInterface<Variant> {
 protected:
  // For a node whose peer will not answer: on an RDMA fabric, only silence tells it so.
  static constexpr std::chrono::milliseconds kShortTimeout{300};

  Conformance() : surroundings_(GetParam().surroundings ? GetParam().surroundings() : nullptr) { make_nodes(); }
  ~Conformance() override { a = b = nullptr; }

  static bool is_self() { return GetParam().component == &uct::self::component(); }
  // The pair number that a, or else b, gives to the lane.
  static uint64_t pair_at(bool at_a) { return is_self() ? uct::self::kTwoEnded + (at_a ? 6 : 7) : 6; }

  static std::shared_ptr<Node> make_node(size_t side, std::chrono::nanoseconds peer_timeout = 2 * kPatience) {
    const Variant& variant = GetParam();
    NodeOptions options{.sleeps = variant.sleeps, .peer_timeout = peer_timeout, .devices = {variant.devices[side]}};
    // Left to itself it would follow the peer timeout, and each lost packet would cost seconds.
    options.tune = [](ucs::Settings& settings) { settings.rc_timeout = std::chrono::milliseconds(100); };
    return std::make_shared<Node>(*variant.component, options);
  }

  void make_nodes(bool a_is_lower = true) {
    a = make_node(0);
    b = is_self() ? a : make_node(1);
    if ((a->id().uid < b->id().uid) != a_is_lower) std::swap(a, b);
  }

  End& join() { return TwoNodes::join(pair_at(true)); }

  static void wait_for_room(End& end, Waiter& waiter) {
    ASSERT_TRUE(eventually([&] {
      end.fill();
      return end.lane->pending_add(waiter) == UCS_OK;
    }));
  }

 private:
  std::shared_ptr<void> surroundings_;
};

class TwoWorkerConformance : public Conformance {};

}  // namespace unit_test
