// The tests that exist, and the parameters of one run of one of them.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "tools/common/handles.h"

namespace tools::perftest {

enum class Operation : uint8_t { kTag, kTagSync, kAm, kStream, kPut, kGet, kAdd, kFetchAdd, kSwap, kCompareSwap };

enum class Pattern : uint8_t {
  kPingPong,  // The sides take turns, and latency is half a round trip.
  kOneWay,    // The client sends as fast as its window allows.
  kFetch,     // The client waits for a value from the server's memory.
};

// How a bare transport is given data.
enum class Layout : uint8_t {
  kShort,  // It copies a record from the user's buffer.
  kBcopy,  // The user builds a record in the transport's buffer.
  kZcopy,  // RDMA or a cross-process read if the lane has them, and otherwise bulk records.
};

inline constexpr auto kLayoutNames = std::to_array<std::string_view>({"short", "bcopy", "zcopy"});

struct Test {
  std::string_view name;
  std::string_view title;
  Operation operation;
  Pattern pattern;
  unsigned default_window;
  bool bare = false;  // It runs on a transport, without UCP.

  constexpr bool is_one_sided() const { return operation >= Operation::kPut; }
  constexpr bool is_atomic() const { return operation >= Operation::kAdd; }
  constexpr bool has_passive_server() const { return is_one_sided() && pattern != Pattern::kPingPong; }
};

inline constexpr auto kTests = std::to_array<Test>({
    {"tag_lat", "tag match latency", Operation::kTag, Pattern::kPingPong, 1},
    {"tag_bw", "tag match bandwidth", Operation::kTag, Pattern::kOneWay, 32},
    {"tag_sync_lat", "tag sync match latency", Operation::kTagSync, Pattern::kPingPong, 1},
    {"tag_sync_bw", "tag sync match bandwidth", Operation::kTagSync, Pattern::kOneWay, 32},
    {"ucp_am_lat", "am latency", Operation::kAm, Pattern::kPingPong, 1},
    {"ucp_am_bw", "am bandwidth / message rate", Operation::kAm, Pattern::kOneWay, 32},
    {"stream_lat", "stream latency", Operation::kStream, Pattern::kPingPong, 1},
    {"stream_bw", "stream bandwidth", Operation::kStream, Pattern::kOneWay, 1},
    {"ucp_put_lat", "put latency", Operation::kPut, Pattern::kPingPong, 1},
    {"ucp_put_bw", "put bandwidth", Operation::kPut, Pattern::kOneWay, 32},
    {"ucp_get", "get latency / bandwidth / message rate", Operation::kGet, Pattern::kFetch, 1},
    {"ucp_add", "atomic add bandwidth / message rate", Operation::kAdd, Pattern::kOneWay, 1},
    {"ucp_fadd", "atomic fetch-and-add latency / bandwidth / rate", Operation::kFetchAdd, Pattern::kFetch, 1},
    {"ucp_swap", "atomic swap latency / bandwidth / rate", Operation::kSwap, Pattern::kFetch, 1},
    {"ucp_cswap", "atomic compare-and-swap latency / bandwidth / rate", Operation::kCompareSwap, Pattern::kFetch, 1},
    {"am_lat", "active message latency", Operation::kAm, Pattern::kPingPong, 1, true},
    {"am_bw", "active message bandwidth / message rate", Operation::kAm, Pattern::kOneWay, 1, true},
    {"put_lat", "put latency", Operation::kPut, Pattern::kPingPong, 1, true},
    {"put_bw", "put bandwidth / message rate", Operation::kPut, Pattern::kOneWay, 32, true},
    {"get", "get latency / bandwidth / message rate", Operation::kGet, Pattern::kFetch, 1, true},
    {"get_bw", "get bandwidth / message rate", Operation::kGet, Pattern::kFetch, 32, true},
    {"add_lat", "atomic add latency", Operation::kAdd, Pattern::kPingPong, 1, true},
    {"add_mr", "atomic add message rate", Operation::kAdd, Pattern::kOneWay, 1, true},
    {"fadd", "atomic fetch-and-add latency / rate", Operation::kFetchAdd, Pattern::kFetch, 1, true},
    {"swap", "atomic swap latency / rate", Operation::kSwap, Pattern::kFetch, 1, true},
    {"cswap", "atomic compare-and-swap latency / rate", Operation::kCompareSwap, Pattern::kFetch, 1, true},
});

// What both sides must agree on. The client chooses all of it.
struct Params {
  const Test* test = nullptr;
  std::vector<size_t> pieces{8};  // The sizes that make up one message.
  size_t piece_stride = 0;        // From the start of one piece to the next; 0 packs them.
  size_t am_header_size = 0;
  std::string transport, device;  // Empty leaves them to the settings.
  Layout layout = Layout::kShort;
  unsigned flow_window = 0;
  uint64_t iterations = 1'000'000;
  uint64_t warmup = 0;
  unsigned window = 0;
  unsigned threads = 1;
  ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE;
  bool send_iov = false;
  bool receive_iov = false;
  bool wildcard = false;
  bool probe = false;
  bool stream_in_place = false;
  bool am_copy = false;
  bool pass_memh = false;
  bool map_nonblock = false;
  bool idle_server = false;
  bool wakeup = false;
  bool sleep = false;
  bool error_handling = false;
  bool verify = false;
  std::string lack;  // Why it cannot be run, if it needs hardware that Sluice does not drive.

  size_t size() const { return std::reduce(pieces.begin(), pieces.end()); }
  size_t slots() const { return verify ? window : 1; }
  // UCX has also called that device memory0.
  bool in_memory() const { return device.starts_with("memory"); }

  std::vector<Setting> settings() const {
    std::vector<Setting> changes;
    if (!transport.empty()) changes.push_back({"TLS", transport});
    if (!device.empty() && !in_memory()) changes.push_back({"NET_DEVICES", device});
    return changes;
  }
};

}  // namespace tools::perftest
