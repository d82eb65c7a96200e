// The least that a transport needs around it: a Host, and lane owners that keep what they are told.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <vector>

#include "ucs/eventually.h"
#include "uct/registry.h"
#include "uct/transport.h"

namespace unit_test {

using Data = std::vector<std::byte>;

// Bytes that differ with the seed and with their position.
Data pattern(uint64_t seed, size_t size);

struct Record {
  uct::Kind kind;
  uint64_t word;
  Data payload;

  bool operator==(const Record&) const = default;
};

void PrintTo(const Record& record, std::ostream* out);

class Node;

// Owns one end of a lane, and checks the rules that hold for every callback.
class End final : public uct::LaneOwner {
 public:
  End(Node& node, std::unique_ptr<uct::Lane> owned, uct::LaneKey lane_key);

  // Offers the next record of a numbered sequence, and adds it to `sent` if the lane takes it.
  bool send(size_t size, uct::Kind kind = 2);
  bool build_in_place(size_t reserved, size_t size);
  // Sends until the lane refuses.
  void fill();
  // Takes what the peer's remains say that it lacks, in pieces of several sizes.
  void resume(ucs::Bytes unreceived);

  std::unique_ptr<uct::Lane> lane;
  uct::LaneKey key;
  End* peer = nullptr;                 // Set by TwoNodes::join.
  std::vector<Record> sent, received;  // The pieces of a kBulk record are joined.
  std::optional<ucs_status_t> failure;
  std::string failure_reason;
  std::unique_ptr<uct::Remains> remains;
  std::function<void(ucs::Bytes)> when_received;

 private:
  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override;
  void on_failure(ucs_status_t status, std::string_view reason) override;
  Record next(size_t size, uct::Kind kind) const;

  Node& node_;
  bool resuming_ = false;
};

struct Waiter final : uct::Pending {
  void on_room() override {
    ++turns;
    if (then) then();
  }

  unsigned turns = 0;
  std::function<void()> then;
};

struct Outcome final : uct::Completion {
  void on_complete(ucs_status_t result) override {
    EXPECT_EQ(status, UCS_INPROGRESS) << "completed twice";
    status = result;
  }

  ucs_status_t status = UCS_INPROGRESS;
};

inline uct::FarPlace place_of(ucs::Bytes memory, const uct::MemoryKey& key) {
  return {reinterpret_cast<uintptr_t>(memory.data()), key};
}

uct::WorkerId random_id();

struct NodeOptions {
  // It arms whenever it is idle and then does nothing until woken, so a lost wake-up stalls the test.
  bool sleeps = false;
  uct::WorkerId id = random_id();
  std::chrono::nanoseconds peer_timeout = 2 * kPatience;
  std::vector<std::string> devices = {"lo"};
  std::function<void(ucs::Settings&)> tune = nullptr;
};

class Node final : public uct::Host {
 public:
  explicit Node(const uct::Component& component, const NodeOptions& options = {});

  End& connect(uct::WorkerId peer, uint64_t pair, ucs::Bytes address);
  End& connect(Node& peer, uint64_t pair) { return connect(peer.id(), pair, peer.transport().address()); }

  // One round of a worker's loop. Returns how much it did.
  unsigned step();
  bool asleep() const { return asleep_; }
  bool in_progress() const { return in_progress_; }
  uct::Transport& transport() { return *transport_; }

  const ucs::Settings& settings() const override { return settings_; }
  uct::WorkerId id() const override { return options_.id; }
  ucs::Reactor& reactor() override { return reactor_; }
  ucs::ServiceThread& service() override { return service_; }
  bool may_sleep() const override { return options_.sleeps; }
  void adopt(std::unique_ptr<uct::Lane> lane, uct::LaneKey key) override;
  void rouse() override { asleep_ = false; }

  std::vector<End*> adopted;

 private:
  NodeOptions options_;
  ucs::Settings settings_;
  bool asleep_ = false;
  bool in_progress_ = false;
  ucs::ServiceThread service_;
  ucs::Reactor reactor_{service_};
  std::unique_ptr<uct::Transport> transport_;
  std::deque<End> ends_;
};

// A fixture with two nodes, which may be one and the same.
class TwoNodes : public testing::Test {
 protected:
  template <typename Done>
  [[nodiscard]] bool until(Done done) {
    return eventually([&] {
      if (done()) return true;
      a->step();
      b->step();
      return false;
    });
  }

  // Gives what must not happen its chance.
  void settle() {
    int rounds = 0;
    EXPECT_TRUE(until([&] { return ++rounds > 50; }));
  }

  void send(End& from, size_t size, uct::Kind kind = 2) {
    ASSERT_TRUE(until([&] { return from.send(size, kind); }));
  }

  void expect_delivery(const End& from, const End& to) {
    EXPECT_TRUE(until([&] {
      return to.received.size() >= from.sent.size() &&
             (from.sent.empty() || to.received.back().payload.size() >= from.sent.back().payload.size());
    }));
    EXPECT_EQ(to.received, from.sent);
  }

  // Starts an operation as soon as there is room, and returns how it ends.
  template <typename Start>
  ucs_status_t finish(Start start) {
    Outcome outcome;
    ucs_status_t status = UCS_OK;
    EXPECT_TRUE(until([&] { return (status = start(outcome)) != UCS_ERR_NO_RESOURCE; }));
    if (status != UCS_INPROGRESS) return status;
    EXPECT_TRUE(until([&] { return outcome.status != UCS_INPROGRESS; }));
    return outcome.status;
  }

  ucs_status_t flush(End& end, uct::FlushMode mode) {
    return finish([&](Outcome& outcome) { return end.lane->flush(mode, outcome); });
  }

  // Waits for both ends to fail, and gives each what it lacks from the other's remains.
  void hand_over(End& one, End& other) {
    ASSERT_TRUE(until([&] { return one.failure && other.failure; }));
    ASSERT_TRUE(one.remains && other.remains) << one.failure_reason << "; " << other.failure_reason;
    const Data to_one = other.remains->unreceived(one.remains->received());
    const Data to_other = one.remains->unreceived(other.remains->received());
    one.resume(to_one);
    other.resume(to_other);
  }

  // Connects a to b. Returns a's end.
  End& join(uint64_t pair) {
    const size_t known = b->adopted.size();
    End& near = a->connect(*b, pair);
    send(near, 0);
    if (!until([&] { return b->adopted.size() > known; })) throw std::runtime_error("no lane was adopted");
    End& far = *b->adopted.back();
    send(far, 0);
    expect_delivery(near, far);
    expect_delivery(far, near);
    near.peer = &far;
    return near;
  }

  std::shared_ptr<Node> a, b;
};

}  // namespace unit_test
