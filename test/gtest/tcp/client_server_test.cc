// The less usual ways through a listener, by the public interface and on loopback.
#include <gmock/gmock.h>

#include <optional>

#include "ucp/support/listener.h"

namespace api_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Accepting = TransportTest;

TEST_P(Accepting, FlushTellsAClientWhetherItWasAccepted) {
  Service service(GetParam());
  const StderrCapture quiet;
  const Endpoint welcome(service.client, to_server(service.listener.address));
  const Op accepted = flush(welcome);
  ucp_conn_request_h request = service.listener.next();
  settle();
  EXPECT_FALSE(accepted.done());
  const Endpoint to_client(service.server, accepting(request));
  accepted.finish();

  const Endpoint unwelcome(service.client, to_server(service.listener.address));
  const Op rejected = flush(unwelcome);
  ucp_listener_reject(service.listener, service.listener.next());
  EXPECT_EQ(rejected.wait(), UCS_ERR_REJECTED);
}

TEST_P(Accepting, IdleClientClosesWithoutItsServer) {
  Service service(GetParam());
  Endpoint ep(service.client, to_server(service.listener.address));
  const Driving only{service.client};
  close(ep).finish();
}

TEST_P(Accepting, ServerMayAcceptSendAndCloseWhileTheClientIsAway) {
  Service service(GetParam());
  const StderrCapture quiet;
  const Endpoint to_listener(service.client, to_server(service.listener.address));
  {
    const Driving only{service.server};
    Endpoint to_client(service.server, accepting(service.listener.next()));
    send_pattern(to_client, 100, 1);
    close(to_client).finish();
  }
  expect_pattern(service.client, 100, 1);
  to_listener.wait_for_failure();
}

TEST_P(Accepting, ClientThatLeavesJustAfterBeingAcceptedIsMissed) {
  Service service(GetParam());
  const StderrCapture quiet;
  Endpoint to_listener(service.client, to_server(service.listener.address));
  const Endpoint to_client(service.server, accepting(service.listener.next()));
  close(to_listener, UCP_EP_CLOSE_FLAG_FORCE).finish();
  to_client.wait_for_failure();
}

TEST_P(Accepting, HandlerMayDestroyItsListenerAndTheRequestLivesOn) {
  const Pair pair(Config(GetParam()).with_errors());
  const StderrCapture quiet;
  static std::optional<Listener> listener;
  static ucp_conn_request_h request;
  request = nullptr;
  listener.emplace(pair.receiver).handler = [](ucp_conn_request_h made) {
    request = made;
    listener.reset();
  };
  const Endpoint first(pair.sender, to_server(listener->address));
  const Endpoint second(pair.sender, to_server(listener->address));
  progress_until([&] { return request != nullptr; });
  const Endpoint to_client(pair.receiver, accepting(request));
  expect_delivery(to_client, pair.sender);
  second.wait_for_failure();
  EXPECT_EQ(first.failures, 0);
}

TEST_P(Accepting, UndecidedRequestEndsWithItsWorker) {
  const Config config = Config(GetParam()).with_errors();
  const StderrCapture quiet;
  const Worker client(config);
  std::optional<Endpoint> ep;
  {
    const Worker server(config);
    Listener listener(server);
    ep.emplace(client, to_server(listener.address));
    listener.next();
  }
  ep->wait_for_failure();
}

TEST_P(Accepting, WorkerMayBeItsOwnClient) {
  const Worker worker(Config(GetParam()).with_errors());
  const StderrCapture quiet;
  Listener listener(worker);
  Endpoint to_listener(worker, to_server(listener.address));
  const Endpoint to_client(worker, accepting(listener.next()));
  const Bytes source = pattern(100);
  Bytes landed(source.size());
  stream_send(to_client, source).finish();
  stream_receive(to_listener, landed).finish();
  EXPECT_TRUE(same(landed, source));
  close(to_listener).finish();
  to_client.wait_for_failure();
}

INSTANTIATE_TEST_SUITE_P(Api, Accepting, testing::Values(Transport::kTcp, Transport::kShm, Transport::kAll),
                         transport_suffix);

TEST(Listening, BothSidesHearThatNoTransportIsCommon) {
  const Worker server(Config(Transport::kTcp).with_errors());
  const Worker client(Config(Transport::kShm).with_errors());
  Listener listener(server);
  StderrCapture errors;
  const Endpoint to_listener(client, to_server(listener.address));
  const Op sent = send(to_listener, {}, 1);
  EXPECT_THROW(Endpoint(server, accepting(listener.next())), ErrorStatus);
  EXPECT_THAT(errors.take(), HasSubstr("tcp: the client does not offer it"));
  EXPECT_EQ(sent.wait(), UCS_ERR_UNREACHABLE);
  EXPECT_THAT(errors.take(), HasSubstr("no transport in common"));
}

TEST(Listening, ClientWithoutSharedMemoryStaysOnTcp) {
  const Worker server(Config(Transport::kAll).with_errors());
  const Worker client(Config(Transport::kTcp).with_errors());
  Listener listener(server);
  const Endpoint to_listener(client, to_server(listener.address));
  const Endpoint to_client(server, accepting(listener.next()));
  expect_delivery(to_listener, server);
  EXPECT_THAT(to_client.transports(), ElementsAre("tcp"));
}

TEST(Listening, BadParametersAreRefused) {
  const Worker worker(Transport::kTcp);
  const StderrCapture quiet;
  sockaddr_in address = loopback();
  ucp_listener_params_t params{};
  params.sockaddr = sock_addr(address);
  params.conn_handler.cb = [](ucp_conn_request_h /*request*/, void* /*arg*/) {};
  const auto create = [&](uint64_t fields) {
    params.field_mask = fields;
    ucp_listener_h listener = nullptr;
    return ucp_listener_create(worker, &params, &listener);
  };
  constexpr uint64_t kBoth = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
  EXPECT_EQ(create(UCP_LISTENER_PARAM_FIELD_SOCK_ADDR), UCS_ERR_INVALID_PARAM);
  EXPECT_EQ(create(UCP_LISTENER_PARAM_FIELD_CONN_HANDLER), UCS_ERR_INVALID_PARAM);
  params.sockaddr.addrlen = 4;
  EXPECT_EQ(create(kBoth), UCS_ERR_INVALID_PARAM);
  params.sockaddr = sock_addr(address);
  address.sin_family = AF_UNIX;
  EXPECT_EQ(create(kBoth), UCS_ERR_INVALID_PARAM);
  EXPECT_THROW(Endpoint(worker, to_server(address)), ErrorStatus);
  EXPECT_THROW(Endpoint(worker, accepting(nullptr)), ErrorStatus);
}

TEST(NetDevices, MisspeltNameIsQuotedWithTheChoices) {
  StderrCapture errors;
  make_context(Config(Transport::kAll).with("NET_DEVICES", "lo,mlx5_0:1"));
  EXPECT_EQ(errors.take(), "");
  make_context(Config(Transport::kAll).with("NET_DEVICES", "l0"));
  EXPECT_THAT(errors.take(), testing::AllOf(HasSubstr("'l0'"), HasSubstr("are: lo")));
}

}  // namespace
}  // namespace api_test
