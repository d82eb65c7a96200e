// Listeners and clients by librdmacm, between the two addresses in SLUICE_TEST_ADDRESSES. Those are of real
// RDMA devices, without which there are no cases here.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <net/if.h>

#include <optional>
#include <sstream>

#include "ucp/support/listener.h"
#include "ucp/support/process.h"

namespace api_test {
namespace {

class Rdmacm : public TransportTest {
 protected:
  void SetUp() override {
    const char* given = std::getenv("SLUICE_TEST_ADDRESSES");
    std::istringstream list(given);
    for (sockaddr_in* address : {&near_, &far_}) {
      std::string text;
      std::getline(list >> std::ws, text, ',');
      ASSERT_NE(inet_aton(text.c_str(), &address->sin_addr), 0) << given;
    }
  }

  static Config by(const char* ways = "rdmacm") {
    return Config(GetParam()).with_errors().with_short_patience().with("SOCKADDR_TLS_PRIORITY", ways);
  }

  // From the other address, so that the packets leave the device.
  ucp_ep_params_t calling(const sockaddr_in& server) const {
    ucp_ep_params_t params = to_server(server);
    params.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
    params.local_sockaddr = sock_addr(near_);
    return params;
  }

  static std::string text_of(const sockaddr_in& address) {
    return std::string(inet_ntoa(address.sin_addr)) + ':' + std::to_string(ntohs(address.sin_port));
  }

  StderrCapture errors_;
  sockaddr_in near_ = loopback(), far_ = loopback();
};

TEST_P(Rdmacm, ConnectsWithoutAnyTcpListenerAndBothSidesKnowTheAddresses) {
  const Worker server(by()), client(by());
  Listener listener(server, far_);
  EXPECT_THROW(PlainSocket().call(listener.address), std::system_error);
  const Endpoint to_listener(client, calling(listener.address));
  constexpr uint64_t kBoth = UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR;
  const ucp_ep_attr_t outgoing = to_listener.query(kBoth);
  const Op early = send(to_listener, {}, 1);

  ucp_conn_request_h request = listener.next();
  ucp_conn_request_attr_t attr{};
  attr.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR;
  ASSERT_EQ(ucp_conn_request_query(request, &attr), UCS_OK);
  const Endpoint to_client(server, accepting(request));
  expect_pattern(server, 0, 1);
  early.finish();
  expect_delivery(to_client, client, 100'000);
  EXPECT_THAT(to_listener.transports(), testing::ElementsAre(testing::StartsWith(name_of(GetParam()))));

  const ucp_ep_attr_t incoming = to_client.query(kBoth);
  EXPECT_NE(as_ipv4(outgoing.local_sockaddr).sin_port, 0);
  EXPECT_EQ(as_ipv4(outgoing.local_sockaddr).sin_addr.s_addr, near_.sin_addr.s_addr);
  EXPECT_TRUE(same(view(&attr.client_address, sizeof(sockaddr_storage)),
                   view(&outgoing.local_sockaddr, sizeof(sockaddr_storage))));
  EXPECT_EQ(text_of(as_ipv4(incoming.remote_sockaddr)), text_of(as_ipv4(outgoing.local_sockaddr)));
  EXPECT_EQ(text_of(as_ipv4(incoming.local_sockaddr)), text_of(listener.address));
  EXPECT_EQ(text_of(as_ipv4(outgoing.remote_sockaddr)), text_of(listener.address));
}

TEST_P(Rdmacm, AClientFallsBackToWhicheverWayTheListenerHas) {
  for (const auto& [listening, dialling] :
       {std::pair{"rdmacm", "all"}, {"tcp", "rdmacm,tcp"}, {"tcp,rdmacm", "rdmacm"}, {"rdmacm,tcp", "tcp"}}) {
    // By default librdmacm comes with the RDMA transports.
    if (dialling == std::string("all") && !is_rdma(GetParam())) continue;
    SCOPED_TRACE(testing::Message() << dialling << " to " << listening);
    const Worker server(by(listening)), client(by(dialling));
    sockaddr_in anywhere = loopback();
    anywhere.sin_addr.s_addr = INADDR_ANY;
    Listener listener(server, anywhere);
    far_.sin_port = listener.address.sin_port;
    const Endpoint to_listener(client, to_server(far_));
    const Endpoint to_client(server, accepting(listener.next()));
    expect_delivery(to_listener, server);
    EXPECT_EQ(text_of(as_ipv4(to_client.query(UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR).remote_sockaddr)),
              text_of(as_ipv4(to_listener.query(UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR).local_sockaddr)));
  }
}

TEST_P(Rdmacm, ARejectionArrivesThoughTheServerEndsAtOnce) {
  const Worker client(by());
  std::optional<Endpoint> refused;
  Op sent;
  {
    const Worker server(by());
    Listener listener(server, far_);
    sent = send(refused.emplace(client, calling(listener.address)), {}, 1);
    ucp_listener_reject(listener, listener.next());
  }
  EXPECT_EQ(sent.wait(), UCS_ERR_REJECTED);
}

TEST_P(Rdmacm, APortIsBusyInUseAndUnreachableAfterwards) {
  const Worker worker(by("tcp,rdmacm")), other(by());
  {
    const Listener listener(other, far_);
    far_ = listener.address;
    EXPECT_THROW(Listener(worker, far_), ErrorStatus);
    EXPECT_THAT(errors_.take(), testing::HasSubstr("Address already in use"));
  }
  EXPECT_EQ(send(Endpoint(worker, calling(far_)), {}, 1).wait(), UCS_ERR_UNREACHABLE);
  EXPECT_THAT(errors_.take(), testing::HasSubstr("Connection refused; Connection refused (by rdmacm)"));
  const Listener again(worker, far_);
}

TEST_P(Rdmacm, AServerThatDiesUndecidedFailsItsClientThoughItsChildLives) {
  Child server([&](const Channel& parent) {
    const Worker worker(by());
    Listener listener(worker, far_);
    parent.write_word(listener.address.sin_port);
    listener.next();
    if (fork() == 0) _exit(readable(parent.fd, -1) ? 0 : 1);
    parent.notify();
    pause();
  });
  const Worker client(by());
  far_.sin_port = server.read_word();
  const Endpoint to_listener(client, calling(far_));
  const Op sent = send(to_listener, {}, 1);
  server.await();
  server.kill();
  EXPECT_EQ(sent.wait(), UCS_ERR_CONNECTION_RESET);
}

TEST_P(Rdmacm, AClientNeedNotProgressToAskAndMayDieBeforeTheAnswer) {
  Child client([&](const Channel& parent) {
    far_.sin_port = parent.read_word();
    const Worker worker(by());
    const Endpoint to_listener(worker, calling(far_));
    pause();
  });
  const Worker server(by());
  Listener listener(server, far_);
  client.write_word(listener.address.sin_port);
  ucp_conn_request_h request = listener.next();
  client.kill();
  Endpoint(server, accepting(request)).wait_for_failure();
}

TEST_P(Rdmacm, AServerMayTakeLongerThanTheTimeoutToDecide) {
  const Config config = by().with("PEER_TIMEOUT", "3s");
  const Worker server(config), client(config);
  Listener listener(server, far_);
  const Endpoint to_listener(client, calling(listener.address));
  ucp_conn_request_h request = listener.next();
  sleep(4);
  const Endpoint to_client(server, accepting(request));
  expect_delivery(to_listener, server);
}

TEST_P(Rdmacm, SilenceEndsTheWaitBeforeAndAfterConnecting) {
  if (std::getenv("SLUICE_TEST_OWN_LINKS") == nullptr || if_nametoindex("veth1") == 0) {
    GTEST_SKIP() << "cuts a link, so it runs only in contrib/vm";
  }
  const Config config = by().with("PEER_TIMEOUT", "3s");
  const Worker server(config), client(config);
  Listener listener(server, far_);
  const Endpoint connected(client, calling(listener.address));
  listener.next();
  ASSERT_EQ(std::system("LD_PRELOAD= /usr/sbin/tc qdisc replace dev veth1 root netem loss 100%"), 0);
  report_exceptions([&] {
    const Endpoint connecting(client, calling(listener.address));
    const Op first = send(connected, {}, 1), second = send(connecting, {}, 1);
    EXPECT_EQ(first.wait(), UCS_ERR_ENDPOINT_TIMEOUT);
    EXPECT_EQ(second.wait(), UCS_ERR_ENDPOINT_TIMEOUT);
  });
  EXPECT_EQ(std::system("LD_PRELOAD= /usr/sbin/tc qdisc del dev veth1 root"), 0);
}

TEST_P(Rdmacm, ManyClientsLeaveNothingBehind) {
  const Worker server(by()), client(by());
  Listener listener(server, far_);
  const auto serve = [&](size_t count) {
    std::deque<Endpoint> clients, accepted;
    for (size_t i = 0; i < count; ++i) clients.emplace_back(client, calling(listener.address));
    for (size_t i = 0; i < count; ++i) accepted.emplace_back(server, accepting(listener.next()));
    for (Endpoint& ep : clients) {
      expect_delivery(ep, server);
      close(ep).finish();
    }
    for (const Endpoint& ep : accepted) ep.wait_for_failure();
  };
  serve(1);
  const size_t before = open_descriptors();
  serve(scaled(20));
  for (size_t i = 0; i < scaled(20); ++i) const Endpoint given_up_at_once(client, calling(listener.address));
  progress_until([&] {
    for (ucp_conn_request_h late : std::exchange(listener.requests, {})) ucp_listener_reject(listener, late);
    return open_descriptors() <= before + 8;
  });
}

INSTANTIATE_TEST_SUITE_P(Api, Rdmacm,
                         std::getenv("SLUICE_TEST_ADDRESSES") != nullptr ? with_rdma({Transport::kTcp})
                                                                         : with_rdma({}, false),
                         transport_suffix);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Rdmacm);

}  // namespace
}  // namespace api_test
