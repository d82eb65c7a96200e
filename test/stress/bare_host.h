// The least that a transport needs around it, for programs that have no test framework.
#pragma once

#include "ucs/sys/host.h"
#include "uct/registry.h"
#include "uct/transport.h"

namespace stress {

inline ucs::Settings on_device(const char* name) {
  ucs::Settings settings;
  settings.net_devices = {.negated = false, .names = {name}};
  return settings;
}

struct HostOptions {
  uint64_t uid = ucs::random_word();
  bool may_sleep = false;
  ucs::Settings settings = on_device("lo");
};

class BareHost final : public uct::Host {
 public:
  // The lanes that peers make are given to `owner`.
  BareHost(const uct::Component& component, uct::LaneOwner& owner, HostOptions options = {})
      : owner_(owner),
        id_{options.uid, ucs::random_word()},
        may_sleep_(options.may_sleep),
        settings_(std::move(options.settings)) {
    transport = component.open(*this, component.devices(settings_));
  }

  uct::Lane& connect(uct::WorkerId peer, ucs::Bytes address, uint64_t pair = 0) {
    adopt(transport->connect(peer, pair, address), {});
    return *lanes.back();
  }
  unsigned step() {
    const unsigned events = reactor_.dispatch();
    return transport->active() ? events + transport->progress() : events;
  }

  const ucs::Settings& settings() const override { return settings_; }
  uct::WorkerId id() const override { return id_; }
  ucs::Reactor& reactor() override { return reactor_; }
  ucs::ServiceThread& service() override { return service_; }
  bool may_sleep() const override { return may_sleep_; }
  void rouse() override {}
  void adopt(std::unique_ptr<uct::Lane> lane, uct::LaneKey /*key*/) override {
    lanes.emplace_back(std::move(lane))->set_owner(owner_);
  }

 private:
  uct::LaneOwner& owner_;
  uct::WorkerId id_;
  bool may_sleep_;
  ucs::Settings settings_;
  ucs::ServiceThread service_;
  ucs::Reactor reactor_{service_};

 public:
  std::unique_ptr<uct::Transport> transport;
  std::vector<std::unique_ptr<uct::Lane>> lanes;
};

}  // namespace stress
