// Finding a way between two ports, or saying why there is none.
#include <gmock/gmock.h>

#include "ib/on_fabric.h"
#include "ucs/util/error.h"
#include "uct/ib/paths.h"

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

TEST_P(Addressing, ASilentNeighbourHoldsUpNobodyElse) {
  plan = test_verbs::Plan(3, 1, true);
  start(plan);
  End& near = join(1);
  const auto third = make_node(plan.devices[2]);
  test_verbs::silence_neighbours(true);
  End& waiting = a->connect(*third, 2);
  expect_traffic(near);
  test_verbs::silence_neighbours(false);
  EXPECT_TRUE(until([&] { return waiting.failure || waiting.send(8); }));
  EXPECT_FALSE(waiting.failure) << waiting.failure_reason;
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

TEST(PortRanking, PutsFasterPortsFirstAndThenNearerOnes) {
  EXPECT_THAT(uct::ib::rank_ports({{25, 0}, {100, 2}, {100, 1}, {25, 0}}, 7), testing::ElementsAre(2, 1, 0, 3));
}

TEST(PortRanking, SharesOutEqualPortsAndKeepsOneInCommon) {
  const std::vector<uct::ib::PortMerit> equal(8, {100, 1});
  for (unsigned processor = 0; processor < 16; ++processor) {
    EXPECT_THAT(uct::ib::rank_ports({equal[0], equal[1]}, processor), testing::ElementsAre(0, 1));
    std::vector<size_t> order = uct::ib::rank_ports(equal, processor);
    EXPECT_THAT(order, testing::UnorderedElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
    EXPECT_EQ(order[0], processor % 8);
    order.resize(uct::ib::kMostRails);
    EXPECT_THAT(order, testing::Contains(0));
  }
}

TEST(PortRanking, PrefersAFasterPairOfPortsToACommonSubnet) {
  const auto port = [](uint32_t gigabits, uint8_t subnet) {
    const std::array<uint8_t, 16> mapped = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, 0, subnet, 1};
    const uct::ib::Gid gid{ucs::load<ucs::IpAddress>(mapped.data()), 0, IBV_GID_TYPE_ROCE_V2, 120};
    return uct::ib::PortIdentity{{0, 0, 0xffff, IBV_MTU_1024, 1, 1, 1, gigabits}, {gid}};
  };
  const auto best = [&](uint32_t gigabits) {
    const uct::ib::Path path =
        uct::ib::choose_paths({port(gigabits, 2), port(25, 1)}, {port(25, 1), port(gigabits, 3)}).paths.at(0);
    return std::pair<int, int>(path.rail, path.remote_rail);
  };
  EXPECT_EQ(best(100), std::pair(0, 1));
  EXPECT_EQ(best(25), std::pair(1, 0));
}

}  // namespace
}  // namespace unit_test
