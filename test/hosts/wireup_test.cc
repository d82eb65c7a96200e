// Finding a way to a worker on another host.
#include <arpa/inet.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "network.h"
#include "ucp/support/listener.h"

namespace api_test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string device_of(ucp_ep_h ep) {
  ucp_transport_entry_t entry{};
  ucp_ep_attr_t attr{};
  attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
  attr.transports = {&entry, 1, sizeof(entry)};
  require(ucp_ep_query(ep, &attr), "ucp_ep_query");
  return std::string(entry.transport_name) + "/" + entry.device_name;
}

class Wireup : public TwoHosts {
 protected:
  // The path that a new endpoint settles on. The timeout is endless, so no dead end is waited out.
  std::string path_taken(const Config& ours, const Config& theirs) const {
    const auto peer = remote_worker(theirs);
    const Worker worker(ours.with("PEER_TIMEOUT", "inf"));
    const Endpoint ep(worker, peer->address());
    expect_delivery(ep, *peer, 4 * kMiB);
    return device_of(ep);
  }
  std::string path_taken() const { return path_taken(config_, config_); }

  // What is logged when no path works.
  static std::string complaint(const Config& config, const Bytes& address) {
    const Worker worker(config);
    StderrCapture errors;
    EXPECT_THROW(send_sync(Endpoint(worker, address), {}, 1).finish(), ErrorStatus);
    std::string text = errors.take();
    EXPECT_EQ(std::ranges::count(text, '\n'), 1) << text;
    return text;
  }
};

TEST_F(Wireup, Ipv4) {
  connect_by_ipv4();
  EXPECT_EQ(path_taken(), "tcp/eth0");
}

TEST_F(Wireup, Ipv6) {
  here().link(there(), "eth6", "fd00::1/64", "fd00::2/64");
  EXPECT_EQ(path_taken(), "tcp/eth6");
}

TEST_F(Wireup, SameBridgeAddressOnBothHosts) {
  for (const Host* host : {&here(), &there()}) host->add_bridge("docker0", "172.17.0.1/16");
  connect_by_ipv4();
  // It has the peer's port on this host's own bridge.
  const Config one_port = config_.with("TCP_PORT_RANGE", "7000");
  const Worker bystander(one_port);
  EXPECT_EQ(path_taken(config_, one_port), "tcp/eth0");
  EXPECT_FALSE(is_queued(bystander, 0, kAnyTag));
}

TEST_F(Wireup, CandidateThatLeadsToAnotherWorker) {
  const Host container;
  here().link(container, "docker0", "172.17.0.1/16", "172.17.0.2/16");
  there().add_bridge("docker0", "172.17.0.2/16");
  const Config one_port = config_.with("TCP_PORT_RANGE", "7000");
  std::optional<Worker> bystander;
  {
    const Host::Visit visit(container);
    bystander.emplace(one_port);
  }
  EXPECT_THAT(complaint(config_, remote_worker(one_port)->address()),
              HasSubstr("172.17.0.2:7000 (another worker answers there)"));
  connect_by_ipv4();
  EXPECT_EQ(path_taken(config_, one_port), "tcp/eth0");
  EXPECT_FALSE(is_queued(*bystander, 0, kAnyTag));
}

TEST_F(Wireup, CandidateThatSwallowsPackets) {
  connect_by_ipv4();
  here().link(there(), "eth1", "10.0.1.1/24", "10.0.1.2/24");
  there().drop("iifname eth0");
  EXPECT_EQ(path_taken(), "tcp/eth1");
}

TEST_F(Wireup, CandidateWithoutARoute) {
  connect_by_ipv4();
  here().link(there(), "eth1", "10.0.1.1/24", "10.0.1.2/24");
  here().run("ip route del 10.0.0.0/24");
  EXPECT_EQ(path_taken(), "tcp/eth1");
}

TEST_F(Wireup, NetDevicesOfEitherSideChoosesTheCable) {
  connect_by_ipv4();
  here().link(there(), "eth1", "10.0.1.1/24", "10.0.1.2/24");
  EXPECT_EQ(path_taken(config_.with("NET_DEVICES", "eth1"), config_), "tcp/eth1");
  EXPECT_EQ(path_taken(config_, config_.with("NET_DEVICES", "^eth0")), "tcp/eth1");
}

TEST_F(Wireup, PortRangeFitsAFirewall) {
  connect_by_ipv4();
  there().drop("tcp dport != 7000-7001");
  const Config ranged = config_.with("TCP_PORT_RANGE", "7000-7001");
  const auto first = remote_worker(ranged);
  EXPECT_EQ(path_taken(config_, ranged), "tcp/eth0");
  const auto second = remote_worker(ranged);
  StderrCapture errors;
  EXPECT_THROW(remote_worker(ranged), ErrorStatus);
  EXPECT_THAT(errors.take(), HasSubstr("UCX_TCP_PORT_RANGE"));
}

TEST_F(Wireup, WithNoWayThroughOneMessageExplainsEveryCandidate) {
  for (const Host* host : {&here(), &there()}) host->add_bridge("docker0", "172.17.0.1/16");
  connect_by_ipv4();
  there().add_bridge("island", "10.9.9.9/24");
  there().drop("iifname eth0");
  const auto peer = remote_worker(config_.with("TCP_PORT_RANGE", "7000"));
  EXPECT_THAT(
      complaint(config_.with("PEER_TIMEOUT", "300ms"), peer->address()),
      AllOf(HasSubstr("another network namespace"), HasSubstr("172.17.0.1:7000 (this host has that address too)"),
            HasSubstr("10.9.9.9:7000 (Network is unreachable)"), HasSubstr("10.0.0.2:7000 (Connection timed out)")));
}

TEST_F(Wireup, SendsCompleteWhileThePeersApplicationIsAway) {
  connect_by_ipv4();
  const auto peer = remote_worker(config_);
  const Worker worker(config_);
  const Endpoint ep(worker, peer->address());
  {
    const Driving only{worker};
    for (ucp_tag_t tag = 0; tag < 50; ++tag) send_pattern(ep, 10 * tag, tag);
    flush(ep).finish();
  }
  for (ucp_tag_t tag = 0; tag < 50; ++tag) expect_pattern(*peer, 10 * tag, tag);
}

// The server is behind a firewall with one open port, and the client has none.
class ServerOnAnotherHost : public TwoHosts {
 protected:
  void serve_at(const ucs_sock_addr_t& address, const char* path) {
    there().drop("meta l4proto tcp tcp dport != 9000");
    here().drop("meta l4proto tcp tcp sport != 9000");
    const auto server = remote_worker(config_);
    ucp_conn_request_h request = nullptr;
    ucp_listener_params_t listening{};
    listening.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    listening.sockaddr = address;
    listening.conn_handler = {
        [](ucp_conn_request_h made, void* slot) { *static_cast<ucp_conn_request_h*>(slot) = made; }, &request};
    ucp_listener_h listener = nullptr;
    {
      const Host::Visit visit(there());
      require(ucp_listener_create(*server, &listening, &listener), "ucp_listener_create");
    }
    const Worker client(config_);
    ucp_ep_params_t params = to_server(loopback());
    params.sockaddr = address;
    Endpoint to_listener(client, params);
    {
      const Driving only{*server};
      progress_until([&] { return request != nullptr; });
    }
    const Endpoint to_client(*server, accepting(request));
    ucp_listener_destroy(listener);
    expect_delivery(to_listener, *server, 4 * kMiB);
    expect_delivery(to_client, client, 4 * kMiB);
    EXPECT_THAT((std::vector{device_of(to_listener), device_of(to_client)}), ElementsAre(path, path));
    close(to_listener).finish();
    to_client.wait_for_failure();
  }
};

TEST_F(ServerOnAnotherHost, OneOpenIpv4PortIsEnough) {
  connect_by_ipv4();
  sockaddr_in address = loopback(9000);
  inet_pton(AF_INET, "10.0.0.2", &address.sin_addr);
  serve_at(sock_addr(address), "tcp/eth0");
}

TEST_F(ServerOnAnotherHost, OneOpenIpv6PortIsEnough) {
  here().link(there(), "eth6", "fd00::1/64", "fd00::2/64");
  sockaddr_in6 address{AF_INET6, htons(9000), 0, {}, 0};
  inet_pton(AF_INET6, "fd00::2", &address.sin6_addr);
  serve_at({reinterpret_cast<const sockaddr*>(&address), sizeof(address)}, "tcp/eth6");
}

TEST_F(ServerOnAnotherHost, ClientGivesUpOnAHostThatDoesNotAnswer) {
  connect_by_ipv4();
  there().drop("iifname eth0");
  sockaddr_in address = loopback(9000);
  inet_pton(AF_INET, "10.0.0.2", &address.sin_addr);
  const Worker client(config_.with("PEER_TIMEOUT", "300ms"));
  StderrCapture errors;
  const Endpoint ep(client, to_server(address));
  ep.wait_for_failure();
  EXPECT_THAT(errors.take(), HasSubstr("10.0.0.2:9000"));
}

}  // namespace
}  // namespace api_test
