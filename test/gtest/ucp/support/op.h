// Posts operations and records how they complete. Every operation is checked against the callback rules on the way:
// no callback when the call itself completes it, none inside the call unless asked for, and never two.
#pragma once

#include <atomic>

#include "worker.h"

namespace api_test {

constexpr ucp_tag_t kExact = ~ucp_tag_t{0};
constexpr ucp_tag_t kAnyTag = 0;

struct Options {
  uint32_t attributes = 0;  // UCP_OP_ATTR_FLAG_*
  uint32_t flags = 0;
  void* reply = nullptr;
  ucp_mem_h memh = nullptr;
  std::function<void()> then = nullptr;  // runs inside the completion callback
};

class [[nodiscard]] Op {
 public:
  enum class Kind : uint8_t { kSend, kTagReceive, kDataReceive };
  using Call = std::function<ucs_status_ptr_t(const ucp_request_param_t*)>;

  Op() = default;
  Op(Kind kind, ucp_datatype_t type, const Options& options, const Call& call);

  bool done() const { return status() != UCS_INPROGRESS; }
  ucs_status_t status() const { return state_->status; }
  [[nodiscard]] ucs_status_t wait(int seconds = kDeadlineSeconds) const;
  // Waits, and ends the test unless the operation succeeded.
  void finish() const { require(wait(), "an operation"); }
  bool immediate() const { return state_->request == nullptr; }
  void cancel(ucp_worker_h worker) const;
  ucp_tag_t tag() const { return state_->info.sender_tag; }
  size_t length() const { return state_->info.length; }

 private:
  struct State : Pinned {
    ~State();
    void complete(void* completed, ucs_status_t result);

    std::atomic<ucs_status_t> status{UCS_INPROGRESS};
    void* request = nullptr;  // freed by the callback
    ucp_tag_recv_info_t info{~ucp_tag_t{0}, SIZE_MAX};
    std::function<void()> then;
  };

  std::unique_ptr<State> state_;
};

using Ops = std::vector<Op>;
void finish(const Ops& ops);
// Polls and frees what a call without a recorder returned.
[[nodiscard]] ucs_status_t wait(ucs_status_ptr_t request);
// The callback that the older calls insist on.
inline void ignore_completion(void* /*request*/, ucs_status_t /*status*/) {}

Op send(ucp_ep_h ep, Data data, ucp_tag_t tag, const Options& options = {});
Op send_sync(ucp_ep_h ep, Data data, ucp_tag_t tag, const Options& options = {});
Op receive(ucp_worker_h worker, Data data, ucp_tag_t tag, ucp_tag_t mask = kExact, const Options& options = {});
Op receive(ucp_worker_h worker, Data data, ucp_tag_message_h message, const Options& options = {});
Op am_send(ucp_ep_h ep, unsigned id, View header, Data data, const Options& options = {});
Op am_fetch(ucp_worker_h worker, void* descriptor, Data data);
Op stream_send(ucp_ep_h ep, Data data);
Op stream_receive(ucp_ep_h ep, Data data, uint32_t flags = UCP_STREAM_RECV_FLAG_WAITALL);
Op put(ucp_ep_h ep, Data data, uint64_t address, ucp_rkey_h key, const Options& options = {});
Op get(ucp_ep_h ep, Data data, uint64_t address, ucp_rkey_h key, const Options& options = {});
// Acts on `operand.count` bytes, and fetches if `reply` is given.
Op atomic(ucp_ep_h ep, ucp_atomic_op_t code, Data operand, uint64_t address, ucp_rkey_h key, void* reply = nullptr);
Op flush(ucp_ep_h ep);
Op flush(ucp_worker_h worker);
Op close(Endpoint& ep, uint32_t flags = 0);

// Waits until a message with this tag is queued as unexpected.
ucp_tag_recv_info_t wait_for_arrival(ucp_worker_h worker, ucp_tag_t tag);
bool is_queued(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t mask = kExact);

// Blocking halves of a patterned message, whose tag is also its seed.
void send_pattern(ucp_ep_h ep, size_t size, ucp_tag_t tag);
void expect_pattern(ucp_worker_h worker, size_t size, ucp_tag_t tag);
// Both halves, within this process.
void expect_delivery(ucp_ep_h ep, ucp_worker_h receiver, size_t size = 100);

}  // namespace api_test
