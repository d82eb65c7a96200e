// A killed peer fails its own requests and harms no one else, in either error mode.
#include "support/am_inbox.h"
#include "support/process.h"
#include "support/region.h"

namespace api_test {
namespace {

class PeerDeath : public testing::TestWithParam<std::tuple<Transport, bool>> {
 protected:
  using Script = std::function<void(Node&, const Channel&)>;

  // Runs `script` in a process that then stops progressing, and `check` here once the script is through.
  // A bystander is connected before the death, and must be served after it.
  void run(const Script& script, const std::function<void(Node&, Child&)>& check) const {
    Child victim([&](const Channel& parent) {
      Node node(config_, parent);
      expect_pattern(node.worker, 8, kHello);
      script(node, parent);
      idle(parent);
    });
    Child bystander([&](const Channel& parent) {
      const Node node(config_, parent);
      expect_pattern(node.worker, kMiB, kHello);
      send_pattern(node.ep, kMiB, kHello);
      parent.await();
    });
    const StderrCapture quiet;
    Node node(config_, victim);
    const Endpoint to_bystander(node.worker, bystander.exchange(node.worker));
    send_pattern(node.ep, 8, kHello);
    victim.await();
    check(node, victim);

    send_pattern(to_bystander, kMiB, kHello);
    expect_pattern(node.worker, kMiB, kHello);
    EXPECT_EQ(to_bystander.failures, 0);
    if (handles_errors()) node.ep.wait_for_failure();
    EXPECT_LE(flush(node.worker).wait(), UCS_OK);
    bystander.notify();
    bystander.join();
  }

  static void idle(const Channel& parent) {
    parent.write_word(0);
    parent.await_idle();
  }

  static void nothing(Node& /*node*/, const Channel& /*parent*/) {}
  static bool handles_errors() { return std::get<1>(GetParam()); }

  static constexpr ucp_tag_t kHello = 1000;
  const Config config_ = Config(std::get<0>(GetParam()))
                             .with_short_patience()
                             .with("RNDV_THRESH", "256k")
                             .with_errors(handles_errors() ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE);
  const Bytes large_ = pattern(kMiB);
};

TEST_P(PeerDeath, EveryOutstandingRequestEndsOnceAndLaterOnesFailAtOnce) {
  run(nothing, [&](Node& node, Child& victim) {
    const Op rendezvous = send(node.ep, large_, 1);
    const Op synchronous = send_sync(node.ep, {}, 2);
    const Op active = am_send(node.ep, 1, {}, large_, {.flags = UCP_AM_SEND_FLAG_RNDV});
    uint64_t word = 0;
    const Op streamed = stream_receive(node.ep, word);
    Ops eager;
    for (size_t i = 0; i < std::max<size_t>(scaled(30'000), 8000); ++i) {
      eager.push_back(send(node.ep, {large_.data(), 4000}, 3));
    }
    const Op flushed = flush(node.ep);
    progress();
    victim.kill();

    for (const Op* op :
         std::initializer_list<const Op*>{&rendezvous, &synchronous, &active, &streamed, &eager.back()}) {
      EXPECT_LT(op->wait(), UCS_OK);
    }
    EXPECT_LT(flushed.wait(), UCS_OK);
    for (const Op& op : eager) ASSERT_TRUE(op.done()) << "the flush ended before the work queued ahead of it";
    EXPECT_LT(send(node.ep, word, 4).status(), UCS_OK);
    EXPECT_LT(send(node.ep, large_, 4).status(), UCS_OK);
  });
}

TEST_P(PeerDeath, RendezvousFromTheDeadPeerFails) {
  const auto offer = [&](Node& node, const Channel& parent) {
    parent.notify();
    parent.await();
    // A generic sender must take part in the transfer, and this one never will.
    Buffer source(Layout::kGeneric, large_);
    const Op matched_early = send(node.ep, source, 1);
    const Op matched_late = send(node.ep, large_, 2);
    const Op active = am_send(node.ep, 1, {}, large_, {.flags = UCP_AM_SEND_FLAG_RNDV});
    send_pattern(node.ep, 8, 3);
    idle(parent);
  };
  run(offer, [&](Node& node, Child& victim) {
    AmInbox inbox(node.worker, 1);
    victim.notify();
    expect_pattern(node.worker, 8, 3);
    victim.await();
    Bytes landed(kMiB);
    const Op under_way = receive(node.worker, landed, 1);
    ucp_tag_recv_info_t info{};
    ucp_tag_message_h message = ucp_tag_probe_nb(node.worker, 2, kExact, 1, &info);
    ASSERT_NE(message, nullptr);
    settle();
    victim.kill();
    EXPECT_LT(under_way.wait(), UCS_OK);
    EXPECT_LT(receive(node.worker, landed, message).wait(), UCS_OK);
    EXPECT_LT(am_fetch(node.worker, inbox.next().data, landed).wait(), UCS_OK);
  });
}

TEST_P(PeerDeath, SenderKilledInMidStreamLeavesOnlyWholeMessages) {
  const auto size_of = [](ucp_tag_t tag) { return tag % 4 == 0 ? 200'000 : tag % 500; };
  const auto flood = [&](Node& node, const Channel& parent) {
    parent.notify();
    for (ucp_tag_t tag = 2 * kHello; tag < 5 * kHello; ++tag) send_pattern(node.ep, size_of(tag), tag);
  };
  run(flood, [&](Node& node, Child& victim) {
    ucp_tag_t tag = 2 * kHello;
    for (; tag < 2 * kHello + 20; ++tag) expect_pattern(node.worker, size_of(tag), tag);
    const Op death = send_sync(node.ep, {}, 1);
    victim.kill();
    EXPECT_LT(death.wait(), UCS_OK);
    for (bool whole = true; whole && is_queued(node.worker, tag); ++tag) {
      Bytes landed(size_of(tag));
      whole = receive(node.worker, landed, tag).wait() == UCS_OK;
      ASSERT_TRUE(!whole || same(landed, pattern(landed.size(), tag))) << "tag " << tag;
    }
  });
}

TEST_P(PeerDeath, AccessToTheDeadPeersHeapFails) {
  const auto expose = [&](Node& node, const Channel& parent) {
    const Region region(node.worker, existing(large_));
    parent.notify();
    parent.write(region.packed_key());
    parent.await_idle();
  };
  run(expose, [&](Node& node, Child& victim) {
    const RemoteKey key(node.ep, victim.read());
    const auto address = reinterpret_cast<uintptr_t>(large_.data());  // The same in the forked process.
    victim.kill();
    Bytes landed(kMiB);
    const uint64_t one = 1;
    uint64_t fetched = 0;
    const Op got = get(node.ep, landed, address, key);
    const Op added = atomic(node.ep, UCP_ATOMIC_OP_ADD, one, address, key, &fetched);
    EXPECT_LT(got.wait(), UCS_OK);
    EXPECT_LT(added.wait(), UCS_OK);
  });
}

TEST_P(PeerDeath, CallbackMayResendAndCloseTheFailedEndpoint) {
  Child victim([&](const Channel& parent) {
    const Node node(config_, parent);
    wait_for_arrival(node.worker, 1);
    idle(parent);
  });
  const StderrCapture quiet;
  Node node(config_, victim);
  const auto give_up = [&] {
    EXPECT_LT(send(node.ep, {}, 2).status(), UCS_OK);
    EXPECT_EQ(close(node.ep, UCP_EP_CLOSE_FLAG_FORCE).status(), UCS_OK);
  };
  node.ep.on_failure = give_up;
  const Op first = send(node.ep, large_, 1, {.then = handles_errors() ? std::function<void()>() : give_up});
  const Op second = send(node.ep, large_, 1);
  victim.await();
  victim.kill();
  EXPECT_LT(first.wait(), UCS_OK);
  EXPECT_LT(second.wait(), UCS_OK);
  progress_until([&] { return ucp_ep_h{node.ep} == nullptr; });
  EXPECT_EQ(flush(node.worker).wait(), UCS_OK);
}

TEST_P(PeerDeath, DeathDuringAFlushCloseEndsItWithAnError) {
  Child victim([&](const Channel& parent) {
    const Node node(config_, parent);
    parent.await_idle();
  });
  const StderrCapture quiet;
  Node node(config_, victim);
  Ops sends;
  for (int i = 0; i < 400; ++i) sends.push_back(send(node.ep, {large_.data(), 100 * kKiB}, 1));
  const Op closed = close(node.ep);
  settle();
  victim.kill();
  EXPECT_LT(closed.wait(), UCS_OK);
  for (const Op& op : sends) ASSERT_TRUE(op.done());
}

INSTANTIATE_TEST_SUITE_P(Api, PeerDeath, testing::Combine(remote_transports(), testing::Bool()), [](const auto& mode) {
  return std::string(name_of(std::get<0>(mode.param))) + (std::get<1>(mode.param) ? "_handled" : "_unhandled");
});

}  // namespace
}  // namespace api_test
