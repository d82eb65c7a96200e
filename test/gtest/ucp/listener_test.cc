// Client and server on loopback. With every transport enabled, the connection moves on to shared memory.
#include <optional>

#include "ib/real_devices.h"
#include "support/am_inbox.h"
#include "support/listener.h"
#include "support/process.h"

namespace api_test {
namespace {

using ClientServer = TransportTest;

TEST_P(ClientServer, ConnectionCarriesMessagesAndStreamsOnTheBestTransport) {
  Service service(GetParam());
  const Connection connection(service);
  expect_delivery(connection.to_listener, service.server, kMiB);
  expect_delivery(connection.to_client, service.client, kMiB);
  const Bytes source = pattern(50'000);
  Bytes landed(source.size());
  const Op sent = stream_send(connection.to_client, source);
  stream_receive(connection.to_listener, landed).finish();
  sent.finish();
  EXPECT_TRUE(same(landed, source));

  const std::vector<std::string> best{
      GetParam() == Transport::kAll ? "shm" : std::string(name_of(GetParam())) + (is_rdma(GetParam()) ? "_verbs" : "")};
  EXPECT_EQ(connection.to_listener.transports(), best);
  EXPECT_EQ(connection.to_client.transports(), best);
}

TEST_P(ClientServer, SendsPostedBeforeTheConnectionExistsArriveInOrder) {
  Service service(GetParam());
  const Endpoint to_listener(service.client, to_server(service.listener.address));
  const Bytes source = pattern(400'000);
  const auto size_of = [&](size_t i) { return i % 10 == 3 ? source.size() : i; };
  Ops sends;
  for (size_t i = 0; i < 50; ++i) sends.push_back(send(to_listener, {source.data(), size_of(i)}, i));
  ucp_conn_request_h request = service.listener.next();
  settle();
  EXPECT_FALSE(is_queued(service.server, 0, kAnyTag)) << "delivered before the server accepted";

  const Endpoint to_client(service.server, accepting(request));
  Bytes landed(source.size());
  for (size_t i = 0; i < 50; ++i) {
    const Op received = receive(service.server, landed, 0, kAnyTag);
    received.finish();
    ASSERT_EQ(received.tag(), i);
    ASSERT_TRUE(same(View(landed).first(received.length()), View(source).first(size_of(i))));
  }
  finish(sends);
}

TEST_P(ClientServer, HandlerMayAcceptAndSendAtOnce) {
  Service service(GetParam());
  std::optional<Endpoint> to_client;
  Op greeting;
  service.listener.handler = [&](ucp_conn_request_h request) {
    greeting = send(to_client.emplace(service.server, accepting(request)), {}, 1);
  };
  const Endpoint to_listener(service.client, to_server(service.listener.address));
  expect_pattern(service.client, 0, 1);
  greeting.finish();
}

TEST_P(ClientServer, OlderAcceptHandlerIsGivenAnEndpoint) {
  const Pair pair(GetParam());
  const sockaddr_in any_port = loopback();
  ucp_ep_h accepted = nullptr;
  ucp_listener_params_t params{};
  params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER;
  params.sockaddr = sock_addr(any_port);
  params.accept_handler = {[](ucp_ep_h ep, void* slot) { *static_cast<ucp_ep_h*>(slot) = ep; }, &accepted};
  ucp_listener_h listener = nullptr;
  ASSERT_EQ(ucp_listener_create(pair.receiver, &params, &listener), UCS_OK);
  const sockaddr_in address = Listener::address_of(listener);
  const Endpoint to_listener(pair.sender, to_server(address));
  progress_until([&] { return accepted != nullptr; });
  ucp_listener_destroy(listener);
  expect_delivery(accepted, pair.sender);
  EXPECT_EQ(wait(ucp_disconnect_nb(accepted)), UCS_OK);
}

TEST_P(ClientServer, RejectionFailsTheClientAndItsSends) {
  Service service(GetParam());
  const StderrCapture quiet;
  const Endpoint refused(service.client, to_server(service.listener.address));
  const Op sent = send(refused, {}, 1);
  EXPECT_EQ(ucp_listener_reject(service.listener, service.listener.next()), UCS_OK);
  EXPECT_EQ(sent.wait(), UCS_ERR_REJECTED);
  refused.wait_for_failure();
  const Connection next_client(service);
  EXPECT_FALSE(is_queued(service.server, 1));
}

TEST_P(ClientServer, PortWithoutAListenerFailsTheClient) {
  // Bound but not listening, so that nobody else can have the port.
  const PlainSocket holder;
  const sockaddr_in address = holder.bind_to_free_port();
  const StderrCapture quiet;
  const Worker worker(Config(GetParam()).with_errors());
  const Endpoint ep(worker, to_server(address));
  EXPECT_LT(send(ep, {}, 1).wait(), UCS_OK);
  ep.wait_for_failure();
}

TEST_P(ClientServer, ClientMayLeaveBeforeItIsAccepted) {
  Service service(GetParam());
  const StderrCapture quiet;
  Endpoint impatient(service.client, to_server(service.listener.address));
  const ucp_ep_params_t params = accepting(service.listener.next());
  close(impatient, UCP_EP_CLOSE_FLAG_FORCE).finish();
  settle();
  // At the call or in the request.
  EXPECT_THROW(send_sync(Endpoint(service.server, params), {}, 1).finish(), ErrorStatus);
  const Connection next_client(service);
}

TEST_P(ClientServer, BothSidesLearnTheAddressesAndTheServerTheClientId) {
  Config config(GetParam());
  config.worker.field_mask |= UCP_WORKER_PARAM_FIELD_CLIENT_ID;
  config.worker.client_id = 0xfeed'0000'beef;
  Service service(config);
  const sockaddr_in local = loopback();
  ucp_ep_params_t params = to_server(service.listener.address, UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID);
  params.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
  params.local_sockaddr = sock_addr(local);
  const Endpoint to_listener(service.client, params);

  ucp_conn_request_h request = service.listener.next();
  ucp_conn_request_attr_t attr;
  memset(&attr, 0xa5, sizeof(attr));
  attr.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR | UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID;
  ASSERT_EQ(ucp_conn_request_query(request, &attr), UCS_OK);
  EXPECT_EQ(attr.client_id, config.worker.client_id);
  const Endpoint to_client(service.server, accepting(request));
  expect_delivery(to_listener, service.server);

  constexpr uint64_t kBoth = UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR;
  const ucp_ep_attr_t client = to_listener.query(kBoth);
  const ucp_ep_attr_t server = to_client.query(kBoth);
  // Mercury compares the whole storage, so the padding must be zero.
  const auto is = [](const sockaddr_storage& actual, const sockaddr_in& wanted) {
    Bytes padded = copy_of(view(&wanted, sizeof(wanted)));
    padded.resize(sizeof(actual));
    return same(view(&actual, sizeof(actual)), padded);
  };
  const sockaddr_in clients_address = loopback(ntohs(as_ipv4(client.local_sockaddr).sin_port));
  EXPECT_NE(clients_address.sin_port, 0);
  EXPECT_TRUE(is(attr.client_address, clients_address));
  EXPECT_TRUE(is(server.remote_sockaddr, clients_address));
  EXPECT_TRUE(is(server.local_sockaddr, service.listener.address));
  EXPECT_TRUE(is(client.remote_sockaddr, service.listener.address));
}

TEST_P(ClientServer, ReplyEndpointIsTheHandleOfThatConnection) {
  Service service(GetParam());
  AmInbox requests(service.server, 0);
  AmInbox answers(service.client, 0);
  std::deque<Connection> connections;
  for (int i = 0; i < 3; ++i) connections.emplace_back(service);
  const Options reply{.flags = UCP_AM_SEND_FLAG_REPLY};
  for (size_t i = 0; i < 7; ++i) {
    const Connection& connection = connections[i % connections.size()];
    am_send(connection.to_listener, 0, {}, {}, reply).finish();
    EXPECT_EQ(requests.next().reply_ep, ucp_ep_h{connection.to_client});
    am_send(connection.to_client, 0, {}, {}, reply).finish();
    EXPECT_EQ(answers.next().reply_ep, ucp_ep_h{connection.to_listener});
  }
}

TEST_P(ClientServer, CloseIsReportedToTheOtherSideAfterItsData) {
  Service service(GetParam());
  const StderrCapture quiet;
  for (const uint32_t flags : {0U, uint32_t{UCP_EP_CLOSE_FLAG_FORCE}}) {
    Connection connection(service);
    connection.to_client.on_failure = [&] { EXPECT_TRUE(flags != 0 || is_queued(service.server, 1)); };
    if (flags == 0) send_pattern(connection.to_listener, 100, 1);
    close(connection.to_listener, flags).finish();
    connection.to_client.wait_for_failure();
    if (flags == 0) expect_pattern(service.server, 100, 1);
  }
}

TEST_P(ClientServer, PortIsBusyWhileInUseAndFreeRightAfter) {
  const StderrCapture quiet;
  sockaddr_in address{};
  {
    Service service(GetParam());
    address = service.listener.address;
    EXPECT_THROW(Listener(service.client, address), ErrorStatus);
    // The server closes first, which leaves its end of the socket waiting in the kernel.
    Connection connection(service);
    close(connection.to_client).finish();
    connection.to_listener.wait_for_failure();
  }
  const Pair pair(GetParam());
  Listener again(pair.receiver, address);
  const Endpoint to_listener(pair.sender, to_server(address));
  expect_delivery(Endpoint(pair.receiver, accepting(again.next())), pair.sender);
}

TEST_P(ClientServer, ManyClientsAtOnceAndInTurnLeaveNothingBehind) {
  Service service(GetParam());
  const StderrCapture quiet;
  const auto serve = [&](size_t count) {
    std::deque<Endpoint> clients;
    std::deque<Endpoint> accepted;
    for (size_t i = 0; i < count; ++i) clients.emplace_back(service.client, to_server(service.listener.address));
    for (size_t i = 0; i < count; ++i) accepted.emplace_back(service.server, accepting(service.listener.next()));
    for (Endpoint& ep : clients) {
      expect_delivery(ep, service.server);
      close(ep).finish();
    }
    for (const Endpoint& ep : accepted) ep.wait_for_failure();
  };
  serve(1);
  settle();
  const size_t descriptors = open_descriptors();
  const size_t mappings = memory_mappings();
  serve(scaled(100));
  for (size_t round = 0; round < scaled(300); ++round) serve(1);
  settle();
  EXPECT_LE(open_descriptors(), descriptors + 8);
  EXPECT_LE(memory_mappings(), mappings + 8);
}

TEST_P(ClientServer, KilledClientIsReportedAndTheNextIsServed) {
  if (is_rdma(GetParam()) && !test_verbs::on_real_devices()) GTEST_SKIP() << "the test device does not join processes";
  const Config config = Config(GetParam()).with_errors().with_short_patience();
  std::deque<Child> clients;
  for (int i = 0; i < 2; ++i) {
    clients.emplace_back([&](const Channel& parent) {
      const sockaddr_in address = loopback(parent.read_word());
      const Worker worker(config);
      const Endpoint ep(worker, to_server(address));
      send_pattern(ep, kMiB, 1);
      parent.await();
    });
  }
  const StderrCapture quiet;
  const Worker server(config);
  Listener listener(server);
  for (Child& client : clients) {
    client.write_word(ntohs(listener.address.sin_port));
    const Endpoint to_client(server, accepting(listener.next()));
    expect_pattern(server, kMiB, 1);
    const Op unmatched = send_sync(to_client, {}, 2);
    client.kill();
    EXPECT_LT(unmatched.wait(), UCS_OK);
    to_client.wait_for_failure();
  }
}

INSTANTIATE_TEST_SUITE_P(Api, ClientServer, with_rdma({Transport::kTcp, Transport::kAll}), transport_suffix);

}  // namespace
}  // namespace api_test
