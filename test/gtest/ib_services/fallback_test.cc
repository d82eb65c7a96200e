// A client and a server whose better transports fail only after the server has accepted.
#include <gmock/gmock.h>

#include <filesystem>

#include "ucp/support/listener.h"

namespace api_test {
namespace {

// The sample module has the RDMA module's name there, and so takes its place.
Config with_hopeless_rdma(const char* transports) {
  const auto modules = std::filesystem::canonical("/proc/self/exe").parent_path() / "ib_services/.libs";
  return Config(Transport::kTcp)
      .with("MODULE_DIR", modules.c_str())
      .with("TLS", transports)
      .with("SOCKADDR_TLS_PRIORITY", "tcp")
      .with("NET_DEVICES", "lo,sample0");
}

TEST(ServerFallback, EachTransportIsTriedAndTheSocketLast) {
  const StderrCapture quiet;
  Service service(with_hopeless_rdma("rc,ud,tcp"));
  const Endpoint to_listener(service.client, to_server(service.listener.address));
  const Endpoint to_client(service.server, accepting(service.listener.next()));
  EXPECT_THAT(to_client.transports(), testing::ElementsAre("rc"));
  const Op early_down = send(to_client, {}, 1);
  const Op early_up = send(to_listener, {}, 2);
  expect_pattern(service.client, 0, 1);
  expect_pattern(service.server, 0, 2);
  early_down.finish();
  early_up.finish();
  EXPECT_THAT(to_client.transports(), testing::ElementsAre("tcp"));
  EXPECT_THAT(to_listener.transports(), testing::ElementsAre("tcp"));
}

TEST(ServerFallback, BothSidesHearWhenNoneIsLeft) {
  StderrCapture errors;
  Service service(with_hopeless_rdma("rc,ud").with("PEER_TIMEOUT", "inf"));
  const Endpoint to_listener(service.client, to_server(service.listener.address));
  const Endpoint to_client(service.server, accepting(service.listener.next()));
  const Op up = send(to_listener, {}, 1);
  EXPECT_EQ(send(to_client, {}, 1).wait(), UCS_ERR_UNREACHABLE);
  EXPECT_EQ(up.wait(), UCS_ERR_UNREACHABLE);
  EXPECT_THAT(errors.take(), testing::HasSubstr("rc: it is only a sample; ud: it is only a sample"));
}

TEST(ServerFallback, EitherSideMayLeaveMeanwhile) {
  const StderrCapture quiet;
  Service service(with_hopeless_rdma("rc,ud,tcp").with("PEER_TIMEOUT", "1s"));
  for (const bool client_leaves : {true, false}) {
    Endpoint to_listener(service.client, to_server(service.listener.address));
    Endpoint to_client(service.server, accepting(service.listener.next()));
    close(client_leaves ? to_listener : to_client, UCP_EP_CLOSE_FLAG_FORCE).finish();
    (client_leaves ? to_client : to_listener).wait_for_failure();
  }
}

TEST(ClientFallback, WithoutRdmacmItIsTcpOrAnErrorThatSaysWhy) {
  StderrCapture errors;
  const Config config = with_hopeless_rdma("tcp").with_errors();
  Service service(config.with("SOCKADDR_TLS_PRIORITY", "rdmacm,tcp"));
  const Connection connection(service);

  const Worker insistent(config.with("SOCKADDR_TLS_PRIORITY", "rdmacm"));
  errors.take();
  EXPECT_THROW(Listener{insistent}, ErrorStatus);
  EXPECT_THAT(errors.take(), testing::HasSubstr("cannot listen by rdmacm: no module provides it"));
  EXPECT_EQ(send(Endpoint(insistent, to_server(service.listener.address)), {}, 1).wait(), UCS_ERR_UNREACHABLE);
  EXPECT_THAT(errors.take(), testing::HasSubstr("no module provides it (by rdmacm)"));
}

}  // namespace
}  // namespace api_test
