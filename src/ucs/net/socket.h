// Non-blocking TCP sockets: making them, short exchanges on them, and telling a dead peer from a slow one.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <vector>

#include "ucs/net/address.h"
#include "ucs/sys/descriptor.h"
#include "ucs/util/bytes.h"

namespace ucs {

// Failure is ignored: every option used is a refinement that some kernel lacks.
void set_option(int socket, int level, int name, int value);

// Ready for an Acceptor, and free to bind again as soon as it is closed. An IPv6 wildcard takes IPv4 too.
// Throws, with UCS_ERR_BUSY if the address is taken and UCS_ERR_UNSUPPORTED if the kernel lacks its family.
Descriptor listen_at(const SocketAddress& local);

// Begins to connect, from `local` unless that is empty. If the network refuses at once, the result is
// empty and errno says why. Throws for a fault on this side.
Descriptor start_connecting(const SocketAddress& remote, const SocketAddress& local, std::chrono::nanoseconds timeout);

// For the time of a handshake: the socket fails once the peer's kernel has been silent for `timeout`.
void limit_silence(int socket, std::chrono::nanoseconds timeout);

// For bulk traffic, where the kernel's limit would also end a connection whose reader is merely slow.
// The kernel goes on probing, and the caller is to watch unanswered_silence().
void probe_only(int socket, std::chrono::nanoseconds timeout);

// For a connection within a host, where pacing only slows a sender down.
void forgo_pacing(int socket);

// How long the peer's kernel has been silent, if it owes an answer to data or to a probe. Otherwise zero.
std::chrono::milliseconds unanswered_silence(int socket);

size_t bytes_untransmitted(int socket);
size_t bytes_unacknowledged(int socket);
uint64_t retransmits(int socket);

// recv() and send() without libc's cancellation point, which costs two locked instructions and could end a
// thread that holds a lock.
inline ssize_t receive_some(int socket, std::span<std::byte> room) {
  return syscall(SYS_recvfrom, socket, room.data(), room.size(), 0, nullptr, nullptr);
}
inline ssize_t send_some(int socket, Bytes bytes) {
  return syscall(SYS_sendto, socket, bytes.data(), bytes.size(), MSG_NOSIGNAL, nullptr, 0);
}

// For a handshake's message, which a new socket always has room for. False, with errno set, if it failed.
bool send_whole(int socket, Bytes message);

// Collects a handshake's message, and never reads past it.
class MessageReader {
 public:
  enum class State { kPartial, kWhole, kEnded };

  // Reads until `size` bytes are held in all.
  State read(int socket, size_t size);

  Bytes bytes() const { return bytes_; }
  void clear() { bytes_.clear(); }
  // After kEnded: an errno value, or zero if the peer closed.
  int error() const { return error_; }

 private:
  std::vector<std::byte> bytes_;
  int error_ = 0;
};

}  // namespace ucs
