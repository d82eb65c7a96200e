// The syntax of each kind of value.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "ucs/config/options.h"
#include "ucs/config/text.h"
#include "ucs/config/value.h"

namespace ucs::value {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

template <typename Parser>
void expect_refused(Parser parse, std::initializer_list<const char*> texts) {
  for (const char* text : texts) EXPECT_THROW(parse(text), BadValue) << "'" << text << "'";
}

TEST(ConfigValue, Bool) {
  for (const char* text : {"y", "Y", "yes", "ON", "1", "true"}) EXPECT_TRUE(parse_bool(text)) << text;
  for (const char* text : {"n", "No", "off", "0", "FALSE"}) EXPECT_FALSE(parse_bool(text)) << text;
  expect_refused(parse_bool, {"", "2", "yess"});
}

TEST(ConfigValue, Size) {
  EXPECT_EQ(parse_size("0"), 0);
  EXPECT_EQ(parse_size("17B"), 17);
  for (const char* text : {"8192", "8k", "8K", "8kb", "8KB", "8 KiB"}) EXPECT_EQ(parse_size(text), 8192) << text;
  EXPECT_EQ(parse_size("3m"), 3ULL << 20);
  EXPECT_EQ(parse_size("5G"), 5ULL << 30);
  EXPECT_EQ(parse_size("2Tb"), 2ULL << 40);
  EXPECT_EQ(parse_size("INF"), kSizeInf);
  EXPECT_EQ(parse_size("-1"), kSizeInf);
  EXPECT_EQ(parse_size("Auto"), kSizeAuto);
  expect_refused(parse_size, {"", "k", "1.5M", "-2", "8x", "8kk", "8ib", "0x10", "16777216T", "18446744073709551616"});
}

TEST(ConfigValue, Time) {
  EXPECT_EQ(parse_time("3"), 3s);
  EXPECT_EQ(parse_time("2.5S"), 2500ms);
  EXPECT_EQ(parse_time("1.5m"), 90s);
  EXPECT_EQ(parse_time("20 ms"), 20ms);
  EXPECT_EQ(parse_time("20000000.00us"), 20s);
  EXPECT_EQ(parse_time("7ns"), 7ns);
  EXPECT_EQ(parse_time("1e-3"), 1ms);
  EXPECT_EQ(parse_time("inf"), kTimeInf);
  EXPECT_EQ(parse_time("1e300"), kTimeInf);
  expect_refused(parse_time, {"", "s", "-1", "nan", "2,5", "1h"});
}

TEST(ConfigValue, Ports) {
  EXPECT_EQ(parse_ports("0"), PortRange{});
  EXPECT_EQ(parse_ports("5000"), (PortRange{5000, 5000}));
  EXPECT_EQ(parse_ports("5000 - 65535"), (PortRange{5000, 65535}));
  expect_refused(parse_ports, {"", "-5", "5-", "6-5", "0-5", "65536", "1-2-3", "1:2"});
}

TEST(ConfigValue, NameLists) {
  EXPECT_TRUE(parse_names("ALL").is_all());
  EXPECT_TRUE(parse_names("eth0,all").is_all());
  EXPECT_FALSE(parse_names("").allows("eth0"));
  EXPECT_FALSE(parse_names("^all").allows("eth0"));

  const NameList some = parse_names("enP1s0 , mlx5_0:1,");
  EXPECT_THAT(some.names, ElementsAre("enP1s0", "mlx5_0:1"));
  EXPECT_TRUE(some.allows("mlx5_0:1"));
  EXPECT_FALSE(some.allows("enp1s0"));

  const NameList others = parse_names("^lo,^docker0,virbr0");
  EXPECT_THAT(others.names, ElementsAre("lo", "docker0", "virbr0"));
  EXPECT_TRUE(others.allows("eth0"));
  EXPECT_FALSE(others.allows("docker0"));
  EXPECT_FALSE(others.is_all());

  expect_refused(parse_names, {"^", "eth0,^lo", "eth0 eth1", "eth0;eth1"});
}

TEST(ConfigValue, TransportsLoseTheirDecoration) {
  EXPECT_THAT(parse_transports("RC,\\tcp,ud:aux,cuda_copy").names, ElementsAre("rc", "tcp", "ud", "cuda_copy"));
  expect_refused(parse_transports, {"tpc", "^shmm", "\\", ":aux"});
}

TEST(ConfigValue, EditDistance) {
  EXPECT_EQ(text::edit_distance("", "TLS"), 3);
  EXPECT_EQ(text::edit_distance("TLS", "TLS"), 0);
  EXPECT_EQ(text::edit_distance("TSL", "TLS"), 1);
  EXPECT_EQ(text::edit_distance("kitten", "sitting"), 3);
}

TEST(ConfigValue, RandomNumbersSurviveFormatting) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const size_t size = random() << (random() % 64) >> (random() % 64);
    ASSERT_EQ(parse_size(format_size(size)), size);
    const std::chrono::nanoseconds time =
        std::chrono::nanoseconds(random() % 100000) * std::array{1, 1000, 1000000000}[i % 3];
    ASSERT_EQ(parse_time(format_time(time)), time);
  }
}

// Any text is either refused without effect, or gives a value whose printed form means the same.
TEST(ConfigValue, RandomTextIsRefusedOrReadsBack) {
  constexpr std::array kPieces{"0",    "1",   "42",     "65535",  "99999999999", ".",  "-", ",",    ":",
                               "^",    " ",   "\\",     "k",      "M",           "b",  "s", "e",    "inf",
                               "auto", "all", "intra:", "inter:", "tcp",         "sm", "y", "info", "\xff"};
  std::mt19937 random(2);
  for (const Option& option : options()) {
    int accepted = 0;
    for (int i = 0; i < 500; ++i) {
      std::string text;
      for (size_t count = 1 + random() % 4; count > 0; --count) text += kPieces[random() % kPieces.size()];
      Settings parsed;
      try {
        option.parse(text::trim(text), parsed);
      } catch (const BadValue&) {
        ASSERT_EQ(parsed, Settings{}) << option.name << "=" << text;
        continue;
      }
      Settings again;
      option.parse(option.format(parsed), again);
      ASSERT_EQ(again, parsed) << option.name << "=" << text;
      ++accepted;
    }
    EXPECT_GT(accepted, 0) << option.name;
  }
}

}  // namespace
}  // namespace ucs::value
