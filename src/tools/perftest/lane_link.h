// A link over one lane of a bare transport, with no UCP above it.
//
// A lane has records, and perhaps RDMA or a cross-process read. What it lacks travels as records, which the target
// carries out in its progress.
#pragma once

#include <deque>
#include <optional>

#include "tools/common/station.h"
#include "tools/perftest/link.h"
#include "ucs/thread/idle_policy.h"

namespace tools::perftest {

class LaneLink final : public Link, uct::LaneOwner, uct::Completion {
 public:
  LaneLink(const Params& params, Role role);

  Words describe() override;
  void connect(const Words& peer) override;
  bool close() override;
  Figures run(const Pass& pass) override;
  std::string transports() const override;
  void progress() override;
  void flush() override;
  void notify() override;
  void await() override;

  void wait_until(auto done) {
    while (!done()) progress();
  }

  // Each waits for room, and then starts an operation on a slot of the buffers.
  void send(size_t slot);
  void put(size_t slot);
  void get(size_t slot);
  void atomic(uint64_t operand, uint64_t replacement);

  // Until no more than this many puts, gets and atomics are unfinished.
  void settle(uint64_t most) {
    wait_until([&] { return unfinished_ <= most; });
  }
  uint64_t last_result() const { return result_; }

  // Messages that arrive from now on are numbered from 0, and checked against `payload` unless that is null.
  void expect_messages(const Payload* payload);
  uint64_t arrived() const { return arrived_ - earlier_; }

 private:
  // The word of kData and kBulk is a slot, and their payloads are the successive bytes of whole messages.
  enum Kind : uct::Kind { kData = uct::kBulk + 1, kGet, kAtomic, kEcho, kResult, kCredit, kNotice };

  struct Reply {
    Kind kind;
    uint64_t word;
    size_t sent = 0;
  };

  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override;
  std::span<std::byte> landing(uint64_t word) override;
  void on_failure(ucs_status_t status, std::string_view reason) override;
  void on_complete(ucs_status_t status) override;

  void on_data(size_t slot, ucs::Bytes bytes);
  void on_atomic(uint64_t operand, ucs::Bytes replacement);
  bool try_data(uct::Lane& lane, size_t slot, size_t& sent, bool by_rdma = false);
  bool try_reply(Reply& reply);
  void send_record(Kind kind, uint64_t word, ucs::Bytes payload = {});
  bool start(auto operation);
  uct::Lane& lane();
  Station& target() { return twin_ ? *twin_ : station_; }
  uct::FarPlace far_place(size_t offset) const { return {far_address_ + offset, far_key_}; }

  Role role_;
  size_t size_ = params().size();
  Operation operation_ = params().test->operation;
  ucs::Settings settings_;
  uct::Selected selected_;
  ucs::Lease exposure_;
  Station station_;
  std::optional<Station> twin_;  // The other end, if the process talks to itself over a transport that needs two.
  uint64_t far_address_ = 0;
  uct::MemoryKey far_key_{};
  const char* method_ = "records";
  std::deque<Reply> replies_;
  const Payload* payload_ = nullptr;
  size_t offset_ = 0;  // In the message that is arriving.
  uint64_t sent_ = 0, acknowledged_ = 0, arrived_ = 0, earlier_ = 0;
  uint64_t unfinished_ = 0, notices_ = 0, result_ = 0;
  bool unconfirmed_ = false;  // A put or add has gone as records since the last flush.
  bool closing_ = false;
};

}  // namespace tools::perftest
