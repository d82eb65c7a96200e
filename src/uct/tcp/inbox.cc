#include "uct/tcp/inbox.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "ucs/net/socket.h"

namespace uct::tcp {
namespace {

// One bulk record tends to follow another, a few short ones apart, and whatever is read with its header must be copied.
constexpr size_t kLookAhead = 256;

ssize_t read_into(int socket, std::span<std::byte> first, std::span<std::byte> second) {
  if (first.empty()) return ucs::receive_some(socket, second);
  std::array<iovec, 2> parts{{{first.data(), first.size()}, {second.data(), second.size()}}};
  msghdr message{nullptr, 0, parts.data(), parts.size(), nullptr, 0, 0};
  return recvmsg(socket, &message, 0);
}

}  // namespace

Inbox::Result Inbox::receive(int socket, std::byte* staging, LaneOwner* const& owner) {
  const std::span<std::byte> direct = reader_.destination(*owner);
  const bool lands = !direct.empty() && reader_.bulk_to_come() != 0;
  const std::span<std::byte> rest(staging,
                                  lands && direct.size() == reader_.bulk_to_come() ? kLookAhead : kStagingSize);
  const ssize_t got = read_into(socket, direct, rest);
  if (lands) owner->end_landing();
  if (got <= 0) {
    if (got == 0) errno = 0;
    return errno == EAGAIN ? Result::kNothing : Result::kEnded;
  }
  const auto size = static_cast<size_t>(got);
  const size_t landed = std::min(size, direct.size());
  if (!reader_.read(direct.first(landed), owner) || !reader_.read(rest.first(size - landed), owner))
    return Result::kCorrupt;
  return size == direct.size() + rest.size() ? Result::kMaybeMore : Result::kSome;
}

}  // namespace uct::tcp
