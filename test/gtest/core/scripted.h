// A real worker over a transport whose every answer the test chooses.
#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>

#include "ucp/core/worker.h"
#include "uct/node.h"

namespace unit_test {

class ScriptedLane;

// One lane's answers and history, which outlive it.
struct Script {
  // What the lane does next. Each is for use inside Scripted::play().
  void deliver(uct::Kind kind, uint64_t word, ucs::Bytes payload = {}) const;
  void complete(ucs_status_t status = UCS_OK);
  void make_room(size_t records_more = SIZE_MAX);
  // Reports the failure, but leaves flushes in progress for complete().
  void fail(ucs_status_t status = UCS_ERR_CONNECTION_RESET);

  std::deque<ucs_status_t> flush_answers, pending_answers;  // UCS_OK once they run out.
  size_t room = SIZE_MAX;                                   // In records.
  bool flushed = true;
  bool completes_inside_flush = false;
  bool completes_by_itself = false;

  ScriptedLane* lane = nullptr;  // Null once it is destroyed.
  std::vector<Record> records;
  std::vector<uct::FlushMode> flushes;
  std::deque<uct::Completion*> in_progress;
  size_t cancelled = 0;  // So many of those end at the next progress call.
};

// What became of a request.
struct Op {
  ucs_status_t status = UCS_INPROGRESS;
  unsigned order = 0;  // Among all completions, from 1.
  std::function<void()> then;
};

// An endpoint as its user sees it.
struct Peer {
  ucp_ep_h handle = nullptr;
  Script* script = nullptr;  // Of its first lane.
  std::vector<ucs_status_t> errors;
  std::function<void()> on_error;
};

// Every peer can be reached by three scripted transports, tried in turn.
class Scripted : public testing::Test {
 public:
  Scripted();
  ~Scripted() override;

  std::deque<Script> scripts;  // In the order in which their lanes were made.
  std::function<void()> next_action;
  bool inside_transport = false;

 protected:
  static constexpr size_t kRendezvous = 100000;

  Peer& connect(ucp_err_handling_mode_t mode = UCP_ERR_HANDLING_MODE_PEER);
  Op& send(Peer& peer, ucp_tag_t tag = 0, size_t size = 8);
  // Sends a long message in fragments, without a rendezvous.
  Op& push(Peer& peer, size_t size);
  Op& receive(ucp_tag_t tag);
  // Waits for all of it, into the front of `buffer`.
  Op& read_stream(Peer& peer, size_t size);
  Op& flush(Peer& peer);
  Op& flush_worker();
  Op& close(Peer& peer, uint32_t flags = 0);
  Op& force_close(Peer& peer) { return close(peer, UCP_EP_CLOSE_FLAG_FORCE); }

  // Runs `action` from a transport's progress, and then settles.
  void play(std::function<void()> action);
  void progress() { worker->progress(); }
  // Progresses more often than any chain of deferred steps is long.
  void settle();
  void expect_nothing_left();

  std::unique_ptr<ucp::Worker> worker;
  Data buffer = pattern(0, kRendezvous);

 private:
  std::unique_ptr<ucp::Worker> make_worker();
  Op& post(ucp_request_param_t param, const std::function<void*(const ucp_request_param_t*)>& call);

  ucp::Context& context_;
  std::vector<std::byte> peers_address_;
  std::deque<Peer> peers_;
  std::deque<Op> ops_;
};

}  // namespace unit_test
