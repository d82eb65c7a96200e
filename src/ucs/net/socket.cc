#include "ucs/net/socket.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "ucs/util/error.h"

namespace ucs {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int kTcpRtoMaxMs = 44;  // TCP_RTO_MAX_MS, from Linux 6.15.
constexpr int kMostKeepaliveSeconds = 32767;
constexpr int kMostKeepaliveProbes = 127;

template <typename Unit>
int clamped(std::chrono::nanoseconds time, long least, long most) {
  return static_cast<int>(std::clamp<long>(std::chrono::duration_cast<Unit>(time).count(), least, most));
}

Descriptor make_socket(int family) {
  const int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (fd < 0 && errno == EAFNOSUPPORT) throw Error(UCS_ERR_UNSUPPORTED, "this kernel has no IPv6");
  Descriptor made(fd, "cannot create a socket");
  set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);  // Accepted sockets inherit it.
  return made;
}

[[noreturn]] void throw_unbound(const SocketAddress& local) {
  const int error = errno;
  throw Error(error == EADDRINUSE ? UCS_ERR_BUSY : UCS_ERR_INVALID_ADDR, "cannot bind to {}: {}", local.text(),
              errno_text(error));
}

void bind_to(int socket, const SocketAddress& local) {
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (bind(socket, local.get(), local.size()) != 0) throw_unbound(local);
}

}  // namespace

void set_option(int socket, int level, int name, int value) { setsockopt(socket, level, name, &value, sizeof value); }

Descriptor listen_at(const SocketAddress& local) {
  Descriptor socket = make_socket(local.family());
  if (local.family() == AF_INET6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  bind_to(socket.get(), local);
  // Two sockets may both bind a reusable address. Only this tells which of them has it.
  if (listen(socket.get(), INT_MAX) != 0) throw_unbound(local);
  return socket;
}

Descriptor start_connecting(const SocketAddress& remote, const SocketAddress& local, std::chrono::nanoseconds timeout) {
  Descriptor socket = make_socket(remote.family());
  if (local) {
    // A port chosen at bind time could not be shared among connections to different places.
    set_option(socket.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    bind_to(socket.get(), local);
  }
  limit_silence(socket.get(), timeout);
  if (connect(socket.get(), remote.get(), remote.size()) == 0 || errno == EINPROGRESS) return socket;
  const int error = errno;
  socket = {};
  errno = error;
  return {};
}

void limit_silence(int socket, std::chrono::nanoseconds timeout) {
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, clamped<seconds>(timeout / 3, 1, kMostKeepaliveSeconds));
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, clamped<seconds>(timeout / 10, 1, kMostKeepaliveSeconds));
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, clamped<milliseconds>(timeout, 1, INT_MAX));
}

void probe_only(int socket, std::chrono::nanoseconds timeout) {
  limit_silence(socket, timeout);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
  set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, kMostKeepaliveProbes);
  // Probes of a closed window would back off to two minutes, and a partition go unnoticed for that long.
  set_option(socket, IPPROTO_TCP, kTcpRtoMaxMs, clamped<milliseconds>(timeout / 4, 1000, 120'000));
}

void forgo_pacing(int socket) {
  constexpr std::string_view kAlwaysAllowed = "reno";
  setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, kAlwaysAllowed.data(), kAlwaysAllowed.size());
}

milliseconds unanswered_silence(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return {};
  const uint32_t silence = std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv);
  // One lost probe proves nothing, and the next may be a long time coming.
  const bool owes = info.tcpi_probes > 1 || (info.tcpi_unacked != 0 && info.tcpi_last_data_sent < silence);
  return milliseconds(owes ? silence : 0);
}

size_t bytes_untransmitted(int socket) {
  int size = 0;
  // An emulator may lack this request. To take that for an empty queue would lose data at a close.
  return ioctl(socket, SIOCOUTQNSD, &size) == 0 ? size : bytes_unacknowledged(socket);
}

size_t bytes_unacknowledged(int socket) {
  int size = 0;
  return ioctl(socket, SIOCOUTQ, &size) == 0 ? size : 0;
}

uint64_t retransmits(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 ? info.tcpi_total_retrans : 0;
}

bool send_whole(int socket, Bytes message) {
  const ssize_t sent = send(socket, message.data(), message.size(), MSG_NOSIGNAL);
  if (sent == static_cast<ssize_t>(message.size())) return true;
  if (sent >= 0) errno = ENOBUFS;
  return false;
}

MessageReader::State MessageReader::read(int socket, size_t size) {
  const size_t held = bytes_.size();
  if (held >= size) return State::kWhole;
  bytes_.resize(size);
  const ssize_t got = recv(socket, &bytes_[held], size - held, 0);
  error_ = got < 0 ? errno : 0;
  bytes_.resize(held + std::max<ssize_t>(got, 0));
  if (bytes_.size() == size) return State::kWhole;
  return got > 0 || error_ == EAGAIN ? State::kPartial : State::kEnded;
}

}  // namespace ucs
