// A listener goes on serving when its port gets connections that are not clients, or descriptors run out.
// Every socket here connects to a listener that the test itself made on loopback.
#include <sys/socket.h>

#include "support/listener.h"
#include "support/sleep.h"
#include "test/stress/sandbox.h"

namespace api_test {
namespace {

// The first bytes that a real client sends, caught on a plain socket.
Bytes real_greeting(const Worker& client) {
  const PlainSocket trap;
  const sockaddr_in address = trap.bind_to_free_port();
  checked(listen(trap, 1), "listen");
  const Endpoint ep(client, to_server(address));
  progress_until([&] { return readable(trap); });
  const Fd caught(accept4(trap, nullptr, nullptr, SOCK_CLOEXEC));
  progress_until([&] { return readable(caught); });
  Bytes greeting(8 * kKiB);
  greeting.resize(checked(recv(caught, greeting.data(), greeting.size(), 0), "recv"));
  return greeting;
}

class Stranger : public testing::Test {
 protected:
  void expect_real_client_is_served() {
    const Connection connection(service_);
    EXPECT_TRUE(service_.listener.requests.empty()) << "a stranger was offered to the application";
  }

  const StderrCapture quiet_;
  Service service_{Transport::kTcp};
  const sockaddr_in address_ = service_.listener.address;
};

TEST_F(Stranger, NoiseIsDropped) {
  for (const Bytes& noise : {pattern(4096), Bytes(4096), Bytes(4096, 0xff)}) {
    const PlainSocket stranger;
    stranger.call(address_, noise);
    expect_real_client_is_served();
    progress_until([&] { return stranger.dropped(); });
  }
}

TEST_F(Stranger, HangingUpAtAnyPointOfAGreetingLeavesNothingBehind) {
  const Bytes greeting = real_greeting(service_.client);
  expect_real_client_is_served();
  settle();
  const size_t descriptors = open_descriptors();
  for (size_t length = 0; length < greeting.size(); length += 1 + length / 16) {
    PlainSocket().call(address_, View(greeting).first(length));
    progress();
  }
  expect_real_client_is_served();
  progress_until([&] { return open_descriptors() <= descriptors; });
}

// One test for both, because it lasts as long as the library's patience.
TEST_F(Stranger, SilenceAndHalfAGreetingAreDroppedWhileClientsAreServed) {
  const Bytes greeting = real_greeting(service_.client);
  std::deque<PlainSocket> strangers;
  for (size_t i = 0; i < 40; ++i)
    strangers.emplace_back().call(address_, View(greeting).first(i % 2 * greeting.size() / 2));
  expect_real_client_is_served();
  for (const PlainSocket& stranger : strangers) progress_until([&] { return stranger.dropped(); });
  expect_real_client_is_served();
}

class DescriptorLimit : public TransportTest {
 protected:
  void SetUp() override {
    if (on_valgrind()) GTEST_SKIP() << "Valgrind only pretends to lower the limit, and closes what the kernel opened";
  }

  static bool names_the_limit(const std::string& text) {
    return text.find("ulimit -n") != std::string::npos || text.find("RLIMIT_NOFILE") != std::string::npos;
  }

  const Config config_ = Config(GetParam()).with_errors().with_wakeup();
};

TEST_P(DescriptorLimit, FailsOnlyTheConnectionBeingMade) {
  const Pair pair(config_);
  const Worker other(config_);
  const Bytes address = other.address();
  // A message can arrive while its sender still lacks the peer's half of the connection. An acknowledgement cannot.
  const Op acknowledged = send_sync(pair.ep, {}, 1);
  receive(pair.receiver, {}, 1).finish();
  acknowledged.finish();
  StderrCapture errors;
  {
    const SpareDescriptors exhausted(0);
    // At the call or in the request.
    EXPECT_THROW(send_sync(Endpoint(pair.sender, address), {}, 1).finish(), ErrorStatus);
    expect_delivery(pair.ep, pair.receiver);
  }
  EXPECT_PRED1(names_the_limit, errors.take());
  expect_delivery(Endpoint(pair.sender, address), other);
}

// An RDMA connection takes no descriptor.
INSTANTIATE_TEST_SUITE_P(Api, DescriptorLimit, testing::Values(Transport::kShm, Transport::kTcp), transport_suffix);

using ListenerDescriptorLimit = DescriptorLimit;

TEST_P(ListenerDescriptorLimit, ListenerDoesNotSpinAndRecovers) {
  Service service(config_);
  const Connection established(service);
  const PlainSocket caller;
  const int events = event_fd(service.server);
  StderrCapture errors;
  {
    const SpareDescriptors exhausted(0);
    caller.call(service.listener.address);
    std::string text;
    progress_until([&] { return !(text += errors.take()).empty(); });
    EXPECT_PRED1(names_the_limit, text);
    expect_delivery(established.to_listener, service.server);

    // A listener that spins keeps a core busy, in a thread of its own or by waking this one.
    const clock_t cpu_before = clock();
    progress_until([&] {
      arm(service.server);
      return !readable(events, 20);
    });
    readable(events, 200);
    EXPECT_LT(clock() - cpu_before, CLOCKS_PER_SEC / 20);
  }
  const Connection recovered(service);
}

INSTANTIATE_TEST_SUITE_P(Api, ListenerDescriptorLimit, testing::Values(Transport::kTcp), transport_suffix);

}  // namespace
}  // namespace api_test
