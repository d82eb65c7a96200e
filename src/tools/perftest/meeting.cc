#include "tools/perftest/meeting.h"

#include <fmt/core.h>
#include <netinet/tcp.h>

#include "tools/common/resolve.h"
#include "ucs/net/socket.h"

namespace tools::perftest {
namespace {

ucs::Descriptor open_socket(const ucs::SocketAddress& address) {
  return {socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot open a socket"};
}

Channel greeted(ucs::Descriptor socket, const std::string& peer) {
  ucs::set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
  Channel channel(std::move(socket), peer);
  if (!channel.greet("Sluice ucx_perftest 2\n")) {
    fail(peer + " did not answer as this version of Sluice's ucx_perftest; run the same one on both sides");
  }
  return channel;
}

}  // namespace

Channel call_server(const Options& options) {
  const std::string peer = fmt::format("the server at {} port {}", options.server, options.port);
  for (const ucs::SocketAddress& address : resolve(options.server, options.port, options.ipv6)) {
    ucs::Descriptor socket = open_socket(address);
    if (connect(socket.get(), address.get(), address.size()) == 0) return greeted(std::move(socket), peer);
  }
  fail_errno("connect to " + peer + " (start ucx_perftest there first, or use --local)");
}

Channel accept_client(const Options& options) {
  const ucs::SocketAddress address = resolve(options.bind_address, options.port, options.ipv6).front();
  const ucs::Descriptor listener = open_socket(address);
  ucs::set_option(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(listener.get(), address.get(), address.size()) != 0 || listen(listener.get(), 1) != 0) {
    fail_errno(fmt::format("listen on port {} (-p chooses another)", options.port));
  }
  if (options.port == 0) fmt::print("Listening on {}\n", ucs::SocketAddress::local_of(listener.get()).text());
  fmt::print("Waiting for connection...\n");
  ucs::Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "cannot accept a client");
  const std::string client = ucs::SocketAddress::peer_of(socket.get()).text();
  fmt::print("Accepted connection from {}\n", client);
  return greeted(std::move(socket), "the client at " + client);
}

}  // namespace tools::perftest
