// The TCP transport: makes lanes and decides how they are polled.
//
// The first lanes with recent traffic are read directly, which finds a message in one system call. The
// rest go through the Reactor, so that a transport with no recent traffic costs progress nothing.
#pragma once

#include "uct/registry.h"
#include "uct/tcp/lane.h"
#include "uct/tcp/switchboard.h"

namespace uct::tcp {

const Component& component();

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(Host& host);
  ~TcpTransport() override;

  const LaneTraits& traits() const override { return kTraits; }
  std::vector<std::byte> address() const override;
  std::string obstacle(uint64_t peer, ucs::Bytes address) const override;
  std::unique_ptr<Lane> connect(WorkerId peer, uint64_t pair, ucs::Bytes address) override;
  unsigned progress() override;
  bool arm() override;

  // Makes a lane of a socket that was connected by other means, and on which only records will follow.
  std::unique_ptr<Lane> take_over(ucs::Descriptor socket);

  // For its lanes.
  Host& host() const { return host_; }
  const Paths& paths() const { return paths_; }
  Courier& courier() { return courier_; }
  Switchboard& switchboard() { return *switchboard_; }
  std::byte* scratch() { return buffers_->scratch.data(); }
  std::byte* staging() { return buffers_->staging.data(); }
  void note_burst(TcpLane& lane) {
    if (lane.ucs::Link<Gathering>::is_linked()) return;
    gathering_.push_back(lane);
    set_active(true);
  }
  void end_bursts();
  // The lane has had traffic, and is likely to have more.
  void heat(TcpLane& lane);
  void defer(ucs::Callback& callback);
  void forget(TcpLane& lane);

 private:
  struct Buffers {
    std::array<std::byte, kMaxRecord> scratch;
    std::array<std::byte, Inbox::kStagingSize> staging;
  };

  struct Polled {
    TcpLane* lane = nullptr;
    unsigned idle_polls = 0;
  };

  void prepare_for_lane();
  void update_active();

  Host& host_;
  Paths paths_;
  std::unique_ptr<Buffers> buffers_;  // From the first lane on.
  std::array<Polled, 2> polled_;      // Past two, one look at the Reactor is cheaper than a read of each.
  ucs::List<TcpLane, Gathering> gathering_;
  ucs::CallbackQueue deferred_;
  Courier courier_;
  std::optional<Switchboard> switchboard_;
};

}  // namespace uct::tcp
