// Distances from processors to adapters, on made-up machines.
#include "uct/ib/nearness.h"

#include <gmock/gmock.h>
#include <hwloc.h>
#include <sched.h>

#include "test/gtest/ib_services/in_child.h"
#include "test/gtest/ucs/config_fixture.h"

namespace services_test {
namespace {

constexpr const char* kMachine = "package:2 die:2 pu:1";

class Nearness : public ucs::test::ConfigFixture {
 protected:
  // The adapter mlx5_N is on die N, and die 3 has none. Processor 8 is offline.
  void SetUp() override {
    ConfigFixture::SetUp();
    write_file("mlx5_0/device/local_cpus", "00000000,00000101\n");
    write_file("mlx5_1/device/local_cpus", "2\n");
    write_file("mlx5_2/device/local_cpus", "4\n");
  }

  // Such as "0<1=2", for the adapters in order of distance.
  static std::string ranking(const std::vector<unsigned>& distances) {
    std::multimap<unsigned, size_t> sorted;
    for (size_t i = 0; i < distances.size(); ++i) sorted.emplace(distances[i], i);
    std::string text;
    for (auto next = sorted.begin(); next != sorted.end(); ++next) {
      if (next != sorted.begin()) text += std::prev(next)->first == next->first ? '=' : '<';
      text += std::to_string(next->second);
    }
    return text;
  }

  std::string ranking_from(unsigned long processors) const {
    hwloc_topology_t topology = nullptr;
    hwloc_topology_init(&topology);
    EXPECT_EQ(hwloc_topology_set_synthetic(topology, kMachine), 0);
    EXPECT_EQ(hwloc_topology_load(topology), 0);
    hwloc_bitmap_t place = hwloc_bitmap_alloc();
    hwloc_bitmap_from_ulong(place, processors);
    const std::vector<unsigned> distances = uct::ib::distances_within(topology, place, names_, "/proc/self/cwd");
    hwloc_bitmap_free(place);
    hwloc_topology_destroy(topology);
    return ranking(distances);
  }

  static bool bind_to(int processor) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(processor, &set);
    return sched_setaffinity(0, sizeof set, &set) == 0;
  }

  const std::vector<std::string> names_{"mlx5_0", "mlx5_1", "mlx5_2", "unknown0"};
};

TEST_F(Nearness, TheSameDieBeatsTheSamePackageWhichBeatsTheRest) {
  EXPECT_EQ(ranking_from(0b0001), "0<1<2=3");
  EXPECT_EQ(ranking_from(0b0010), "1<0<2=3");
  EXPECT_EQ(ranking_from(0b1000), "2<0=1=3");
}

TEST_F(Nearness, AnAdapterOfTheWholePackageIsNearerThanOneOfNowhere) {
  write_file("mlx5_2/device/local_cpus", "3\n");
  write_file("mlx5_1/device/local_cpus", "0\n");
  EXPECT_EQ(ranking_from(0b0001), "0<2<1=3");
}

TEST_F(Nearness, AWideBindingCountsEachProcessor) {
  EXPECT_EQ(ranking_from(0b0011), "0=1<2=3");
  EXPECT_EQ(ranking_from(0b1101), "2<0<1<3");
  EXPECT_EQ(ranking_from(0), "0=1=2=3");
}

TEST_F(Nearness, FollowsTheThreadsBinding) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  if (!CPU_ISSET(0, &allowed) || !CPU_ISSET(1, &allowed)) GTEST_SKIP() << "needs processors 0 and 1";
  set_env("HWLOC_SYNTHETIC", kMachine);
  set_env("HWLOC_THISSYSTEM", "1");
  in_child([&] {
    ASSERT_TRUE(bind_to(1));
    EXPECT_EQ(ranking(uct::ib::distances_from_this_thread(names_, "/proc/self/cwd")), "1<0<2=3");
    set_env("HWLOC_SYNTHETIC", "pu:4");  // It is read only once.
    ASSERT_TRUE(bind_to(0));
    EXPECT_EQ(ranking(uct::ib::distances_from_this_thread(names_, "/proc/self/cwd")), "0<1<2=3");
  });
}

TEST_F(Nearness, AdaptersThatThisHostLacksAreEqual) {
  in_child([] { EXPECT_EQ(ranking(uct::ib::distances_from_this_thread({"absent0", "absent1"})), "0=1"); });
}

}  // namespace
}  // namespace services_test
