// Checked traffic of one kind between two processes, which both run it in step. Each buffer is overwritten as soon as
// the library gives it back, so that any later use of it shows. Wrong data throws.
#pragma once

#include <optional>

#include "ucp/support/process.h"
#include "ucp/support/region.h"

namespace api_test {

struct Activity {
  enum Way : uint8_t { kSend, kPut, kPutAndFlush, kPutToAllocation };

  const char* name;
  Way way;
  size_t burst;
  size_t least, most;  // Sizes.
  // With traffic both ways, only a worker that may sleep reads a large message from its peer's memory.
  bool sleeps = false;
};

// The size from which the activities below expect a rendezvous.
inline constexpr const char* kRendezvousFrom = "8k";
inline constexpr Activity kEager{"eager", Activity::kSend, 48, 1, 8 * kKiB - 1};
inline constexpr Activity kRendezvous{"rendezvous", Activity::kSend, 8, 8 * kKiB, 15 * kKiB};
inline constexpr Activity kPull{"pull", Activity::kSend, 1, 256 * kKiB, 1200 * kKiB};
inline constexpr Activity kJointCopy{"joint_copy", Activity::kSend, 1, 256 * kKiB, 1200 * kKiB, true};
inline constexpr Activity kPut{"put", Activity::kPut, 1, 32 * kKiB, 400 * kKiB};
inline constexpr Activity kFlush{"flush", Activity::kPutAndFlush, 8, 1, 4 * kKiB};
inline constexpr Activity kSharedPut{"shared_put", Activity::kPutToAllocation, 2, 1, 1200 * kKiB};

class Traffic : Pinned {
 public:
  // Both sides give the same `seed`, which also sets this traffic's tags apart.
  Traffic(const Worker& worker, const Endpoint& ep, const Channel& peer, const Activity& activity, uint32_t seed);

  // One burst each way. False if an operation or the endpoint failed, or if `interrupted` held first.
  bool exchange(const Condition& interrupted = [] { return false; });
  // For an endpoint that has ended: waits for every buffer to come back, and reuses them all.
  void wind_up();
  // Whether anything has written to them since.
  bool disturbed() const;

 private:
  View message(size_t index) const;
  size_t place(size_t index) const;
  void post(size_t index);
  bool await(const Condition& interrupted);
  void verify_arrivals() const;

  const Worker& worker_;
  const Endpoint& ep_;
  Activity activity_;
  ucp_tag_t tag_;  // Of the current exchange.
  Bytes outgoing_, incoming_;
  std::optional<Region> region_;
  std::optional<RemoteKey> key_;
  uint64_t peers_address_ = 0;
  Ops sends_, receives_;
};

}  // namespace api_test
