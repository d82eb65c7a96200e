// The shared-memory transport: accepts lanes and decides which of them to poll.
//
// Lanes with recent traffic are hot and polled on every call. The others cost nothing: their peers
// ring the doorbell, which makes them hot again.
#pragma once

#include <map>
#include <optional>

#include "ucs/async/acceptor.h"
#include "ucs/async/lobby.h"
#include "uct/registry.h"
#include "uct/shm/lane.h"

namespace uct::shm {

const Component& component();

class ShmTransport final : public Transport {
 public:
  explicit ShmTransport(Host& host);

  const LaneTraits& traits() const override { return kTraits; }
  std::vector<std::byte> address() const override;
  std::string obstacle(uint64_t peer, ucs::Bytes address) const override;
  std::unique_ptr<Lane> connect(WorkerId peer, uint64_t pair, ucs::Bytes address) override;
  unsigned progress() override;
  Lookout* lookout() override { return &lookout_; }
  bool arm() override;

  // For its lanes.
  Host& host() const { return host_; }
  Greeting greeting() const;
  const ucs::Descriptor& doorbell_file() const { return doorbell_file_; }
  bool can_watch(uint64_t pid_namespace) const { return pid_namespace != 0 && pid_namespace == pid_namespace_; }
  uint32_t enrol(ShmLane& lane);
  void strike_off(ShmLane& lane);
  void heat(ShmLane& lane);
  void retry_soon();
  // Whether a connection that has met this error is to be tried again. The peer's sends may have completed, so a
  // shortage of descriptors or memory is borne for as long as a peer's silence is.
  bool waits_out(const ucs::Error& error);
  // Only a few lanes may have them, which bounds the memory that they touch.
  bool grant_long_laps();

 private:
  enum class Heat : uint8_t { kCold, kCooling, kHot };

  struct Entry {
    ShmLane* lane = nullptr;
    Heat heat = Heat::kCold;
  };

  void admit(ucs::Descriptor socket);
  bool greet_guest(ucs::Descriptor& socket);
  bool postpone(ucs::Descriptor& socket);
  void retry_after(std::chrono::nanoseconds delay);
  void retry();
  void answer_doorbell();
  void tick();

  Host& host_;
  ucs::Descriptor doorbell_file_;
  ucs::Mapping doorbell_;
  Lookout lookout_;  // On the hot lanes and the cooling ones.
  size_t watched_ = 0;
  long polls_to_tick_ = 0;
  size_t next_cold_check_ = 0;
  size_t lanes_with_long_laps_ = 0;
  std::vector<Entry> lanes_;  // By number.
  std::vector<uint32_t> free_numbers_;
  std::map<LaneKey, ShmLane*> calling_;  // Lanes made by connect(), which a peer's own attempt may join.
  uint64_t net_namespace_;
  uint64_t pid_namespace_;  // Zero if /proc cannot show this namespace's threads.
  ucs::Timer retry_timer_;  // Made in advance, since it takes a descriptor.
  bool retry_due_ = false;
  bool still_short_ = false;  // Since the last retry began.
  std::optional<ucs::Clock::time_point> short_since_;
  std::vector<ucs::Descriptor> postponed_;  // While there are any, no more are accepted.
  ucs::Lobby lobby_;
  ucs::Acceptor acceptor_;
};

}  // namespace uct::shm
