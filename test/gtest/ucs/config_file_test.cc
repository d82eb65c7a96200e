// Configuration files as people and their editors write them.
#include <gmock/gmock.h>

#include <random>

#include "test/gtest/ucs/config_fixture.h"

namespace ucs::test {
namespace {

using namespace std::string_view_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class ConfigFileTest : public ConfigFixture {
 protected:
  ucs_status_t read_text(std::string_view text) {
    write_file("ucx.conf", text);
    return read();
  }
};

TEST_F(ConfigFileTest, SpellingsOfOneFileAgree) {
  for (const char* text : {
           "UCX_TLS=tcp,self\nUCX_RNDV_THRESH=8K\n",
           "UCX_TLS=tcp,self\r\nUCX_RNDV_THRESH=8K\r\n",
           "UCX_TLS=tcp,self\rUCX_RNDV_THRESH=8K",
           "\xEF\xBB\xBFUCX_TLS=tcp,self\nUCX_RNDV_THRESH=8K\n",
           "\n\n  UCX_TLS = tcp, self \n\t\n\tUCX_RNDV_THRESH\t=\t8K\n\n",
           "ucx_tls=TCP,Self\nUcx_Rndv_Thresh=8kb\n",
           "# Site\n; settings\n[Cluster]\nUCX_TLS=tcp,self # no RDMA\nUCX_RNDV_THRESH=8K ; tuned\n",
           "export UCX_TLS=\"tcp,self\"\nexport UCX_RNDV_THRESH='8K'\n",
           "UCX_TLS=rc\nUCX_TLS=tcp,self\nUCX_RNDV_THRESH=8K\nUCX_IB_SEG_SIZE=3\nMPI_UCX_TLS=rc\n",
       }) {
    SCOPED_TRACE(text);
    ASSERT_EQ(read_text(text), UCS_OK);
    EXPECT_THAT(settings().transports.names, ElementsAre("tcp", "self"));
    EXPECT_EQ(settings().rndv_thresh_inter, 8192);
    EXPECT_EQ(logged_, "");
  }
}

TEST_F(ConfigFileTest, BadValueNamesItsLineUnlessOverridden) {
  EXPECT_EQ(read_text("# one\r\n\r\nUCX_PEER_TIMEOUT=2,5\r\n"), UCS_ERR_INVALID_PARAM);
  EXPECT_THAT(logged_, HasSubstr("'2,5' for UCX_PEER_TIMEOUT in ./ucx.conf:3"));
  set_env("UCX_PEER_TIMEOUT", "2.5");
  EXPECT_EQ(read(), UCS_OK);
}

TEST_F(ConfigFileTest, StrayLinesAreReportedAndTheRestApplies) {
  ASSERT_EQ(read_text("UCX_TLS: rc\nTLS=rc\nUCX_PROTO_INFO=y\n"), UCS_OK);
  EXPECT_THAT(logged_,
              AllOf(HasSubstr("ucx.conf:1: expected UCX_NAME=value"), HasSubstr("ucx.conf:2: the name 'TLS'")));
  EXPECT_TRUE(settings().transports.is_all());
  EXPECT_TRUE(settings().proto_info);
}

TEST_F(ConfigFileTest, SectionsForOneKindOfMachineAreSkipped) {
  ASSERT_EQ(read_text("[A]\nCPU model=Grace\nUCX_BCOPY_BW=1GBs\nUCX_TLS=rc\n[B]\nUCX_PROTO_INFO=y\n"), UCS_OK);
  EXPECT_THAT(logged_, HasSubstr("ucx.conf:4: sections for one kind of machine"));
  EXPECT_THAT(logged_, testing::Not(HasSubstr("ucx.conf:3")));
  EXPECT_TRUE(settings().transports.is_all());
  EXPECT_TRUE(settings().proto_info);
}

TEST_F(ConfigFileTest, AbsentFileIsQuietButAnUnusableOneIsNot) {
  EXPECT_EQ(read(nullptr, "absent.conf"), UCS_OK);
  EXPECT_EQ(logged_, "");
  EXPECT_EQ(read(nullptr, "."), UCS_OK);
  EXPECT_THAT(logged_, HasSubstr(std::strerror(EISDIR)));
  EXPECT_EQ(read(nullptr, "/dev/zero"), UCS_OK);
  EXPECT_THAT(logged_, HasSubstr("too large"));
  EXPECT_EQ(read_text("\xFF\xFEU\0C\0X\0"sv), UCS_OK);
  EXPECT_THAT(logged_, HasSubstr("save it as UTF-8"));
}

TEST_F(ConfigFileTest, RandomFileIsReadOrRefusedWithAReason) {
  constexpr std::array kPieces{
      "UCX_", "MPI_UCX_", "UCX_TLS=", "UCX_RNDV_THRESH=", "CPU ", "export ", "=", "\n", "\r", " ", "#", "[", "]", "\"",
      "tcp",  "8k",       ",",        "\xEF\xBB\xBF"};
  std::mt19937 random(3);
  int refused = 0;
  for (int i = 0; i < 300; ++i) {
    std::string text;
    for (size_t count = random() % 12; count > 0; --count) text += kPieces[random() % kPieces.size()];
    const ucs_status_t status = read_text(text);
    ASSERT_EQ(status, logged_.find("ERROR") == std::string::npos ? UCS_OK : UCS_ERR_INVALID_PARAM) << text;
    refused += status != UCS_OK ? 1 : 0;
  }
  EXPECT_THAT(refused, AllOf(testing::Gt(0), testing::Lt(300)));
}

}  // namespace
}  // namespace ucs::test
