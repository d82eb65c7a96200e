#include "uct/shm/handshake.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "ucs/util/error.h"

namespace uct::shm {
namespace {

using Files = std::array<int, 2>;

struct SocketName {
  explicit SocketName(uint64_t worker) {
    // The leading NUL puts it in the abstract namespace, which has no files to leave behind.
    const char* end = fmt::format_to(&name.sun_path[1], "sluice/{:016x}", worker);
    size = end - reinterpret_cast<const char*>(&name);
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t size;
};

// A greeting and room for its two descriptors.
struct Packet : ucs::Pinned {
  Greeting greeting;
  iovec data{&greeting, sizeof greeting};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Files))> control{};
  msghdr message{nullptr, 0, &data, 1, control.data(), control.size(), 0};
};

ucs::Descriptor make_socket() {
  return {socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "cannot create a socket"};
}

ucred credentials_of(int socket) {
  ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1), .gid = 0};
  socklen_t size = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

// A peer that closed with data unread is reported once, ahead of what it had sent.
template <typename Receive>
ssize_t past_reset(Receive receive) {
  const ssize_t size = receive();
  return size < 0 && errno == ECONNRESET ? receive() : size;
}

}  // namespace

ucs::Descriptor bind_socket(uint64_t worker) {
  ucs::Descriptor socket = make_socket();
  const SocketName name(worker);
  if (bind(socket.get(), name.get(), name.size) != 0) ucs::throw_errno("cannot bind a Unix socket");
  return socket;
}

ucs::Descriptor connect_socket(uint64_t worker) {
  ucs::Descriptor socket = make_socket();
  const SocketName name(worker);
  if (connect(socket.get(), name.get(), name.size) != 0) {
    if (errno == EAGAIN) return {};
    if (errno == ECONNREFUSED) throw ucs::Error(UCS_ERR_UNREACHABLE, "the peer's worker no longer exists");
    ucs::throw_errno("cannot connect to the peer's Unix socket");
  }
  if (!peer_is_this_user(socket.get())) throw ucs::Error(UCS_ERR_UNREACHABLE, "the peer runs as another user");
  return socket;
}

bool peer_is_this_user(int socket) { return credentials_of(socket).uid == geteuid(); }

pid_t peer_process(int socket) { return credentials_of(socket).pid; }

Sent send_greeting(int socket, const Greeting& greeting, const ucs::Descriptor& segment,
                   const ucs::Descriptor& doorbell) {
  Packet packet;
  packet.greeting = greeting;
  cmsghdr* rights = CMSG_FIRSTHDR(&packet.message);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(Files));
  ucs::store(CMSG_DATA(rights), Files{segment.get(), doorbell.get()});
  if (sendmsg(socket, &packet.message, MSG_NOSIGNAL) > 0) return Sent::kYes;
  // The user's descriptors in flight count against RLIMIT_NOFILE until their receivers take them.
  if (errno == ETOOMANYREFS || errno == EAGAIN) return Sent::kLater;
  if (errno == EPIPE || errno == ECONNRESET) return Sent::kPeerGone;
  ucs::throw_errno("cannot greet the peer");
}

std::optional<Introduction> peek_at_greeting(int socket, bool& hung_up) {
  Packet packet;
  const ssize_t size = past_reset([&] { return recvmsg(socket, &packet.message, MSG_CMSG_CLOEXEC | MSG_PEEK); });
  hung_up = size == 0 || (size < 0 && errno != EAGAIN);
  if (size < 0) return std::nullopt;

  Files received{-1, -1};
  const cmsghdr* rights = CMSG_FIRSTHDR(&packet.message);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(received.data(), CMSG_DATA(rights), std::min(rights->cmsg_len - CMSG_LEN(0), sizeof received));
  }
  const ucs::Descriptor segment(received[0]);
  const ucs::Descriptor doorbell(received[1]);
  if (hung_up) return std::nullopt;  // Only now, since even an empty message can bring descriptors.
  if (size != sizeof(Greeting) || packet.greeting.protocol != Greeting::kProtocol) {
    throw ucs::Error(UCS_ERR_UNSUPPORTED, "the peer does not speak this version of Sluice's shared-memory protocol");
  }
  if (!doorbell && (packet.message.msg_flags & MSG_CTRUNC) != 0) {
    errno = EMFILE;
    ucs::throw_errno("cannot take the peer's shared memory");
  }
  return Introduction{packet.greeting, peer_process(socket), ucs::Mapping::of_sealed_file(segment, sizeof(Segment)),
                      ucs::Mapping::of_sealed_file(doorbell, sizeof(Doorbell))};
}

void drop_greeting(int socket) {
  past_reset([&] { return recv(socket, nullptr, 0, 0); });
}

// A socket too full to take this one is readable already.
void send_wakeup(int socket) { send(socket, "", 1, MSG_NOSIGNAL); }

bool still_connected(int socket) {
  char wakeup = 0;
  const ssize_t size = past_reset([&] { return recv(socket, &wakeup, 1, 0); });
  return size > 0 || (size < 0 && errno == EAGAIN);
}

}  // namespace uct::shm
