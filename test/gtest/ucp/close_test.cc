// Flushing, closing endpoints and destroying workers.
#include <deque>
#include <optional>

#include "support/op.h"
#include "support/process.h"

namespace api_test {
namespace {

constexpr ucp_err_handling_mode_t kErrorModes[] = {UCP_ERR_HANDLING_MODE_NONE, UCP_ERR_HANDLING_MODE_PEER};

// More eager messages than a ring or a socket holds, so that most have to wait. The tags count up from 0.
struct Backlog {
  explicit Backlog(ucp_ep_h ep) {
    for (size_t i = 0; i < kCount; ++i) sends.push_back(send(ep, source, i));
  }

  void expect_at(ucp_worker_h worker) const {
    Bytes landed(source.size());
    for (size_t i = 0; i < kCount; ++i) {
      const Op received = receive(worker, landed, 0, kAnyTag);
      received.finish();
      ASSERT_EQ(received.tag(), i);
      ASSERT_TRUE(same(landed, source));
    }
  }

  void expect_finished() const {
    for (const Op& op : sends) ASSERT_EQ(op.status(), UCS_OK);
  }

  static constexpr size_t kCount = 1000;
  const Bytes source = pattern(7000);
  Ops sends;
};

class Close : public TransportTest {
 protected:
  const Config config_ = Config(GetParam()).with("RNDV_THRESH", "64k");
};

TEST_P(Close, FlushCompletesAfterEarlierSends) {
  for (const bool whole_worker : {false, true}) {
    const Pair pair(config_);
    const Backlog backlog(pair.ep);
    (whole_worker ? flush(pair.sender) : flush(pair.ep)).finish();
    backlog.expect_finished();
    const Driving receiver_only{pair.receiver};
    backlog.expect_at(pair.receiver);
  }
}

TEST_P(Close, FlushOfAnIdleWorkerIsImmediate) {
  const Worker worker(config_);
  const Op flushed = flush(worker);
  EXPECT_TRUE(flushed.immediate());
  EXPECT_EQ(flushed.status(), UCS_OK);
}

TEST_P(Close, FlushCloseDeliversWhatWasQueued) {
  Pair pair(config_);
  const Backlog backlog(pair.ep);
  EXPECT_EQ(close(pair.ep).wait(), UCS_OK);
  backlog.expect_finished();
  backlog.expect_at(pair.receiver);
}

TEST_P(Close, FlushCloseLetsARendezvousFinish) {
  Pair pair(config_);
  const Bytes source = pattern(kMiB, 1);
  const Op sent = send(pair.ep, source, 1);
  const Op closed = close(pair.ep);
  settle();
  expect_pattern(pair.receiver, kMiB, 1);
  EXPECT_EQ(sent.wait(), UCS_OK);
  EXPECT_EQ(closed.wait(), UCS_OK);
}

TEST_P(Close, ForceReturnsAtOnceAndEndsEveryRequest) {
  for (const ucp_err_handling_mode_t mode : kErrorModes) {
    for (const bool connected : {true, false}) {
      SCOPED_TRACE(testing::Message() << "error mode " << mode << ", connected " << connected);
      Pair pair(config_.with_errors(mode));
      if (connected) expect_delivery(pair.ep, pair.receiver);
      const Bytes large(kMiB);
      const Op rendezvous = send(pair.ep, large, 5000);
      const Op synchronous = send_sync(pair.ep, {}, 5001);
      const Backlog backlog(pair.ep);
      const Op flushed = flush(pair.ep);

      const Op closed = close(pair.ep, UCP_EP_CLOSE_FLAG_FORCE);
      ASSERT_TRUE(closed.immediate());
      ASSERT_EQ(closed.status(), UCS_OK);
      const Driving sender_only{pair.sender};
      EXPECT_EQ(rendezvous.wait(), UCS_ERR_CANCELED);
      EXPECT_EQ(synchronous.wait(), UCS_ERR_CANCELED);
      for (const Op& op : backlog.sends) ASSERT_TRUE(op.wait() == UCS_OK || op.status() == UCS_ERR_CANCELED);
      EXPECT_LE(flushed.wait(), UCS_OK);
      EXPECT_EQ(flush(pair.sender).wait(), UCS_OK);
      EXPECT_EQ(pair.ep.failures, 0);
    }
  }
}

TEST_P(Close, AbortedRendezvousGivesTheOriginalBytesOrAnError) {
  for (const int head_start : {0, 1, 3}) {
    Pair pair(config_.with_errors());
    Bytes source = pattern(scaled(8 * kMiB), 1);
    const Bytes original = source;
    Bytes landed(source.size());
    const Op sent = send(pair.ep, source, 1);
    wait_for_arrival(pair.receiver, 1);
    ucp_tag_recv_info_t info{};
    ucp_tag_message_h message = ucp_tag_probe_nb(pair.receiver, 1, kExact, 1, &info);
    Op received = head_start > 0 ? receive(pair.receiver, landed, message) : Op();
    for (int i = 1; i < head_start; ++i) progress();

    close(pair.ep, UCP_EP_CLOSE_FLAG_FORCE).finish();
    progress_until([&] { return sent.done(); });
    fill_pattern(source, 2);
    if (head_start == 0) received = receive(pair.receiver, landed, message);
    if (received.wait() == UCS_OK) {
      EXPECT_TRUE(same(landed, original)) << "head start " << head_start;
    }
  }
}

TEST_P(Close, WorkerFlushSurvivesAForcedClose) {
  Pair pair(config_.with_errors());
  const Endpoint other(pair.sender, pair.receiver.address());
  const Backlog doomed(pair.ep);
  const Backlog kept(other);
  const Op flushed = flush(pair.sender);
  close(pair.ep, UCP_EP_CLOSE_FLAG_FORCE).finish();
  EXPECT_LE(flushed.wait(), UCS_OK);
  kept.expect_finished();
  for (const Op& op : doomed.sends) ASSERT_TRUE(op.done());
}

TEST_P(Close, OlderCallsCloseInTheModeTheyName) {
  const Pair pair(config_.with_errors());
  const std::function<ucs_status_t(ucp_ep_h)> graceful[] = {
      [](ucp_ep_h ep) { return wait(ucp_disconnect_nb(ep)); },
      [](ucp_ep_h ep) { return wait(ucp_ep_close_nb(ep, UCP_EP_CLOSE_MODE_FLUSH)); }};
  for (const auto& close_gracefully : graceful) {
    Endpoint ep(pair.sender, pair.receiver.address());
    const Backlog backlog(ep);
    EXPECT_EQ(close_gracefully(ep.release()), UCS_OK);
    backlog.expect_at(pair.receiver);
  }
  Endpoint ep(pair.sender, pair.receiver.address());
  const Op unmatched = send_sync(ep, {}, 1);
  EXPECT_EQ(wait(ucp_ep_close_nb(ep.release(), UCP_EP_CLOSE_MODE_FORCE)), UCS_OK);
  EXPECT_EQ(unmatched.wait(), UCS_ERR_CANCELED);
}

// Leaks and stray accesses are for Valgrind and the sanitizers to find.
TEST_P(Close, WorkersCanBeDestroyedWithWorkOutstanding) {
  const StderrCapture quiet;
  { const Worker first_use(config_); }
  const size_t descriptors = open_descriptors();
  const ucp_request_param_t plain{};
  const auto abandon = [](ucs_status_ptr_t request) {
    ASSERT_FALSE(UCS_PTR_IS_ERR(request));
    if (request != nullptr) ucp_request_free(request);
  };
  for (const bool connected : {false, true}) {
    Bytes bytes(kMiB);
    Buffer generic(Layout::kGeneric, Bytes(8));
    {
      Pair pair(config_);
      abandon(ucp_tag_send_nbx(pair.ep, bytes.data(), bytes.size(), 1, &plain));
      abandon(ucp_tag_send_sync_nbx(pair.ep, bytes.data(), 8, 2, &plain));
      if (connected) wait_for_arrival(pair.receiver, 2);
      for (int i = 0; i < 1000; ++i) abandon(ucp_tag_send_nbx(pair.ep, bytes.data(), 7000, 3, &plain));
      const Data room = generic;
      abandon(ucp_tag_recv_nb(pair.receiver, room.buffer, room.count, room.type, 4, kExact,
                              [](void*, ucs_status_t, ucp_tag_recv_info_t*) {}));
      abandon(ucp_worker_flush_nbx(pair.sender, &plain));
      abandon(ucp_ep_close_nbx(pair.ep.release(), &plain));
      Endpoint(pair.sender, pair.receiver.address()).release();
    }
    EXPECT_EQ(generic.finishes, 1);
    progress_until([&] { return open_descriptors() == descriptors; });
  }
}

INSTANTIATE_TEST_SUITE_P(Api, Close, every_transport(), transport_suffix);

using RemoteClose = Close;
using CloseBetweenProcesses = Close;

TEST_P(CloseBetweenProcesses, IdleFlushCloseNeedsNothingFromThePeer) {
  for (const bool used : {false, true}) {
    for (const bool peer_is_gone : {false, true}) {
      SCOPED_TRACE(testing::Message() << "used " << used << ", peer gone " << peer_is_gone);
      Child peer([&](const Channel& parent) {
        const Worker worker(config_);
        parent.exchange(worker);
        if (used) expect_pattern(worker, 100, 1);
        parent.notify();
        parent.await_idle();
      });
      Node node(config_, peer);
      if (used) send_pattern(node.ep, 100, 1);
      peer.await();
      if (peer_is_gone) {
        peer.notify();
        peer.join();
      }
      EXPECT_EQ(close(node.ep).wait(), UCS_OK);
    }
  }
}

TEST_P(CloseBetweenProcesses, CompletedSendsArriveWhateverTheSenderDoesNext) {
  enum Next : uint8_t { kStopProgressing, kCloseEndpoint, kDestroyWorker, kExit };
  for (const Next next : {kStopProgressing, kCloseEndpoint, kDestroyWorker, kExit}) {
    SCOPED_TRACE(next);
    Child sender([&](const Channel& parent) {
      std::optional<Node> node(std::in_place, config_, parent);
      for (ucp_tag_t tag = 0; tag < 20; ++tag) send_pattern(node->ep, tag * 10, tag);
      if (next == kCloseEndpoint) close(node->ep).finish();
      if (next == kDestroyWorker) {
        node->ep.release();
        node.reset();
      }
      parent.notify();
      // No kernel delivers for a process that has gone from an RDMA fabric, so it must leave in good order.
      if (next == kExit) is_rdma(GetParam()) ? exit(0) : _exit(0);
      parent.await_idle();
    });
    // This side is in a barrier all the while, so the sender gets no help from its application.
    const Worker worker(config_);
    {
      const Driving nobody{};
      sender.exchange(worker);
      sender.await();
      if (next == kExit) sender.join();
    }
    report_exceptions([&] {
      for (ucp_tag_t tag = 0; tag < 20; ++tag) expect_pattern(worker, tag * 10, tag);
    });
  }
}

TEST_P(RemoteClose, AllToAllFloodThenEveryoneCloses) {
  std::deque<Worker> workers;
  std::deque<Endpoint> endpoints;
  std::deque<Backlog> backlogs;
  for (int i = 0; i < 3; ++i) workers.emplace_back(config_);
  for (const Worker& from : workers) {
    for (const Worker& to : workers) {
      if (&from != &to) backlogs.emplace_back(endpoints.emplace_back(from, to.address()));
    }
  }
  Ops closes;
  for (Endpoint& ep : endpoints) closes.push_back(close(ep));
  finish(closes);
  for (const Backlog& backlog : backlogs) backlog.expect_finished();
  for (const Worker& worker : workers) {
    Bytes landed(backlogs[0].source.size());
    for (size_t i = 0; i < 2 * Backlog::kCount; ++i) receive(worker, landed, i / 2).finish();
  }
}

// A leak of one descriptor or mapping in each round would be far beyond this.
constexpr size_t kSlack = 40;

TEST_P(RemoteClose, ConnectSendCloseRoundsLeaveNothingBehind) {
  const Pair pair(config_.with_errors());
  const Bytes address = pair.receiver.address();
  expect_delivery(pair.ep, pair.receiver);
  const size_t descriptors = open_descriptors();
  const size_t mappings = memory_mappings();
  for (size_t round = 0; round < scaled(2000); ++round) {
    Endpoint ep(pair.sender, address);
    expect_delivery(ep, pair.receiver);
    close(ep, round % 2 == 0 ? UCP_EP_CLOSE_FLAG_FORCE : 0).finish();
  }
  settle();
  EXPECT_LE(open_descriptors(), descriptors + kSlack);
  EXPECT_LE(memory_mappings(), mappings + kSlack);
}

TEST_P(CloseBetweenProcesses, ForcedCloseReleasesResourcesWithoutProgress) {
  const Config config = config_.with_errors();
  Child peer([&](const Channel& parent) {
    const Worker worker(config);
    parent.exchange(worker);
    parent.await();
  });
  const Worker worker(config);
  const Bytes address = peer.exchange(worker);
  const size_t descriptors = open_descriptors();
  const size_t mappings = memory_mappings();
  const ucp_request_param_t plain{};
  for (size_t round = 0; round < scaled(2000); ++round) {
    Endpoint ep(worker, address);
    ucs_status_ptr_t request = ucp_tag_send_nbx(ep, nullptr, 0, 1, &plain);
    if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
    ASSERT_EQ(close(ep, UCP_EP_CLOSE_FLAG_FORCE).status(), UCS_OK);
  }
  const Driving nobody{};
  progress_until([&] { return open_descriptors() <= descriptors + kSlack && memory_mappings() <= mappings + kSlack; });
  peer.notify();
  peer.join();
}

INSTANTIATE_TEST_SUITE_P(Api, RemoteClose, transports_between_workers(), transport_suffix);
INSTANTIATE_TEST_SUITE_P(Api, CloseBetweenProcesses, remote_transports(), transport_suffix);

}  // namespace
}  // namespace api_test
