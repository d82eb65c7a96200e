// Reading, changing and printing settings, and what the user is told.
#include <gmock/gmock.h>

#include "test/gtest/ucs/config_fixture.h"
#include "ucs/config/options.h"
#include "ucs/log/log.h"

namespace ucs::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

using ConfigTest = ConfigFixture;

TEST_F(ConfigTest, DefaultsAreQuiet) {
  EXPECT_EQ(settings(), Settings{});
  EXPECT_EQ(logged_, "");
}

TEST_F(ConfigTest, EachVariableReachesItsField) {
  set_env("UCX_LOG_LEVEL", "Diag");
  set_env("UCX_LOG_FILE", "stderr");
  set_env("UCX_WARN_UNUSED_ENV_VARS", "n");
  set_env("UCX_TLS", " ^TCP ");
  set_env("UCX_NET_DEVICES", "eth2");
  set_env("UCX_SHM_DEVICES", "");
  set_env("UCX_SELF_DEVICES", "memory");
  set_env("UCX_RNDV_THRESH", "4k,inter:inf");
  set_env("UCX_MAX_UNEXPECTED", "1G");
  set_env("UCX_PEER_TIMEOUT", "1.5");
  set_env("UCX_TCP_PORT_RANGE", "7000-7010");
  set_env("UCX_PROTO_INFO", "used");
  ASSERT_EQ(read(), UCS_OK);
  Settings expected;
  expected.log_level = UCS_LOG_LEVEL_DIAG;
  expected.log_file = "stderr";
  expected.warn_unused_env_vars = false;
  expected.transports = {true, {"tcp"}};
  expected.net_devices = {false, {"eth2"}};
  expected.shm_devices = {false, {}};
  expected.self_devices = {false, {"memory"}};
  expected.rndv_thresh_intra = 4096;
  expected.rndv_thresh_inter = kSizeInf;
  expected.max_unexpected = 1 << 30;
  expected.peer_timeout = 1500ms;
  expected.tcp_port_range = {7000, 7010};
  expected.proto_info = true;
  EXPECT_EQ(settings(), expected);
}

TEST_F(ConfigTest, EachSourceOverridesTheOnesBefore) {
  const auto winner = [&] { return read("MPI", "named.conf") == UCS_OK ? settings().max_unexpected : 0; };
  set_env("UCX_CONFIG_DIR", "site");
  write_file("home/ucx.conf", "UCX_MAX_UNEXPECTED=1");
  EXPECT_EQ(winner(), 1);
  write_file("site/ucx.conf", "UCX_MAX_UNEXPECTED=2");
  EXPECT_EQ(winner(), 2);
  write_file("ucx.conf", "UCX_MAX_UNEXPECTED=3");
  EXPECT_EQ(winner(), 3);
  write_file("named.conf", "UCX_MAX_UNEXPECTED=4");
  EXPECT_EQ(winner(), 4);
  write_file("named.conf", "MPI_UCX_MAX_UNEXPECTED=5\nUCX_MAX_UNEXPECTED=4");
  EXPECT_EQ(winner(), 5);
  set_env("UCX_MAX_UNEXPECTED", "6");
  set_env("OSHMEM_UCX_MAX_UNEXPECTED", "99");
  EXPECT_EQ(winner(), 6);
  set_env("MPI_UCX_MAX_UNEXPECTED", "7");
  EXPECT_EQ(winner(), 7);
  EXPECT_EQ(logged_, "");
}

TEST_F(ConfigTest, MisspeltValueListsTheValidOnesAndChangesNothing) {
  set_env("UCX_NET_DEVICES", "eth0");
  set_env("UCX_TLS", "self,tpc");
  EXPECT_EQ(read(), UCS_ERR_INVALID_PARAM);
  EXPECT_THAT(logged_, AllOf(HasSubstr("UCX_TLS in the environment"), HasSubstr("'tpc'"), HasSubstr(", tcp, ")));
  EXPECT_EQ(std::count(logged_.begin(), logged_.end(), '\n'), 1);
  EXPECT_EQ(settings(), Settings{});

  EXPECT_EQ(modify("LOG_LEVEL", "verbose"), UCS_ERR_INVALID_PARAM);
  EXPECT_THAT(logged_, HasSubstr("fatal, error, warn, diag, info, debug"));
}

TEST_F(ConfigTest, AmbiguousOrUselessValuesAreRefused) {
  for (const char* value : {"8,192", "", "intro:1k", "intra:1k,intra:2k"}) {
    EXPECT_EQ(modify("RNDV_THRESH", value), UCS_ERR_INVALID_PARAM) << value;
  }
  EXPECT_EQ(modify("PEER_TIMEOUT", "0"), UCS_ERR_INVALID_PARAM);
  EXPECT_EQ(settings(), Settings{});
}

TEST_F(ConfigTest, AutoMeansTheDefault) {
  for (const char* name : {"RNDV_THRESH", "MAX_UNEXPECTED", "PEER_TIMEOUT", "PROTO_INFO"}) {
    ASSERT_EQ(modify(name, "1"), UCS_OK);
    ASSERT_EQ(modify(name, "AUTO"), UCS_OK);
    EXPECT_EQ(settings(), Settings{}) << name;
  }
}

TEST_F(ConfigTest, MisspeltVariableGetsTheNearestName) {
  for (const auto& [wrong, right] : std::map<std::string, std::string>{{"UCX_TSL", "UCX_TLS"},
                                                                       {"UCX_LOG", "UCX_LOG_LEVEL or UCX_LOG_FILE"},
                                                                       {"UCX_NET_DEVICE", "UCX_NET_DEVICES"},
                                                                       {"UCX_RNDV_THRESHOLD", "UCX_RNDV_THRESH"},
                                                                       {"UCX_TCP_PORT_RANG", "UCX_TCP_PORT_RANGE"}}) {
    set_env(wrong, "1");
    ASSERT_EQ(read(), UCS_OK);
    EXPECT_THAT(logged_, AllOf(HasSubstr("WARN"), HasSubstr(wrong + " in"), HasSubstr("did you mean " + right + "?")));
    set_env(wrong, nullptr);
  }
}

TEST_F(ConfigTest, UnknownVariableIsReportedOnceAndCanBeSilenced) {
  set_env("UCX_ZZZZZZZZ", "1");
  ASSERT_EQ(read(), UCS_OK);
  EXPECT_THAT(logged_, AllOf(HasSubstr("UCX_ZZZZZZZZ"), Not(HasSubstr("did you mean"))));
  ASSERT_EQ(read("MPI"), UCS_OK);
  EXPECT_EQ(logged_, "");

  set_env("UCX_YYYYYYYY", "1");
  set_env("UCX_WARN_UNUSED_ENV_VARS", "n");
  ASSERT_EQ(read(), UCS_OK);
  EXPECT_EQ(logged_, "");
}

TEST_F(ConfigTest, ModifyAcceptsWhatClientsSet) {
  for (const char* name : {"HANDLE_ERRORS", "CM_REUSEADDR", "AF_PRIO", "MAX_RMA_RAILS", "ADDRESS_VERSION", "RC_FENCE",
                           "IB_FORK_INIT", "DC_MLX5_TX_POLICY", "MEMTYPE_CACHE", "CUDA_COPY_BW"}) {
    EXPECT_EQ(modify(name, "anything"), UCS_OK);
    EXPECT_EQ(logged_, "");
  }
  EXPECT_EQ(modify("TSL", "tcp"), UCS_OK);
  EXPECT_THAT(logged_, HasSubstr("did you mean UCX_TLS?"));
  EXPECT_EQ(settings(), Settings{});

  EXPECT_EQ(modify("ucx_tls", "tcp"), UCS_OK);
  EXPECT_THAT(settings().transports.names, ElementsAre("tcp"));
}

TEST_F(ConfigTest, TheWholeConfigurationOfThePackagedUcxIsAcceptedQuietly) {
  if (access("/usr/bin/ucx_info", X_OK) != 0) GTEST_SKIP() << "UCX's own ucx_info is not installed (package ucx-utils)";
  ASSERT_EQ(std::system("/usr/bin/ucx_info -f > stock.conf"), 0);
  ASSERT_THAT(read_file("stock.conf"), HasSubstr("\nUCX_ZCOPY_THRESH="));
  EXPECT_EQ(read(nullptr, "stock.conf"), UCS_OK);
  EXPECT_EQ(logged_, "");
}

TEST_F(ConfigTest, LogSettingsApplyAtOnce) {
  ASSERT_EQ(modify("LOG_LEVEL", "debug"), UCS_OK);
  EXPECT_TRUE(log::enabled(UCS_LOG_LEVEL_DEBUG));

  set_env("UCX_LOG_FILE", "out.log");
  set_env("UCX_TLS", "tpc");
  EXPECT_EQ(read(), UCS_ERR_INVALID_PARAM);
  EXPECT_EQ(logged_, "");
  EXPECT_THAT(read_file("out.log"), HasSubstr("'tpc'"));
}

TEST_F(ConfigTest, PrintFollowsItsFlags) {
  ASSERT_EQ(modify("TLS", "^tcp,rc"), UCS_OK);
  EXPECT_EQ(print(0), "");
  EXPECT_EQ(print(UCS_CONFIG_PRINT_HEADER), "#\n# A title\n#\n");
  EXPECT_THAT(print(UCS_CONFIG_PRINT_CONFIG), testing::MatchesRegex("(UCX_[A-Z_]+=[^\n]*\n)+"));
  EXPECT_THAT(print(UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_DOC), HasSubstr("# syntax: list\nUCX_TLS=^tcp,rc\n"));
  EXPECT_THAT(print(UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_COMMENT_DEFAULT),
              AllOf(StartsWith("# UCX_LOG_LEVEL=WARN\n"), HasSubstr("\nUCX_TLS=^tcp,rc\n")));
}

TEST_F(ConfigTest, PrintedSettingsReadBack) {
  ASSERT_EQ(modify("RNDV_THRESH", "intra:3000,inter:2M"), UCS_OK);
  ASSERT_EQ(modify("SHM_DEVICES", ""), UCS_OK);
  const Settings before = settings();
  write_file("ucx.conf", print(UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_DOC));
  ASSERT_EQ(read(), UCS_OK);
  EXPECT_EQ(settings(), before);
  EXPECT_EQ(logged_, "");
}

TEST_F(ConfigTest, TheManualHasExactlyTheRowsOfTheTable) {
  std::string table = "|---|---|---|---|\n";
  for (const Option& option : options()) {
    const std::string value = option.format(Settings{});
    table += fmt::format("| `UCX_{}` | {} | {} | {} |\n", option.name, option.syntax,
                         value.empty() ? "none" : "`" + value + "`", option.doc);
  }
  EXPECT_TRUE(read_file(SLUICE_SOURCE_DIR "/docs/settings.md").find(table + "\n") != std::string::npos)
      << "docs/settings.md should hold:\n"
      << table;
}

}  // namespace
}  // namespace ucs::test
