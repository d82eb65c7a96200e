// How lanes end, and the flushes and closes that rest on it. The numbered cases are the edges at which libraries of
// this kind have been known to fail. In every case the fixture checks that each request completes exactly once, and
// that each lane is flushed and then destroyed outside any callback.
#include <thread>

#include "core/scripted.h"

namespace unit_test {
namespace {

using enum uct::FlushMode;
using Modes = std::vector<uct::FlushMode>;
using Statuses = std::vector<ucs_status_t>;
namespace wire = ucp::wire;

constexpr ucs_status_t kReset = UCS_ERR_CONNECTION_RESET;

class Discard : public Scripted {
 protected:
  // Starts a discard that cancels, or one that drains, on a lane that gives these answers to flushes.
  Script& discard(uct::FlushMode mode, std::deque<ucs_status_t> answers, std::deque<ucs_status_t> to_pending = {}) {
    Peer& peer = connect();
    if (mode == kLocal) play([&] { peer.script->deliver(wire::kClosed, 0, ucs::bytes_of(int64_t{0})); });
    peer.script->flush_answers = std::move(answers);
    peer.script->pending_answers = std::move(to_pending);
    EXPECT_EQ((mode == kLocal ? close(peer) : force_close(peer)).status, UCS_OK);
    EXPECT_EQ(peer.script->flushes.at(0), mode);
    return *peer.script;
  }

  // An endpoint whose lane takes nothing.
  Peer& blocked() {
    Peer& peer = connect();
    peer.script->room = 0;
    return peer;
  }

  // An endpoint whose next flush stays in progress.
  Peer& draining() {
    Peer& peer = connect();
    peer.script->flushed = false;
    peer.script->flush_answers = {UCS_INPROGRESS};
    return peer;
  }

  // The lane never connected, so the next transport is tried. Returns the new lane, which takes nothing yet.
  Script& replace(Script& script) {
    play([&] {
      script.fail(UCS_ERR_UNREACHABLE);
      scripts.back().room = 0;
    });
    return scripts.back();
  }

  size_t discards() { return worker->discards().count(); }
};

TEST_F(Discard, DoneOrAnErrorEndsItWithoutARetry) {
  for (const auto mode : {kLocal, kCancel}) {
    for (const ucs_status_t answer : {UCS_OK, UCS_ERR_IO_ERROR, UCS_ERR_CANCELED}) {
      const Script& script = discard(mode, {answer});
      EXPECT_EQ(script.lane, nullptr) << "releasing a lane must not depend on later progress";
      EXPECT_EQ(script.flushes, Modes{mode});
    }
  }
  expect_nothing_left();
}

TEST_F(Discard, NoResourceWaitsForRoomWithoutPolling) {
  Script& script = discard(kLocal, {UCS_ERR_NO_RESOURCE, UCS_ERR_NO_RESOURCE, UCS_INPROGRESS});
  for (const size_t flushes : {1, 2}) {
    settle();
    EXPECT_EQ(script.flushes.size(), flushes);
    play([&] { script.make_room(); });
  }
  EXPECT_EQ(discards(), 1U);
  play([&] { script.complete(); });
  EXPECT_EQ(script.flushes, Modes(3, kLocal));
  expect_nothing_left();
}

TEST_F(Discard, D1BusyIsRetriedOncePerProgressCall) {
  const Script& script = discard(kCancel, std::deque(8, UCS_ERR_NO_RESOURCE), std::deque(8, UCS_ERR_BUSY));
  ASSERT_LE(script.flushes.size(), 2U);
  for (size_t flushes = script.flushes.size(); flushes < 9; ++flushes) {
    progress();
    EXPECT_EQ(script.flushes.size(), flushes + 1);
  }
  expect_nothing_left();
}

TEST_F(Discard, D2QueuedRepliesAreFreedUnsent) {
  Peer& peer = blocked();
  play([&] { peer.script->deliver(wire::kFlush, 0); });
  ASSERT_TRUE(ucp::Endpoint::of(peer.handle).outbox().has_replies());
  play([&] { peer.script->fail(); });
  EXPECT_FALSE(ucp::Endpoint::of(peer.handle).outbox().has_replies());
  EXPECT_TRUE(peer.script->records.empty());
}

TEST_F(Discard, D3NothingCarriesOverToTheNextTeardown) {
  for (const ucs_status_t result : {UCS_ERR_IO_ERROR, UCS_OK, UCS_ERR_TIMED_OUT, UCS_OK}) {
    Peer& peer = draining();
    const Op& closing = close(peer);
    settle();
    EXPECT_EQ(closing.status, UCS_INPROGRESS);
    play([&] { peer.script->complete(result); });
    EXPECT_EQ(closing.status, result);
  }
}

TEST_F(Discard, D4FailureForcedCloseAndReplacementTakeOnePath) {
  const std::array<Peer*, 3> peers{&connect(), &connect(), &connect()};
  for (Peer* peer : peers) peer->script->flush_answers = {UCS_INPROGRESS};
  play([&] { peers[0]->script->fail(); });
  force_close(*peers[1]);
  replace(*peers[2]->script);
  EXPECT_EQ(discards(), 3U);
  for (Peer* peer : peers) {
    play([&] { peer->script->complete(); });
    EXPECT_EQ(peer->script->flushes, Modes{kCancel});
    EXPECT_EQ(peer->script->lane, nullptr);
  }
}

TEST_F(Discard, D5DestroyFinishesThoseWaitingQueuedAndInFlight) {
  const Script& retrying = discard(kCancel, std::deque(60, UCS_ERR_NO_RESOURCE), std::deque(60, UCS_ERR_BUSY));
  const Script& queued = discard(kLocal, {UCS_ERR_NO_RESOURCE});
  const Script& in_flight = discard(kLocal, {UCS_INPROGRESS});
  const Script& stuck = discard(kCancel, {UCS_INPROGRESS});
  const Op& flushing = flush_worker();
  ASSERT_EQ(discards(), 4U);
  worker.reset();
  EXPECT_TRUE(retrying.flush_answers.empty());
  EXPECT_EQ(queued.flushes, (Modes{kLocal, kCancel}));
  EXPECT_EQ(in_flight.flushes, (Modes{kLocal, kCancel}));
  EXPECT_EQ(stuck.flushes, Modes{kCancel});
  EXPECT_NE(flushing.status, UCS_INPROGRESS);
}

TEST_F(Discard, D6EventsForAClosedEndpointAreDropped) {
  Peer& peer = draining();
  force_close(peer);
  play([&] {
    peer.script->deliver(wire::kTag, 1);
    peer.script->fail();
    peer.script->complete();
  });
  EXPECT_TRUE(peer.errors.empty());
  ucp_tag_recv_info_t info;
  EXPECT_EQ(ucp_tag_probe_nb(worker.get(), 0, 0, 0, &info), nullptr);
  expect_nothing_left();
}

TEST_F(Discard, D7AFailureEndsAFlushOrCloseAfterEarlierWork) {
  for (const bool closing : {false, true}) {
    for (const bool queued : {false, true}) {
      Peer& peer = draining();
      const Op& offered = send(peer, 0, kRendezvous);
      if (queued) peer.script->room = 0;
      const Op& sent = send(peer);
      const Op& last = closing ? close(peer) : flush(peer);
      peer.script->flush_answers.clear();
      play([&] { peer.script->fail(); });
      EXPECT_EQ((Statuses{offered.status, sent.status, last.status}),
                (Statuses{kReset, queued ? kReset : UCS_OK, kReset}));
      EXPECT_GT(last.order, std::max(offered.order, sent.order));
      EXPECT_EQ(peer.errors.size(), closing ? 0U : 1U);
      if (!closing) close(peer);
      expect_nothing_left();
    }
  }
}

TEST_F(Discard, D8AClosedEndpointOutlivesItsLane) {
  Script& script = discard(kCancel, {UCS_INPROGRESS});
  settle();
  EXPECT_EQ(worker->endpoints().size(), 1U);
  play([&] { script.complete(); });
  expect_nothing_left();
}

TEST_F(Discard, D9TheFirstCallbackFindsTheEndpointDead) {
  Peer& peer = blocked();
  Statuses seen;
  send(peer).then = [&] { seen = {send(peer).status, flush(peer).status}; };
  play([&] { peer.script->fail(); });
  EXPECT_EQ(seen, (Statuses{kReset, kReset}));
  EXPECT_EQ(scripts.size(), 1U);
}

TEST_F(Discard, D10ForcedCloseNeedsNoErrorHandling) {
  Peer& peer = connect(UCP_ERR_HANDLING_MODE_NONE);
  const Op& offered = send(peer, 0, kRendezvous);
  EXPECT_EQ(force_close(peer).status, UCS_OK);
  expect_nothing_left();
  EXPECT_EQ(offered.status, UCS_ERR_CANCELED);
}

TEST_F(Discard, D11TheLaneOutlivesItsOwnCallback) {
  Script& script = discard(kLocal, {UCS_INPROGRESS});
  Peer& peer = connect();
  receive(1).then = [&] { force_close(peer); };
  play([&] {
    script.complete();
    peer.script->deliver(wire::kTag, 1);
    EXPECT_TRUE(script.lane != nullptr && peer.script->lane != nullptr);
  });
  expect_nothing_left();
}

TEST_F(Discard, D12AWorkerFlushGoesPastAnEndpointClosedByForce) {
  Peer &visited = draining(), &waiting = blocked(), &other = draining();
  send(waiting);
  const Op& flushing = flush_worker();
  force_close(visited);
  force_close(waiting);
  settle();
  EXPECT_EQ(flushing.status, UCS_INPROGRESS);
  play([&] { other.script->complete(); });
  EXPECT_EQ(flushing.status, UCS_OK);
}

// No lane exists only for set-up. The nearest thing is one that turns out not to connect.
TEST_F(Discard, D13ARetiredLaneLosesNothingAndCannotFailTheEndpoint) {
  Peer& peer = blocked();
  peer.script->flush_answers = {UCS_INPROGRESS};
  const Op& sent = send(peer, 7);
  Script& next = replace(*peer.script);
  play([&] {
    peer.script->complete(kReset);
    next.make_room();
  });
  EXPECT_EQ(sent.status, UCS_OK);
  EXPECT_EQ(next.records, (std::vector<Record>{{wire::kTag, 7, pattern(0, 8)}}));
  EXPECT_TRUE(peer.errors.empty());
}

TEST_F(Discard, D14ACancelledDrainOrALateErrorStartsNoSecondTeardown) {
  Script &drained = discard(kLocal, {UCS_INPROGRESS}), &cancelled = discard(kCancel, {UCS_INPROGRESS});
  play([&] {
    drained.complete(UCS_ERR_CANCELED);
    drained.fail();
    cancelled.fail();
  });
  EXPECT_EQ(discards(), 1U);
  play([&] { cancelled.complete(kReset); });
  EXPECT_EQ(drained.flushes.size() + cancelled.flushes.size(), 2U);
  expect_nothing_left();
}

// An endpoint has one lane in use, so its other lane here is one that is still being retired.
TEST_F(Discard, D15ACloseJoinsTheTeardownUnderWay) {
  for (const bool from_handler : {false, true}) {
    Peer& peer = blocked();
    peer.script->flush_answers = {UCS_INPROGRESS};
    const Op& sent = send(peer);
    Script& next = replace(*peer.script);
    peer.on_error = [&] { force_close(peer); };
    play([&] { next.fail(); });
    if (!from_handler) force_close(peer);
    EXPECT_EQ(sent.status, UCS_INPROGRESS);
    play([&] { peer.script->complete(); });
    EXPECT_EQ(sent.status, kReset);
    EXPECT_EQ(peer.errors.size(), from_handler ? 1U : 0U);
    expect_nothing_left();
  }
}

TEST_F(Discard, D16ALaneThatFailsWillNeverHaveRoom) {
  for (const auto mode : {kLocal, kCancel}) {
    Script& script = discard(mode, std::deque(100, UCS_ERR_NO_RESOURCE));
    play([&] { script.fail(); });
    expect_nothing_left();
  }
}

// The service thread only raises the Reactor's flag, so that a failure is found by a handler such as this one.
TEST_F(Discard, D17OnlyTheWorkersThreadActsOnAFailure) {
  Peer& peer = connect();
  const ucs::Event hang_up;
  const ucs::Watch watch(worker->reactor().poller(), hang_up.fd(), EPOLLIN, [&] {
    if (hang_up.take()) peer.script->fail();
  });
  std::thread::id handled_by;
  peer.on_error = [&] { handled_by = std::this_thread::get_id(); };
  hang_up.raise();
  ASSERT_TRUE(eventually([&] { return worker->reactor().due(); }));
  EXPECT_EQ(ucp::Endpoint::of(peer.handle).status(), UCS_OK);
  settle();
  EXPECT_EQ(handled_by, std::this_thread::get_id());
}

TEST_F(Discard, D18AnAbortedRequestMayPostAndCloseWithoutRecursion) {
  Peer& peer = blocked();
  Op& first = send(peer);
  const Op& second = send(peer);
  first.then = [&] {
    send(peer);
    force_close(peer);
    progress();
    EXPECT_EQ(second.status, UCS_INPROGRESS);
  };
  play([&] { peer.script->fail(); });
  EXPECT_EQ(second.status, kReset);
  EXPECT_TRUE(peer.errors.empty());
  expect_nothing_left();
}

TEST_F(Discard, D19ACompletionInsideTheCallCountsOnce) {
  discard(kCancel, {UCS_INPROGRESS}).completes_by_itself = true;
  Peer& peer = draining();
  peer.script->completes_inside_flush = true;
  force_close(peer);
  EXPECT_EQ(discards(), 1U);
  expect_nothing_left();
}

// None is in progress on the old lane: see Conformance.IsFlushedWhileItConnects.
TEST_F(Discard, D20AFlushFollowsTheWorkFromLaneToLane) {
  Peer& peer = blocked();
  send(peer);
  const Op &flushing = flush(peer), &flushing_all = flush_worker();
  Script& last = replace(replace(*peer.script));
  last.flush_answers = {UCS_INPROGRESS, UCS_INPROGRESS};
  play([&] { last.make_room(); });
  EXPECT_EQ(last.records.size(), 1U);
  for (const Op* op : {&flushing, &flushing_all}) {
    EXPECT_EQ(op->status, UCS_INPROGRESS);
    play([&] { last.complete(); });
    EXPECT_EQ(op->status, UCS_OK);
  }
}

// What the receiver gets meanwhile is the transport's part: see JointCopy.AWithdrawnSourceIsNeverReportedAsRead.
TEST_F(Discard, D21AnOfferedBufferReturnsOnlyAfterTheCancel) {
  Peer& peer = draining();
  const Op& offered = send(peer, 0, kRendezvous);
  force_close(peer);
  settle();
  EXPECT_EQ(offered.status, UCS_INPROGRESS);
  play([&] { peer.script->complete(); });
  EXPECT_EQ(offered.status, UCS_ERR_CANCELED);
}

TEST_F(Discard, D22WorkForAFailedEndpointFailsAtOnce) {
  Peer& peer = draining();
  play([&] { peer.script->fail(); });
  for (const bool lane_gone : {false, true}) {
    if (lane_gone) play([&] { peer.script->complete(); });
    EXPECT_EQ((Statuses{send(peer).status, send(peer, 0, kRendezvous).status, flush(peer).status}),
              Statuses(3, kReset));
    EXPECT_EQ(worker->requests().in_use(), 0U);
  }
}

TEST_F(Discard, D23SeventyThousandRequestsEachFailInOrder) {
  Peer& peer = blocked();
  std::vector<const Op*> ops(70000);
  for (const Op*& op : ops) op = &send(peer);
  play([&] { peer.script->fail(); });
  EXPECT_EQ(std::ranges::count(ops, kReset, &Op::status), std::ssize(ops));
  EXPECT_TRUE(std::ranges::is_sorted(ops, {}, &Op::order));
}

TEST_F(Discard, D24AFailureTurnsADrainIntoACancel) {
  Script& script = discard(kLocal, {UCS_INPROGRESS, UCS_INPROGRESS});
  play([&] { script.fail(); });
  EXPECT_EQ(script.flushes, (Modes{kLocal, kCancel}));
  EXPECT_EQ(discards(), 1U);
  play([&] { script.complete(); });
  expect_nothing_left();
}

// A transport decides for itself whether it is polled: see Conformance.IsNotPolledOnceItsLanesAreGone.
TEST_F(Discard, D25AWorkerFlushWaitsForDiscardsOldAndNew) {
  Script& older = discard(kLocal, {UCS_INPROGRESS});
  const Op& flushing = flush_worker();
  Script& newer = discard(kCancel, {UCS_INPROGRESS});
  for (Script* script : {&older, &newer}) {
    EXPECT_EQ(flushing.status, UCS_INPROGRESS);
    play([&] { script->complete(); });
  }
  EXPECT_EQ(flushing.status, UCS_OK);
  EXPECT_EQ(flush_worker().status, UCS_OK);
}

TEST_F(Discard, D26DestroyFinishesTheDiscardsThatItStarts) {
  Peer& peer = blocked();
  peer.script->flush_answers = {UCS_ERR_NO_RESOURCE, UCS_INPROGRESS};
  peer.script->completes_by_itself = true;
  const Op &sent = send(peer), &closing = close(peer);
  worker.reset();
  EXPECT_EQ((Statuses{sent.status, closing.status}), Statuses(2, UCS_ERR_CANCELED));
  EXPECT_TRUE(peer.script->flush_answers.empty() && peer.script->in_progress.empty());
}

// Only a lane that took no record is replaced, so nothing is partly sent then. That happens when room runs out.
TEST_F(Discard, D27QueuedWorkResumesOnceAndInOrder) {
  Peer& peer = blocked();
  const Op &first = send(peer, 1), &fragmented = push(peer, 20000), &last = send(peer, 2);
  Script& next = replace(*peer.script);
  for (int record = 0; record < 6; ++record) {
    EXPECT_EQ(last.status, UCS_INPROGRESS);
    play([&] { next.make_room(1); });
  }
  EXPECT_EQ((Statuses{first.status, fragmented.status, last.status}), Statuses(3, UCS_OK));
  ASSERT_EQ(next.records.size(), 6U);
  Data body;
  for (const Record& piece : std::span(next.records).subspan(2, 3)) {
    body.insert(body.end(), piece.payload.begin(), piece.payload.end());
  }
  EXPECT_EQ(body, pattern(0, 20000));
  EXPECT_TRUE(next.records.front().word == 1 && next.records.back().word == 2);
}

TEST_F(Discard, D28TransportsThatAreNotNeededMakeNoLane) {
  EXPECT_EQ(send(connect()).status, UCS_OK);
  settle();
  EXPECT_EQ(scripts.size(), 1U);
}

TEST_F(Discard, D29LanesFailInTurnAndTheUserHearsOnce) {
  Peer& peer = blocked();
  const Op& sent = send(peer);
  replace(replace(replace(*peer.script)));
  EXPECT_EQ(scripts.size(), 3U);
  EXPECT_EQ(sent.status, UCS_ERR_UNREACHABLE);
  EXPECT_EQ(peer.errors, Statuses{UCS_ERR_UNREACHABLE});
  close(peer);
  expect_nothing_left();
}

// A discard takes its lane by unique_ptr, so none can be discarded twice. The endpoint may be ended twice.
TEST_F(Discard, D30DiscardsMayFinishInReverseOrder) {
  Peer& peer = draining();
  Script& next = replace(*peer.script);
  next.flush_answers = {UCS_INPROGRESS};
  play([&] { next.fail(); });
  force_close(peer);
  EXPECT_EQ(discards(), 2U);
  play([&] { next.complete(); });
  EXPECT_EQ(discards(), 1U);
  play([&] { peer.script->complete(); });
  expect_nothing_left();
}

class Flush : public Discard {};

TEST_F(Flush, EachKindTakesEachAnswer) {
  const std::vector<std::function<Op&(Peer&)>> kinds{[&](Peer& peer) -> Op& { return flush(peer); },
                                                     [&](Peer& /*peer*/) -> Op& { return flush_worker(); },
                                                     [&](Peer& peer) -> Op& { return close(peer); }};
  for (const auto& start : kinds) {
    for (const ucs_status_t answer : {UCS_OK, UCS_INPROGRESS, UCS_ERR_IO_ERROR}) {
      Peer& peer = draining();
      Script& script = *peer.script;
      script.flush_answers = {UCS_ERR_NO_RESOURCE, UCS_ERR_NO_RESOURCE, answer};
      script.pending_answers = {UCS_ERR_BUSY};
      const Op& op = start(peer);
      settle();
      EXPECT_EQ(script.flushes, Modes(2, kLocal));
      play([&] { script.make_room(); });
      EXPECT_EQ(op.status, answer);
      if (answer == UCS_INPROGRESS) play([&] { script.complete(); });
      EXPECT_EQ(op.status, answer == UCS_INPROGRESS ? UCS_OK : answer);
      script.flushed = true;
    }
  }
}

TEST_F(Flush, ACloseWaitsForARendezvousAndAFlushDoesNot) {
  Peer& peer = connect();
  const Op& offered = send(peer, 0, kRendezvous);
  EXPECT_EQ(flush(peer).status, UCS_OK);
  const Op& closing = close(peer);
  settle();
  EXPECT_EQ(closing.status, UCS_INPROGRESS);
  const auto offer = ucs::load<wire::Offer>(peer.script->records.at(0).payload.data());
  play([&] { peer.script->deliver(wire::kDone, offer.id, ucs::bytes_of(wire::Status{UCS_OK})); });
  EXPECT_EQ((Statuses{offered.status, closing.status}), Statuses(2, UCS_OK));
  EXPECT_EQ(peer.script->records.back().kind, wire::kClosed);
  play([&] { peer.script->deliver(wire::kClosed, 0, ucs::bytes_of(int64_t{0})); });
  expect_nothing_left();
}

// Otherwise each side would keep its lane, waiting to hear that the other has closed.
TEST_F(Flush, TheNewsOfACloseWaitsForRoom) {
  Peer& peer = blocked();
  EXPECT_EQ(close(peer).status, UCS_OK);
  play([&] { peer.script->make_room(); });
  EXPECT_EQ(peer.script->records.at(0).kind, wire::kClosed);
}

}  // namespace
}  // namespace unit_test
