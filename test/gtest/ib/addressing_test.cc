// Finding a way between two ports, or saying why there is none.
#include <gmock/gmock.h>

#include "ib/on_fabric.h"
#include "ucs/util/error.h"

namespace unit_test {
namespace {

class Addressing : public OnFabric {
 protected:
  void expect_a_way() {
    start(plan);
    ASSERT_EQ(obstacle(), "");
    expect_traffic(join(1));
    std::swap(a, b);
    expect_traffic(join(2));
  }

  void expect_no_way() {
    options.peer_timeout = std::chrono::milliseconds(200);
    try {
      start(plan);
      if (!obstacle().empty()) return;
      const End& end = a->connect(*b, 1);
      EXPECT_TRUE(until([&] { return end.failure.has_value(); }));
      EXPECT_EQ(end.failure, UCS_ERR_UNREACHABLE);
    } catch (const ucs::Error& error) {
      EXPECT_EQ(error.status(), UCS_ERR_UNREACHABLE) << error.what();
    }
  }

  std::string obstacle() { return a->transport().obstacle(b->id().uid, b->transport().address()); }

  void use_roce(const std::map<int, test_verbs::Gid>& first, const std::map<int, test_verbs::Gid>& second) {
    plan = test_verbs::Plan(2, 1, true);
    plan.devices[0].gids = first;
    plan.devices[1].gids = second;
  }

  test_verbs::Plan plan;
};

INSTANTIATE_TEST_SUITE_P(Ib, Addressing, testing::Values("rc", "ud"), transport_name);

TEST_P(Addressing, FindsTheCommonSubnetAtDifferentIndexes) {
  use_roce({{0, {"::ffff:10.0.1.1"}}, {3, {"::ffff:10.0.2.1", 1}}, {4, {"::ffff:10.0.2.1"}}},
           {{1, {"::ffff:10.0.3.2"}}, {2, {"fd00:1::2"}}, {9, {"::ffff:10.0.2.2"}}});
  expect_a_way();
}

TEST_P(Addressing, MakesDoWithIpv6OrRoceVersionOne) {
  use_roce({{0, {"fe80::1"}}, {2, {"::ffff:10.0.1.1"}}}, {{1, {"fe80::2"}}});
  expect_a_way();
  use_roce({{0, {"fd00:2::1"}}, {5, {"fd00:1::1"}}}, {{1, {"fd00:1::2"}}});
  expect_a_way();
  use_roce({{0, {"fe80::1", 1}}, {1, {"fe80::1"}}}, {{0, {"fe80::2", 1}}});
  expect_a_way();
}

TEST_P(Addressing, KeepsToTheGidIndexThatItIsGiven) {
  use_roce({{0, {"::ffff:10.0.1.1"}}, {1, {"::ffff:10.0.2.1"}}, {2, {"fe80::1"}}},
           {{0, {"::ffff:10.0.1.2"}}, {1, {"::ffff:10.0.3.2"}}, {2, {"fe80::2"}}});
  options.tune = [](ucs::Settings& settings) { settings.ib_gid_index = 2; };
  expect_a_way();
  options.tune = [](ucs::Settings& settings) { settings.ib_gid_index = 1; };
  expect_no_way();
}

TEST_P(Addressing, FindsThePartitionAtDifferentIndexes) {
  plan.devices[0].pkeys = {0x7fff, 0, 0x8005};
  plan.devices[1].pkeys = {0x7fff, 0x8005};
  expect_a_way();
}

TEST_P(Addressing, KeepsToThePartitionThatItIsGiven) {
  plan.devices[0].pkeys = {0x8001, 0x8007};
  plan.devices[1].pkeys = {0x8002, 0x8003, 0x0007};
  options.tune = [](ucs::Settings& settings) { settings.ib_pkey = 0x8007; };
  expect_a_way();
  plan.devices[0].pkeys = {0x8001, 0x0007};
  start(plan);
  EXPECT_NE(obstacle(), "") << "two limited members cannot talk";
}

TEST_P(Addressing, AgreesOnTheSmallerLimits) {
  plan.devices[0].max_reads = 16;
  plan.devices[0].max_inline = 512;
  plan.devices[1].max_reads = 1;
  plan.devices[1].max_message = 32768;
  for (const unsigned mtu : {256, 2048}) {
    plan.devices[1].mtu = mtu;
    expect_a_way();
  }
}

TEST_P(Addressing, UsesASecondPortAndARoutingHeaderWhereOneIsRequired) {
  plan.devices[1].port = 2;
  plan.devices[1].grh_required = true;
  expect_a_way();
}

TEST_P(Addressing, SeesThatOtherFabricsAreOutOfReach) {
  plan.devices[1] = test_verbs::Plan(2, 1, true).devices[1];
  start(plan);
  EXPECT_NE(obstacle(), "");
  // The same LID, in another subnet.
  plan.devices[1] = test_verbs::Plan(4, 2).devices[2];
  expect_no_way();
  use_roce({{0, {"::ffff:10.0.1.1"}}}, {{0, {"fd00:1::2"}}});
  expect_no_way();
}

}  // namespace
}  // namespace unit_test
