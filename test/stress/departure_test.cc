// A sender that leaves while its receiver is not reading. With no timeout, a wait for the receiver would last for ever.
#include <thread>

#include "ucp/support/op.h"
#include "ucp/support/process.h"

namespace api_test {
namespace {

// If it is still there at exit, it is destroyed after the library's own handler has run.
std::optional<Node> departing_node;

class Departure : public TransportTest {
 protected:
  // The sender fills its lane and then calls `leave`, which is to call its argument. The receiver reads `away` later.
  void expect_completed_sends_arrive(const std::function<void(const std::function<void()>&)>& leave,
                                     std::chrono::milliseconds away = {}) const {
    Child sender([&](const Channel& parent) {
      Node& node = departing_node.emplace(config_, parent);
      send_sync(node.ep, {}, 2).finish();
      parent.await();
      uint64_t completed = 0;
      for (bool room = true; room; completed += room ? 1 : 0) {
        const Op sent = send(node.ep, {&source_[completed % kSize], kSize}, 1);
        if (!sent.done()) settle();
        room = sent.done();
      }
      node.ep.release();
      leave([&] { parent.write_word(completed); });
    });
    const Node node(config_, sender);
    receive(node.worker, {}, 2).finish();
    sender.notify();
    const uint64_t completed = (Driving{}, sender.read_word());
    std::this_thread::sleep_for(away);
    EXPECT_GT(completed, 0U);
    Bytes landed(kSize);
    for (uint64_t index = 0; index < completed; ++index) {
      receive(node.worker, landed, 1).finish();
      ASSERT_TRUE(same(landed, view(&source_[index % kSize], kSize))) << index << " of " << completed;
    }
    sender.join();
  }

  static void exit_now() {
    const Driving nobody{};  // This thread's list of workers ends before the static objects do.
    std::exit(HasFailure() ? 1 : 0);
  }

 private:
  static constexpr size_t kSize = 20 * kKiB;
  const Config config_ = Config(GetParam()).with("PEER_TIMEOUT", "inf");
  const Bytes source_ = pattern(2 * kSize);
};

TEST_P(Departure, DestroyDoesNotWaitAndLeavesNothingOnceAllHasArrived) {
  const size_t descriptors = open_descriptors();
  expect_completed_sends_arrive([&](const auto& report) {
    departing_node.reset();
    report();
    progress_until([&] { return open_descriptors() == descriptors + 1; });  // The channel.
  });
}

TEST_P(Departure, ExitDeliversWhatADestroyedWorkerLeft) {
  expect_completed_sends_arrive([](const auto& report) {
    departing_node.reset();
    report();
    exit_now();
  });
}

// The receiver stays away for longer than the second that the handler and the worker would each allow.
TEST_P(Departure, WorkerThatIsDestroyedDuringExitDelivers) {
  expect_completed_sends_arrive(
      [](const auto& report) {
        report();
        exit_now();
      },
      std::chrono::milliseconds(GetParam() == Transport::kTcp ? 2500 : 0));
}

INSTANTIATE_TEST_SUITE_P(Stress, Departure, remote_transports(), transport_suffix);

}  // namespace
}  // namespace api_test
