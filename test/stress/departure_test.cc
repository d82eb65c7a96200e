// A sender that leaves while its receiver is not reading.
#include "ucp/support/op.h"
#include "ucp/support/process.h"

namespace api_test {
namespace {

using Departure = TransportTest;

// With no timeout, a wait for the receiver would last for ever.
TEST_P(Departure, DestroyDoesNotWaitForAFullReceiverAndCompletedSendsArrive) {
  constexpr size_t kSize = 20 * kKiB;
  const Config config = Config(GetParam()).with("PEER_TIMEOUT", "inf");
  const Bytes source = pattern(2 * kSize);
  for (const bool exits : {false, true}) {
    Child sender([&](const Channel& parent) {
      const size_t descriptors = open_descriptors();
      uint64_t completed = 0;
      {
        Node node(config, parent);
        send_sync(node.ep, {}, 2).finish();
        parent.await();
        for (bool room = true; room; completed += room ? 1 : 0) {
          const Op sent = send(node.ep, {&source[completed % kSize], kSize}, 1);
          if (!sent.done()) settle();
          room = sent.done();
        }
        node.ep.release();
      }
      parent.write_word(completed);
      if (exits) std::exit(testing::Test::HasFailure() ? 1 : 0);
      parent.await_idle();
      progress_until([&] { return open_descriptors() == descriptors; });
    });
    const Node node(config, sender);
    receive(node.worker, {}, 2).finish();
    sender.notify();
    const uint64_t completed = (Driving{}, sender.read_word());
    EXPECT_GT(completed, 0U);
    Bytes landed(kSize);
    for (uint64_t index = 0; index < completed; ++index) {
      receive(node.worker, landed, 1).finish();
      ASSERT_TRUE(same(landed, view(&source[index % kSize], kSize))) << index << " of " << completed;
    }
    if (!exits) sender.notify();
    sender.join();
  }
}

INSTANTIATE_TEST_SUITE_P(Stress, Departure, remote_transports(), transport_suffix);

}  // namespace
}  // namespace api_test
