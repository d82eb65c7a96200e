// One bare transport, with the least that it needs around it in place of a worker.
#pragma once

#include "tools/common/error.h"
#include "ucs/config/config.h"
#include "ucs/sys/host.h"
#include "uct/registry.h"
#include "uct/transport.h"

namespace tools {

// The user's, as this tool's own copy of the lower layers is to use them.
inline ucs::Config read_config() {
  ucs::Config config;
  check(ucs::Config::read(nullptr, nullptr, config), "read the settings");
  return config;
}

// Has at most one lane, which it makes or else adopts.
class Station final : public uct::Host {
 public:
  // Throws ucs::Error if the transport cannot be opened.
  Station(ucs::Settings settings, const uct::Selected& selected, uct::LaneOwner* owner = nullptr)
      : settings_(std::move(settings)), owner_(owner), transport_(selected.component->open(*this, selected.devices)) {}

  uct::Transport& transport() const { return *transport_; }
  // Null until there is one.
  uct::Lane* lane() const { return lane_.get(); }

  unsigned progress() {
    const unsigned events = reactor_.due() ? reactor_.dispatch() : 0;
    return transport_->active() ? events + transport_->progress() : events;
  }

  void adopt(std::unique_ptr<uct::Lane> lane, uct::LaneKey /*key*/) override {
    if (lane_) fail("a second peer has connected");
    lane_ = std::move(lane);
    lane_->set_owner(*owner_);
  }

  const ucs::Settings& settings() const override { return settings_; }
  uct::WorkerId id() const override { return id_; }
  ucs::Reactor& reactor() override { return reactor_; }
  ucs::ServiceThread& service() override { return service_; }
  bool may_sleep() const override { return false; }
  void rouse() override {}

 private:
  ucs::Settings settings_;
  uct::LaneOwner* owner_;
  uct::WorkerId id_{ucs::random_word(), ucs::random_word()};
  ucs::ServiceThread service_;
  ucs::Reactor reactor_{service_};
  std::unique_ptr<uct::Transport> transport_;
  std::unique_ptr<uct::Lane> lane_;
};

}  // namespace tools
