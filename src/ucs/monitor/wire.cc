#include "ucs/monitor/wire.h"

#include <unistd.h>

#include "ucs/util/error.h"

namespace ucs::monitor {

std::string name_prefix() { return fmt::format("sluice-monitor/{}/", geteuid()); }

Address::Address(std::string_view name)
    : size(offsetof(sockaddr_un, sun_path) + 1 + name.copy(&storage.sun_path[1], sizeof storage.sun_path - 1)) {}

Descriptor open_socket() {
  Descriptor made(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "cannot create a socket");
  const int on = 1;
  if (setsockopt(made.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0) throw_errno("cannot ask for credentials");
  return made;
}

std::optional<Datagram> receive(const Descriptor& socket, std::span<std::byte> room) {
  Address sender;
  iovec data{room.data(), room.size()};
  // Credentials come first, and leave no room for descriptors, which the kernel then drops.
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
  msghdr message{sender.get(), sender.size, &data, 1, control.data(), control.size(), 0};
  const ssize_t size = recvmsg(socket.get(), &message, 0);
  const cmsghdr* header = size >= 0 && (message.msg_flags & MSG_TRUNC) == 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (header == nullptr || header->cmsg_type != SCM_CREDENTIALS) return std::nullopt;
  const auto credentials = load<ucred>(CMSG_DATA(header));
  if (credentials.uid != geteuid()) return std::nullopt;
  sender.size = message.msg_namelen;
  return Datagram{room.first(size), credentials.pid, sender};
}

}  // namespace ucs::monitor
