// The command line. Options that describe a test are kept as words: a batch line adds to them, and the server gets
// them from the client, so one parser serves all three.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/common/error.h"
#include "tools/perftest/params.h"

namespace tools::perftest {

enum class Style : uint8_t { kTable, kCsv, kJson };

struct Format {
  Style style = Style::kTable;
  std::vector<double> ranks{50};  // Of the percentiles.
  bool final_only = false;
  bool group_digits = false;
  bool show_transports = false;
};

// What concerns this process alone.
struct Options {
  std::string server;  // Empty unless this is a client.
  std::string bind_address;
  std::string device;  // A server's own -d, which wins over the client's.
  uint16_t port = 13337;
  bool ipv6 = false;
  bool loopback = false;
  bool local = false;
  std::vector<unsigned> cpus;
  std::vector<std::string> batch_files;
  std::vector<size_t> sweep;
  Format format;
  Words test_words;
};

// Returns nothing if the command only asked for help or the version. Throws UsageError.
std::optional<Options> parse_command_line(const Words& words);

// Throws UsageError unless every word is a well-formed option of a test. Returns what they ask for that Sluice
// lacks, if anything.
std::string check_test_options(const Words& words);

// The whole description of a test, in which a later option overrides an earlier one. Throws UsageError.
Params parse_test(const Words& words);

}  // namespace tools::perftest
