// Distances from processors to adapters, on made-up machines.
#include "uct/ib/nearness.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <hwloc.h>
#include <sched.h>

#include "test/gtest/ib_services/in_child.h"
#include "test/gtest/ucs/config_fixture.h"

namespace services_test {
namespace {

std::string xml_object(const char* type, unsigned index, unsigned processors, const std::string& children = {}) {
  return fmt::format(R"(<object type="{0}" os_index="{1}" cpuset="{2:#x}" complete_cpuset="{2:#x}" nodeset="0x1" )"
                     R"(complete_nodeset="0x1">{3}</object>)",
                     type, index, processors, children);
}

std::string xml_adapter(const char* name, unsigned bus) {
  return fmt::format(R"(<object type="PCIDev" pci_busid="0000:{:02x}:00.0" pci_type="0207 [15b3:1017] [15b3:0007] 00">)"
                     R"(<object type="OSDev" name="{}" osdev_type="3"/></object>)",
                     bus, name);
}

std::string xml_die(unsigned index, const std::string& adapters) {
  return xml_object("Die", index, 1U << index, xml_object("PU", index, 1U << index) + adapters);
}

// Two packages of two dies, with one processor each. The adapter mlx5_N is on die N; die 3 has none.
std::string xml_machine() {
  const std::string packages =
      xml_object("Package", 0, 0x3, xml_die(0, xml_adapter("mlx5_0", 1)) + xml_die(1, xml_adapter("mlx5_1", 2))) +
      xml_object("Package", 1, 0xc, xml_die(2, xml_adapter("mlx5_2", 3)) + xml_die(3, ""));
  return "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n"
         "<topology version=\"2.0\">" +
         xml_object("Machine", 0, 0xf, xml_object("NUMANode", 0, 0xf) + packages) + "</topology>\n";
}

class Nearness : public ucs::test::ConfigFixture {
 protected:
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
    const std::string xml = xml_machine();
    hwloc_topology_t topology = nullptr;
    hwloc_topology_init(&topology);
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_ALL);
    EXPECT_EQ(hwloc_topology_set_xmlbuffer(topology, xml.c_str(), static_cast<int>(xml.size() + 1)), 0);
    EXPECT_EQ(hwloc_topology_load(topology), 0);
    hwloc_bitmap_t place = hwloc_bitmap_alloc();
    hwloc_bitmap_from_ulong(place, processors);
    const std::vector<unsigned> distances = uct::ib::distances_within(topology, place, names_);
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

TEST_F(Nearness, AWideBindingCountsEachProcessor) {
  EXPECT_EQ(ranking_from(0b0011), "0=1<2=3");
  EXPECT_EQ(ranking_from(0b1101), "2<0<1<3");
  EXPECT_EQ(ranking_from(0), "0=1=2=3");
}

TEST_F(Nearness, FollowsTheThreadsBinding) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  if (!CPU_ISSET(0, &allowed) || !CPU_ISSET(1, &allowed)) GTEST_SKIP() << "needs processors 0 and 1";
  write_file("machine.xml", xml_machine());
  set_env("HWLOC_XMLFILE", "machine.xml");
  set_env("HWLOC_THISSYSTEM", "1");
  in_child([&] {
    ASSERT_TRUE(bind_to(1));
    EXPECT_EQ(ranking(uct::ib::distances_from_this_thread(names_)), "1<0<2=3");
    std::filesystem::remove("machine.xml");  // It is read only once.
    ASSERT_TRUE(bind_to(0));
    EXPECT_EQ(ranking(uct::ib::distances_from_this_thread(names_)), "0<1<2=3");
  });
}

TEST_F(Nearness, AdaptersThatThisHostLacksAreEqual) {
  in_child([] { EXPECT_EQ(ranking(uct::ib::distances_from_this_thread({"absent0", "absent1"})), "0=1"); });
}

}  // namespace
}  // namespace services_test
