// The log's lines, levels and files, and the texts of status codes.
#include "ucs/log/log.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <thread>

#include "test/gtest/ucs/config_fixture.h"
#include "ucs/log/sink.h"
#include "ucs/log/status.h"

namespace {
struct Counted {
  int* times_formatted;
};
}  // namespace

template <>
struct fmt::formatter<Counted> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const Counted& counted, format_context& context) {
    return fmt::format_to(context.out(), "{}", ++*counted.times_formatted);
  }
};

namespace ucs::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::MatchesRegex;

using LogTest = ConfigFixture;

TEST_F(LogTest, FailLogsOneLineAndReturnsItsStatus) {
  EXPECT_EQ(capture([] { return fail(UCS_ERR_BUSY, "port {} is {}", 80, "taken"); }), UCS_ERR_BUSY);
  EXPECT_THAT(logged_, MatchesRegex(R"(\[[0-9]+\.[0-9]{6}\] \[[^ ]*:)" + std::to_string(getpid()) +
                                    "\\] sluice ERROR port 80 is taken\n"));
}

TEST_F(LogTest, MessagesBelowTheLevelAreNotEvenFormatted) {
  log::set_file("levels.log");
  for (const auto level : {UCS_LOG_LEVEL_FATAL, UCS_LOG_LEVEL_ERROR, UCS_LOG_LEVEL_WARN, UCS_LOG_LEVEL_DIAG,
                           UCS_LOG_LEVEL_INFO, UCS_LOG_LEVEL_DEBUG}) {
    log::set_level(level);
    int count = 0;
    log::error("{}", Counted{&count});
    log::warn("{}", Counted{&count});
    log::diag("{}", Counted{&count});
    log::info("{}", Counted{&count});
    log::debug("{}", Counted{&count});
    EXPECT_EQ(count, level);
  }
  EXPECT_THAT(read_file("levels.log"), AllOf(HasSubstr("ERROR 1\n"), HasSubstr("WARN  2\n"), HasSubstr("DIAG  3\n"),
                                             HasSubstr("INFO  4\n"), HasSubstr("DEBUG 5\n")));
}

TEST_F(LogTest, ErrnoSurvivesAFailingWrite) {
  log::set_file("/dev/full");
  errno = EPIPE;
  log::error("lost");
  EXPECT_EQ(errno, EPIPE);
}

TEST_F(LogTest, FileNameIsExpandedAndTheFileAppendedTo) {
  std::array<char, 256> host{};
  ASSERT_EQ(gethostname(host.data(), host.size()), 0);
  const std::string name = fmt::format("{}-{}.log", host.data(), getpid());
  write_file(name, "earlier\n");
  log::set_file("%h-%p.log");
  log::warn("later");
  EXPECT_THAT(read_file(name), MatchesRegex("earlier\n.* later\n"));
}

TEST_F(LogTest, UnwritableFileFallsBackToStderr) {
  ASSERT_EQ(modify("LOG_FILE", "no/such/directory"), UCS_OK);
  EXPECT_THAT(logged_, HasSubstr("cannot open UCX_LOG_FILE 'no/such/directory'"));
  ASSERT_EQ(capture([] { return fail(UCS_ERR_BUSY, "still heard"); }), UCS_ERR_BUSY);
  EXPECT_THAT(logged_, HasSubstr("still heard"));
}

TEST_F(LogTest, LinesStayWholeAcrossThreadsAForkAndAChangeOfFile) {
  constexpr int kLines = 100;
  const std::string payload(3000, 'x');
  const auto write_lines = [&] {
    for (int i = 0; i < kLines; ++i) log::warn("<{}>", payload);
  };
  log::set_file("first.log");
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    write_lines();
    _exit(0);
  }
  {
    const std::jthread one(write_lines);
    const std::jthread two(write_lines);
    for (int i = 0; i < kLines; ++i) log::set_file(i % 2 == 0 ? "second.log" : "first.log");
  }
  ASSERT_EQ(waitpid(child, nullptr, 0), child);

  std::istringstream lines(read_file("first.log") + read_file("second.log"));
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count)
    ASSERT_EQ(line.substr(line.find('<')), "<" + payload + ">");
  EXPECT_EQ(count, 3 * kLines);
}

TEST(StatusText, NamesKnownAndUnknownCodes) {
  EXPECT_STREQ(status_text(UCS_OK), "Success");
  EXPECT_STREQ(status_text(UCS_ERR_ENDPOINT_TIMEOUT), "Endpoint timeout");
  EXPECT_STREQ(status_text(UCS_ERR_LAST), "Unknown error -100");
}

}  // namespace
}  // namespace ucs::test
