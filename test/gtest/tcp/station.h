// A TCP transport on loopback with the least of a worker around it, and lanes that record what they get.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <thread>

#include "ucs/sys/host.h"
#include "uct/tcp/transport.h"

namespace uct::tcp {

struct Record {
  Kind kind;
  uint64_t word;
  std::vector<std::byte> payload;

  bool operator==(const Record&) const = default;
};

inline std::vector<std::byte> pattern(size_t size, uint64_t seed) {
  std::vector<std::byte> bytes(size);
  for (size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>((seed + i) * 0x9e3779b1 >> 13);
  return bytes;
}

struct Recorder : LaneOwner {
  virtual ~Recorder() = default;
  void on_record(Kind kind, uint64_t word, ucs::Bytes payload) override {
    records.push_back({kind, word, {payload.begin(), payload.end()}});
  }
  void on_failure(ucs_status_t failure, std::string_view text) override {
    status = failure;
    reason = text;
  }

  std::vector<Record> records;
  ucs_status_t status = UCS_OK;
  std::string reason;
  std::unique_ptr<Lane> lane;
};

class Station final : public Host {
 public:
  explicit Station(std::chrono::nanoseconds timeout = std::chrono::seconds(10))
      : settings_([&] {
          ucs::Settings settings;
          settings.net_devices = {false, {"lo"}};
          settings.peer_timeout = timeout;
          return settings;
        }()) {}

  Recorder& connect(WorkerId peer, ucs::Bytes address, uint64_t pair = 0) {
    return own(made.emplace_back(), transport.connect(peer, pair, address));
  }
  Recorder& connect(Station& peer, uint64_t pair = 0) { return connect(peer.id(), peer.transport.address(), pair); }

  void progress() {
    if (reactor_.due()) reactor_.dispatch();
    if (transport.active()) transport.progress();
  }

  const ucs::Settings& settings() const override { return settings_; }
  WorkerId id() const override { return id_; }
  ucs::Reactor& reactor() override { return reactor_; }
  ucs::ServiceThread& service() override { return service_; }
  bool may_sleep() const override { return false; }
  void adopt(std::unique_ptr<Lane> lane, LaneKey /*key*/) override { own(adopted.emplace_back(), std::move(lane)); }
  void rouse() override {}

 private:
  static Recorder& own(Recorder& recorder, std::unique_ptr<Lane> lane) {
    recorder.lane = std::move(lane);
    recorder.lane->set_owner(recorder);
    return recorder;
  }

  ucs::Settings settings_;
  WorkerId id_{ucs::random_word(), ucs::random_word()};
  ucs::ServiceThread service_;
  ucs::Reactor reactor_{service_};

 public:
  TcpTransport transport{*this};
  std::deque<Recorder> made, adopted;
};

// Progresses only these stations.
template <typename Condition>
void drive(std::initializer_list<Station*> stations, Condition done) {
  const auto deadline = ucs::Clock::now() + std::chrono::seconds(60);
  for (unsigned turn = 1; !done(); ++turn) {
    if (ucs::Clock::now() > deadline) throw std::runtime_error("gave up waiting at the deadline");
    for (Station* station : stations) station->progress();
    if (turn % 16 == 0) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

}  // namespace uct::tcp
