// Declares every option once, and checks that the values make sense together.
#include "tools/perftest/options.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>

#include "tools/common/arguments.h"
#include "ucs/config/text.h"
#include "ucs/config/value.h"

namespace tools::perftest {
namespace {

// Far beyond any real use, and small enough that products of them cannot overflow.
constexpr uint64_t kMaxIterations = uint64_t{1} << 60;
constexpr uint64_t kMaxPieces = 1 << 16;
constexpr uint64_t kMaxWindow = 1 << 16;
constexpr uint64_t kMaxThreads = 1024;

constexpr uint64_t kDefaultWarmup = 10'000;
constexpr const char* kTestGroup = "Test (chosen by the client; also allowed in batch files)";

// "SENDER[,RECEIVER]", with `otherwise` for a receiver that is left out.
std::pair<std::string, std::string> to_sides(const std::string& text, const char* otherwise) {
  const size_t comma = text.find(',');
  return {text.substr(0, comma), comma == std::string::npos ? otherwise : text.substr(comma + 1)};
}

const Test* to_test(const std::string& name) {
  std::vector<std::string_view> names;
  names.reserve(kTests.size());
  for (const Test& test : kTests) names.push_back(test.name);
  return &kTests.at(to_choice(name, names));
}

std::string to_transport(const std::string& text) {
  try {
    ucs::value::parse_transports(text);
    return text;
  } catch (const ucs::value::BadValue& bad) {
    throw UsageError(bad.what());
  }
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

// UCX's options that have no counterpart are known, so that they can be refused with a reason.
void add_refusals(Arguments& app, Params& p) {
  app.group("");
  const auto refuse = [&](std::initializer_list<const char*> names, const char* reason) {
    for (const char* name : names) {
      app.value(name, "", "", [=, &p](auto&) { p.lack = fmt::format("{}: {}", name, reason); });
    }
  };
  refuse({"-a", "-L", "-F", "-Y"}, "tests that run on an accelerator are not supported");
  refuse({"-g,--daemon-local", "-G,--daemon-remote"}, "offload to a DPU daemon is not supported");
  refuse({"-K"}, "set-up over InfiniBand management datagrams is not supported; give the server's host name");
}

void add_test_options(Arguments& app, Params& p) {
  app.group(kTestGroup);
  app.value("-t", "TEST", "The test to run; see the list below", [&](auto& v) { p.test = to_test(v); });
  app.value("-s", "SIZE[:N],...", "Message size, or the sizes of its pieces, each N times (8)",
            [&](auto& v) { p.pieces = to_pieces(v); });
  app.value("-n", "COUNT", "Iterations to time (1000000)",
            [&](auto& v) { p.iterations = to_number(v, 1, kMaxIterations); });
  app.value("-w", "COUNT", "Iterations to warm up with (a tenth of -n, at most 10000)",
            [&](auto& v) { p.warmup = to_number(v, 0, kMaxIterations); });
  app.value("-O", "COUNT", "Operations in flight at once (0: the test's own default)",
            [&](auto& v) { p.window = to_number(v, 0, kMaxWindow); });
  app.flag("--verify", p.verify, "After timing, repeat the test and check every byte");
  app.value("-T", "COUNT", "Threads on each side, each with its own worker (1)",
            [&](auto& v) { p.threads = to_number(v, 1, kMaxThreads); });
  app.value("-M", "MODE", "The workers' thread mode: single (default), serialized or multi", [&](auto& v) {
    p.thread_mode = static_cast<ucs_thread_mode_t>(to_choice(v, {"single", "serialized", "multi"}));
  });
  app.value("-x", "TRANSPORT", "The transport, in place of UCX_TLS", [&](auto& v) { p.transport = to_transport(v); });
  app.value("-d", "DEVICE", "The device, in place of UCX_NET_DEVICES", [&](auto& v) { p.device = v; });
  app.value("-D", "SEND[,RECV]", "UCP: contig (default) or iov. Transports: short (default), shortiov, bcopy or zcopy",
            [&](auto& v) {
              const auto [send, receive] = to_sides(v, "contig");
              const size_t choice = to_choice(send, {"short", "bcopy", "zcopy", "shortiov", "contig", "iov"});
              p.layout = choice < kLayoutNames.size() ? static_cast<Layout>(choice) : Layout::kShort;
              p.send_iov = choice == 5;
              p.receive_iov = to_choice(receive, {"contig", "iov"}) == 1;
            });
  app.value("-W", "COUNT", "am_bw: messages that may be unacknowledged (0: as many as the transport takes)",
            [&](auto& v) { p.flow_window = to_number(v, 0, kMaxWindow); });
  app.value("-A", "MODE", "Background progress: thread_spinlock and thread_mutex both mean the service thread",
            [](auto& v) {
              to_choice(v, {"thread", "thread_spinlock", "thread_mutex"});
            });
  app.value("-i", "SIZE", "Distance between the starts of iov pieces (0: adjacent)",
            [&](auto& v) { p.piece_stride = to_size(v); });
  app.value("-m", "SEND[,RECV]", "Memory types: only host", [&](auto& v) {
    if (const auto [send, receive] = to_sides(ucs::text::to_lower(v), "host"); send != "host" || receive != "host") {
      p.lack = fmt::format("-m: only host memory is supported, not '{}'", v);
    }
  });
  app.flag("-B", p.map_nonblock, "Map buffers with UCP_MEM_MAP_NONBLOCK");
  app.flag("-z", p.pass_memh, "Pass the buffer's memory handle to each operation");
  app.flag("-C", p.wildcard, "Tags: receive with a mask that matches any tag");
  app.flag("-U", p.probe, "Tags: probe first, so that every message is unexpected");
  app.value("-r", "MODE", "Streams: recv (default) copies, recv_data reads in place", [&](auto& v) {
    p.stream_in_place = to_choice(v, {"recv", "recv_data"}) == 1;
  });
  app.value("-H", "SIZE", "Active messages: header size (0), on top of -s for UCP and part of it for transports",
            [&](auto& v) { p.am_header_size = to_size(v); });
  app.flag("-y", p.am_copy, "Active messages: copy eager payloads out in the handler");
  app.flag("-o", p.idle_server, "One-sided tests: the server makes no progress");
  app.flag("-e", p.error_handling, "Ask for peer error handling on endpoints");
  app.flag("-I", p.wakeup, "Ask for the wakeup feature");
  app.value("-E", "MODE", "How to wait: poll (default), or sleep, which implies -I", [&](auto& v) {
    p.sleep = to_choice(v, {"poll", "sleep"}) == 1;
  });
  add_refusals(app, p);
}

void add_process_options(Arguments& app, Options& o, bool& csv, bool& json, bool& quiet) {
  app.value("server", "HOST", "The server's host name or address; without one, be the server",
            [&](auto& v) { o.server = v; });
  app.group("Set-up");
  app.flag("--local", o.local, "Run client and server as two processes on this host");
  app.flag("-l", o.loopback, "Run one process that talks to itself");
  app.value("-p", "PORT", "The server's TCP port (13337); with 0 it picks one and prints it",
            [&](auto& v) { o.port = to_number(v, 0, UINT16_MAX); });
  app.value("--bind", "ADDRESS", "The address at which the server listens (all)", [&](auto& v) { o.bind_address = v; });
  app.flag("-6", o.ipv6, "Reach the server, or listen, over IPv6");
  app.value("-c", "CPU,...", "One processor for each thread; with --local, the client's and then the server's",
            [&](auto& v) {
              for (const std::string& cpu : split(v, ',')) {
                o.cpus.push_back(to_number(cpu, 0, CPU_SETSIZE - 1));
              }
            });
  app.each("-b", "FILE", "Run each line of FILE: a name, then test options. Repeat to combine files",
           [&](auto& v) { o.batch_files.push_back(v); });
  app.value("--sweep", "MIN:MAX[:FACTOR]", "Run each size from MIN to MAX, growing by FACTOR (2)",
            [&](auto& v) { o.sweep = to_sweep(v); });

  app.group("Output");
  app.flag("-f", o.format.final_only, "Print only the final figures");
  app.flag("-v", csv, "Print CSV");
  app.flag("--json", json, "Print the final figures as JSON, one object to a line");
  app.flag("-N", o.format.group_digits, "Separate thousands in the table");
  app.flag("-X", o.format.show_transports, "Add the transports in use to the final figures");
  app.value("-R", "RANK,...", "The percentiles to print (50; with --json also 90, 99, 99.9 and 100)", [&](auto& v) {
    o.format.ranks.clear();
    for (const std::string& rank : split(v, ',')) o.format.ranks.push_back(to_real(rank, 0, 100));
  });
  app.flag("-q", quiet, "Print no errors once the options are read");
}

Params read_test_options(const Words& words) {
  Params params;
  Arguments app;
  add_test_options(app, params);
  app.parse(words);
  if (!app.given("-w")) {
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
  require(!test.bare || !(p.send_iov || p.receive_iov || p.sleep), "contiguous data (-D) and polling (-E)");
  require(!test.bare || p.am_header_size <= p.size(), "a header (-H) that fits in the size (-s)");
  require(!test.bare || !test.is_atomic() || !p.idle_server, "the server to carry out atomics, so -o does not apply");
  require(p.piece_stride == 0 || p.piece_stride >= *std::max_element(p.pieces.begin(), p.pieces.end()),
          "a distance (-i) that is no less than the largest piece (-s)");
}

std::string list_tests() {
  std::string text;
  for (const bool bare : {false, true}) {
    text += bare ? "\nTests of a bare transport:\n" : "Tests through UCP:\n";
    for (const Test& test : kTests) {
      if (test.bare == bare) text += fmt::format("  {:<28}{}\n", test.name, test.title);
    }
  }
  return text + "\nucx_info -d lists the transports and devices. See ucx_perftest(1).";
}

}  // namespace

std::optional<Options> parse_command_line(const Words& words) {
  Options options;
  Params own;
  bool csv = false, json = false, quiet = false;
  Arguments app("ucx_perftest", "Measures latency, bandwidth and message rate.", list_tests());
  add_process_options(app, options, csv, json, quiet);
  add_test_options(app, own);
  if (!app.parse(words)) {
    return std::nullopt;
  }
  options.test_words = app.given_in(kTestGroup);
  if (int{options.local} + int{options.loopback} + int{!options.server.empty()} > 1) {
    throw UsageError("each of --local, -l and a server's name excludes the others");
  }
  if (!own.lack.empty()) throw UsageError(own.lack);
  options.device = own.device;
  if (csv && json) throw UsageError("-v and --json both choose the format; give only one");
  options.format.style = json ? Style::kJson : csv ? Style::kCsv : Style::kTable;
  if (json && !app.given("-R")) options.format.ranks = {50, 90, 99, 99.9, 100};
  if (!options.sweep.empty() && app.given("-s")) {
    throw UsageError("--sweep and -s both choose the size; give only one");
  }
  if (quiet) {
    silence_errors();
  }
  return options;
}

std::string check_test_options(const Words& words) { return read_test_options(words).lack; }

Params parse_test(const Words& words) {
  Params params = read_test_options(words);
  if (params.test == nullptr) {
    throw UsageError("choose a test with -t, such as -t tag_lat; -h lists them");
  }
  check_combination(params);
  if (params.window == 0) {
    params.window = params.test->default_window;
  }
  if (params.test->name != "am_bw") params.flow_window = 0;
  return params;
}

}  // namespace tools::perftest
