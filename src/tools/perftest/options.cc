// Declares every option once, and checks that the values make sense together.
#include "tools/perftest/options.h"

#include <fmt/format.h>
#include <sched.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <charconv>

#include "tools/perftest/error.h"

namespace perftest {
namespace {

// Far beyond any real use, and small enough that products of them cannot overflow.
constexpr uint64_t kMaxSize = uint64_t{1} << 40;
constexpr uint64_t kMaxIterations = uint64_t{1} << 60;
constexpr uint64_t kMaxPieces = 1 << 16;
constexpr uint64_t kMaxWindow = 1 << 16;
constexpr uint64_t kMaxThreads = 1024;

constexpr uint64_t kDefaultWarmup = 10'000;
constexpr const char* kTestGroup = "Test (chosen by the client; also allowed in batch files)";

Words split(const std::string& text, char separator) {
  Words parts;
  return boost::split(parts, text, [=](char c) { return c == separator; });
}

// Always decimal: CLI11's own conversion reads 010 as octal and wraps -1 round.
bool read_whole(std::string_view text, auto& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size();
}

uint64_t to_number(std::string_view text, uint64_t min, uint64_t max) {
  uint64_t value = 0;
  if (!read_whole(text, value) || value < min || value > max) {
    throw UsageError(fmt::format("'{}' is not a whole number from {} to {}", text, min, max));
  }
  return value;
}

double to_rank(std::string_view text) {
  double rank = 0;
  if (!read_whole(text, rank) || !(rank >= 0 && rank <= 100)) {
    throw UsageError(fmt::format("'{}' is not a number from 0 to 100", text));
  }
  return rank;
}

size_t to_size(std::string_view text) {
  const size_t unit = text.size() < 2 ? std::string_view::npos : std::string_view("kKmMgG").find(text.back());
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit / 2 + 1);
  try {
    return to_number(text.substr(0, text.size() - (shift == 0 ? 0 : 1)), 0, kMaxSize >> shift) << shift;
  } catch (const UsageError&) {
    throw UsageError(fmt::format("'{}' is not a size of up to 1024G, such as 100, 64K or 2M", text));
  }
}

size_t to_choice(const std::string& text, const std::vector<std::string_view>& names) {
  const auto found = std::find(names.begin(), names.end(), text);
  if (found == names.end()) {
    throw UsageError(fmt::format("'{}' is not one of: {}", text, fmt::join(names, ", ")));
  }
  return found - names.begin();
}

// "SENDER[,RECEIVER]", with `otherwise` for a receiver that is left out.
std::pair<std::string, std::string> to_sides(const std::string& text, const char* otherwise) {
  const size_t comma = text.find(',');
  return {text.substr(0, comma), comma == std::string::npos ? otherwise : text.substr(comma + 1)};
}

const Test* to_test(const std::string& name) {
  std::vector<std::string_view> names;
  for (const Test& test : kTests) {
    if (test.name == "ucp_" + name) {
      throw UsageError(fmt::format("{} tests a bare transport, which this tool cannot do; try {}", name, test.name));
    }
    names.push_back(test.name);
  }
  return &kTests.at(to_choice(name, names));
}

std::vector<size_t> to_pieces(const std::string& text) {
  std::vector<size_t> pieces;
  for (const std::string& item : split(text, ',')) {
    const size_t colon = item.find(':');
    const size_t repeats = colon == std::string::npos ? 1 : to_number(item.substr(colon + 1), 1, kMaxPieces);
    pieces.insert(pieces.end(), repeats, to_size(item.substr(0, colon)));
    if (pieces.size() > kMaxPieces || std::reduce(pieces.begin(), pieces.end()) > kMaxSize) {
      throw UsageError(fmt::format("a message is limited to {} pieces and 1024G", kMaxPieces));
    }
  }
  return pieces;
}

std::vector<size_t> to_sweep(const std::string& text) {
  const Words parts = split(text, ':');
  if (parts.size() < 2 || parts.size() > 3 || to_size(parts[0]) > to_size(parts[1])) {
    throw UsageError(fmt::format("'{}' is not MIN:MAX[:FACTOR] with MIN up to MAX, such as 8:4M", text));
  }
  const size_t factor = parts.size() == 3 ? to_number(parts[2], 2, 1024) : 2;
  std::vector<size_t> sizes;
  for (size_t size = to_size(parts[0]); size <= to_size(parts[1]); size = std::max<size_t>(size * factor, 1)) {
    sizes.push_back(size);
  }
  return sizes;
}

// Adds options to one group of the help text.
class Group {
 public:
  Group(CLI::App& app, const char* title) : app_(app), title_(title) {}

  void flag(const char* name, bool& target, const char* help) { app_.add_flag(name, target, help)->group(title_); }

  CLI::Option* value(const char* name, const char* what, const char* help,
                     const std::function<void(const std::string&)>& store) {
    const auto named_store = [=](const std::string& text) {
      try {
        store(text);
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("{}: {}", name, error.what()));
      }
    };
    return app_.add_option_function<std::string>(name, named_store, help)->type_name(what)->group(title_)->take_last();
  }

 private:
  CLI::App& app_;
  const char* title_;
};

// UCX's options that have no counterpart are known, so that they can be refused with a reason.
void add_refusals(CLI::App& app) {
  Group hidden(app, "");
  const auto refuse = [&](std::initializer_list<const char*> names, const char* reason) {
    for (const char* name : names) {
      hidden.value(name, "", "", [=](auto&) { throw UsageError(reason); });
    }
  };
  refuse({"-x", "-d", "-W", "-A"},
         "this is for tests of a bare transport, which this tool cannot do; "
         "choose transports and devices with UCX_TLS and UCX_NET_DEVICES");
  refuse({"-a", "-L", "-F", "-Y"}, "tests that run on an accelerator are not supported");
  refuse({"-g,--daemon-local", "-G,--daemon-remote"}, "offload to a DPU daemon is not supported");
  refuse({"-K"}, "set-up over InfiniBand management datagrams is not supported; give the server's host name");
}

void add_test_options(CLI::App& app, Params& p) {
  Group group(app, kTestGroup);
  group.value("-t", "TEST", "The test to run; see the list below", [&](auto& v) { p.test = to_test(v); });
  group.value("-s", "SIZE[:N],...", "Message size, or the sizes of its pieces, each N times (8)",
              [&](auto& v) { p.pieces = to_pieces(v); });
  group.value("-n", "COUNT", "Iterations to time (1000000)",
              [&](auto& v) { p.iterations = to_number(v, 1, kMaxIterations); });
  group.value("-w", "COUNT", "Iterations to warm up with (a tenth of -n, at most 10000)",
              [&](auto& v) { p.warmup = to_number(v, 0, kMaxIterations); });
  group.value("-O", "COUNT", "Operations in flight at once (0: the test's own default)",
              [&](auto& v) { p.window = to_number(v, 0, kMaxWindow); });
  group.flag("--verify", p.verify, "After timing, repeat the test and check every byte");
  group.value("-T", "COUNT", "Threads on each side, each with its own worker (1)",
              [&](auto& v) { p.threads = to_number(v, 1, kMaxThreads); });
  group.value("-M", "MODE", "The workers' thread mode: single (default), serialized or multi", [&](auto& v) {
    p.thread_mode = static_cast<ucs_thread_mode_t>(to_choice(v, {"single", "serialized", "multi"}));
  });
  group.value("-D", "SEND[,RECV]", "Datatypes: contig (default) or iov", [&](auto& v) {
    const auto [send, receive] = to_sides(v, "contig");
    p.send_iov = to_choice(send, {"contig", "iov"}) == 1;
    p.receive_iov = to_choice(receive, {"contig", "iov"}) == 1;
  });
  group.value("-i", "SIZE", "Distance between the starts of iov pieces (0: adjacent)",
              [&](auto& v) { p.piece_stride = to_size(v); });
  group.value("-m", "SEND[,RECV]", "Memory types: only host", [](auto& v) {
    if (const auto [send, receive] = to_sides(v, "host"); send != "host" || receive != "host") {
      throw UsageError(fmt::format("only host memory is supported, not '{}'", v));
    }
  });
  group.flag("-B", p.map_nonblock, "Map buffers with UCP_MEM_MAP_NONBLOCK");
  group.flag("-z", p.pass_memh, "Pass the buffer's memory handle to each operation");
  group.flag("-C", p.wildcard, "Tags: receive with a mask that matches any tag");
  group.flag("-U", p.probe, "Tags: probe first, so that every message is unexpected");
  group.value("-r", "MODE", "Streams: recv (default) copies, recv_data reads in place", [&](auto& v) {
    p.stream_in_place = to_choice(v, {"recv", "recv_data"}) == 1;
  });
  group.value("-H", "SIZE", "Active messages: header size, on top of -s (0)",
              [&](auto& v) { p.am_header_size = to_size(v); });
  group.flag("-y", p.am_copy, "Active messages: copy eager payloads out in the handler");
  group.flag("-o", p.idle_server, "One-sided tests: the server makes no progress");
  group.flag("-e", p.error_handling, "Ask for peer error handling on endpoints");
  group.flag("-I", p.wakeup, "Ask for the wakeup feature");
  group.value("-E", "MODE", "How to wait: poll (default), or sleep, which implies -I", [&](auto& v) {
    p.sleep = to_choice(v, {"poll", "sleep"}) == 1;
  });
  add_refusals(app);
}

void add_process_options(CLI::App& app, Options& o, bool& quiet) {
  constexpr const char* kSetUp = "Set-up";
  Group setup(app, kSetUp);
  auto* server = app.add_option("server", o.server, "The server's host name or address; without one, be the server");
  auto* local = app.add_flag("--local", o.local, "Run client and server as two processes on this host");
  local->group(kSetUp)->excludes(server);
  app.add_flag("-l", o.loopback, "Run one process that talks to itself")->group(kSetUp)->excludes(server, local);
  setup.value("-p", "PORT", "The server's TCP port (13337); with 0 it picks one and prints it",
              [&](auto& v) { o.port = to_number(v, 0, UINT16_MAX); });
  setup.value("--bind", "ADDRESS", "The address at which the server listens (all)",
              [&](auto& v) { o.bind_address = v; });
  setup.flag("-6", o.ipv6, "Reach the server, or listen, over IPv6");
  setup.value("-c", "CPU,...", "One processor for each thread; with --local, the client's and then the server's",
              [&](auto& v) {
                for (const std::string& cpu : split(v, ',')) {
                  o.cpus.push_back(to_number(cpu, 0, CPU_SETSIZE - 1));
                }
              });
  app.add_option("-b", o.batch_files, "Run each line of FILE: a name, then test options. Repeat to combine files")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->group(kSetUp);
  setup.value("--sweep", "MIN:MAX[:FACTOR]", "Run each size from MIN to MAX, growing by FACTOR (2)",
              [&](auto& v) { o.sweep = to_sweep(v); });

  Group output(app, "Output");
  output.flag("-f", o.format.final_only, "Print only the final figures");
  output.flag("-v", o.format.csv, "Print CSV");
  output.flag("-N", o.format.group_digits, "Separate thousands in the table");
  output.flag("-X", o.format.show_transports, "Add the transports in use to the final figures");
  output.value("-R", "RANK", "The percentile to print (50)", [&](auto& v) { o.format.percentile = to_rank(v); });
  output.flag("-q", quiet, "Print no errors once the options are read");
}

// Returns false if help was asked for, and printed.
bool parse(CLI::App& app, const Words& words) {
  try {
    app.parse(Words(words.rbegin(), words.rend()));
    return true;
  } catch (const CLI::Success& request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
}

Params read_test_options(const Words& words) {
  Params params;
  CLI::App app;
  app.set_help_flag();
  add_test_options(app, params);
  parse(app, words);
  if (app.count("-w") == 0) {
    params.warmup = std::min(kDefaultWarmup, params.iterations / 10);
  }
  return params;
}

void check_combination(const Params& p) {
  const Test& test = *p.test;
  const auto require = [&](bool holds, std::string_view need) {
    if (!holds) {
      throw UsageError(fmt::format("{} needs {}", test.name, need));
    }
  };
  const bool polls_memory = test.is_one_sided() && test.pattern == Pattern::kPingPong;
  require(!test.is_atomic() || p.size() == 4 || p.size() == 8, "a size (-s) of 4 or 8");
  require(!(polls_memory || test.operation == Operation::kStream) || p.size() > 0, "a size (-s) of at least 1");
  require(!(polls_memory || test.is_atomic()) || !(p.send_iov || p.receive_iov), "contiguous data (-D contig)");
  require(test.has_passive_server() || !p.idle_server, "the server to make progress, so -o does not apply");
  require(p.piece_stride == 0 || p.piece_stride >= *std::max_element(p.pieces.begin(), p.pieces.end()),
          "a distance (-i) that is no less than the largest piece (-s)");
}

std::string list_tests() {
  std::string text = "Tests:\n";
  for (const Test& test : kTests) {
    text += fmt::format("  {:<28}{}\n", test.name, test.title);
  }
  return text + "\nChoose transports and devices with UCX_TLS and UCX_NET_DEVICES. See ucx_perftest(1).";
}

}  // namespace

std::optional<Options> parse_command_line(const Words& words) {
  Options options;
  Params unused;
  bool quiet = false;
  CLI::App app("Measures latency, bandwidth and message rate through the UCP interface.", "ucx_perftest");
  app.footer(list_tests());
  app.set_version_flag("--version", fmt::format("ucx_perftest (Sluice), on UCP {}", ucp_get_version_string()));
  add_process_options(app, options, quiet);
  add_test_options(app, unused);
  if (!parse(app, words)) {
    return std::nullopt;
  }
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group() == kTestGroup && option->count() > 0) {
      options.test_words.push_back(option->get_name());
      if (option->get_expected_min() > 0) {
        options.test_words.push_back(option->results().back());
      }
    }
  }
  if (!options.sweep.empty() && app.count("-s") > 0) {
    throw UsageError("--sweep and -s both choose the size; give only one");
  }
  if (quiet) {
    silence_errors();
  }
  return options;
}

void check_test_options(const Words& words) { read_test_options(words); }

Params parse_test(const Words& words) {
  Params params = read_test_options(words);
  if (params.test == nullptr) {
    throw UsageError("choose a test with -t, such as -t tag_lat; -h lists them");
  }
  check_combination(params);
  if (params.window == 0) {
    params.window = params.test->default_window;
  }
  return params;
}

}  // namespace perftest
