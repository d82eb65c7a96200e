// Two endpoints that called each other at once, and got through by different transports.
#include "core/scripted.h"

namespace unit_test {
namespace {

namespace wire = ucp::wire;

class Twins : public Scripted {
 protected:
  // The lane that the peer made.
  Script& arrive() {
    worker->adopt(worker->transports().back()->connect({}, 0, {}), key);
    return scripts.back();
  }
  static void say_closed(Script& by, int64_t is_last_word) {
    by.deliver(wire::kClosed, 0, ucs::bytes_of(is_last_word));
  }
  bool has_sent_bytes() const { return std::ranges::equal(sent, ucs::Bytes(buffer).first(sent.size())); }

  Peer& peer = connect();
  uct::LaneKey key = ucp::Endpoint::of(peer.handle).key();
  Data sent = pattern(7, 100);
  wire::Offer offer{sent.size(), 1, 0, 0};
};

TEST_F(Twins, TheStreamIsReadFromThePeersLaneUntilItCloses) {
  const Op &whole = read_stream(peer, sent.size()), &offered = read_stream(peer, sent.size());
  Script& theirs = arrive();
  play([&] { peer.script->fail(UCS_ERR_UNREACHABLE); });
  play([&] { theirs.deliver(wire::kStream, 0, sent); });
  EXPECT_EQ(whole.status, UCS_OK);
  EXPECT_TRUE(has_sent_bytes());

  sent = pattern(8, sent.size());
  play([&] { theirs.deliver(wire::kStreamOffer, 0, ucs::bytes_of(offer)); });
  ASSERT_EQ(std::ranges::count(theirs.records, wire::kPull, &Record::kind), 1);
  play([&] { theirs.deliver(wire::kData, wire::kPulled, sent); });
  EXPECT_EQ(offered.status, UCS_OK);
  EXPECT_TRUE(has_sent_bytes());

  const Op& last = read_stream(peer, 1);
  play([&] { say_closed(theirs, 0); });
  EXPECT_EQ(last.status, UCS_ERR_CONNECTION_RESET);
  close(peer);
  expect_nothing_left();
}

TEST_F(Twins, WhatAPeerSentBeforeItLeftIsReadThoughTheOtherLaneEndsFirst) {
  Script& theirs = arrive();
  const Op &first = read_stream(peer, sent.size()), &second = read_stream(peer, 1);
  play([&] {
    say_closed(*peer.script, 1);
    peer.script->fail();
  });
  play([&] {
    theirs.deliver(wire::kStream, 0, sent);
    theirs.fail();
  });
  EXPECT_EQ(first.status, UCS_OK);
  EXPECT_EQ(second.status, UCS_ERR_CONNECTION_RESET);
}

TEST_F(Twins, ALaneThatThePeerGaveUpDoesNotEndTheStream) {
  const Op& read = read_stream(peer, sent.size());
  Script& stale = arrive();
  play([&] { stale.fail(); });
  play([&] { peer.script->deliver(wire::kStream, 0, sent); });
  EXPECT_EQ(read.status, UCS_OK);
  EXPECT_TRUE(peer.errors.empty());
}

TEST_F(Twins, AForcedCloseEndsBothLanesAndReturnsTheBuffer) {
  const Op& read = read_stream(peer, sent.size());
  Script& theirs = arrive();
  play([&] { theirs.deliver(wire::kStreamOffer, 0, ucs::bytes_of(offer)); });
  force_close(peer);
  expect_nothing_left();
  EXPECT_EQ(read.status, UCS_ERR_CANCELED);
}

TEST_F(Twins, NothingIsKeptForAnEndpointThatClosedBeforeThePeersLaneCame) {
  force_close(peer);
  Script& theirs = arrive();
  play([&] {
    theirs.deliver(wire::kStream, 0, sent);
    say_closed(theirs, 0);
  });
  expect_nothing_left();
}

TEST_F(Twins, AnEndpointMadeWhileThePeersClosedLaneDrainsWorksAndHasItsStream) {
  ++key.pair;
  Script& theirs = arrive();
  theirs.flushed = false;
  theirs.flush_answers = {UCS_INPROGRESS, UCS_INPROGRESS};
  flush_worker();
  play([&] {
    theirs.deliver(wire::kStream, 0, sent);
    say_closed(theirs, 0);
  });
  Peer& late = connect();
  EXPECT_EQ(send(late).status, UCS_OK);
  EXPECT_EQ(read_stream(late, sent.size()).status, UCS_OK);
  EXPECT_TRUE(has_sent_bytes());
}

}  // namespace
}  // namespace unit_test
