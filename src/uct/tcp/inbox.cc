#include "uct/tcp/inbox.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "ucs/net/socket.h"

namespace uct::tcp {
namespace {

ssize_t read_into(int socket, std::span<std::byte> first, std::span<std::byte> second) {
  if (first.empty()) return ucs::receive_some(socket, second);
  std::array<iovec, 2> parts{{{first.data(), first.size()}, {second.data(), second.size()}}};
  msghdr message{nullptr, 0, parts.data(), parts.size(), nullptr, 0, 0};
  return recvmsg(socket, &message, 0);
}

}  // namespace

Inbox::Result Inbox::receive(int socket, std::byte* staging, LaneOwner* const& owner) {
  const std::span<std::byte> direct = destination(*owner);
  // One bulk record tends to follow another, and whatever is read with its header must be copied.
  const bool header_only = is_streaming() && direct.size() == missing_;
  const std::span<std::byte> rest(staging + header_held_, header_only ? sizeof(Header) : kStagingSize - header_held_);
  const ssize_t got = read_into(socket, direct, rest);
  if (got <= 0) {
    if (got == 0) errno = 0;
    return errno == EAGAIN ? Result::kNothing : Result::kEnded;
  }
  const auto size = static_cast<size_t>(got);
  const size_t landed = std::min(size, direct.size());
  if (landed != 0) on_landed(direct.first(landed), *owner);
  const size_t held = std::exchange(header_held_, 0);
  if (held != 0) std::memcpy(staging, &current_, held);
  if (!parse({staging, held + size - landed}, owner)) return Result::kCorrupt;
  return size == direct.size() + rest.size() ? Result::kMaybeMore : Result::kSome;
}

std::span<std::byte> Inbox::destination(LaneOwner& owner) {
  if (!is_streaming()) return std::span(partial_).last(missing_);
  const std::span<std::byte> landing = owner.landing(current_.word);
  return landing.first(std::min(landing.size(), missing_));
}

void Inbox::on_landed(ucs::Bytes landed, LaneOwner& owner) {
  const bool streaming = is_streaming();
  missing_ -= landed.size();
  if (streaming) {
    owner.on_record(kBulk, current_.word, landed);
  } else if (missing_ == 0) {
    owner.on_record(current_.kind, current_.word, std::exchange(partial_, {}));
  }
}

bool Inbox::parse(ucs::Bytes bytes, LaneOwner* const& owner) {
  while (!bytes.empty() && owner != nullptr) {
    if (missing_ == 0) {
      if (!ucs::take(bytes, current_)) {
        header_held_ = bytes.size();
        std::memcpy(&current_, bytes.data(), bytes.size());
        break;
      }
      if (!current_.is_valid()) return false;
      missing_ = current_.size;
    }
    const ucs::Bytes piece = bytes.first(std::min(bytes.size(), missing_));
    if (piece.size() < missing_ && !is_streaming()) {
      partial_.resize(missing_);
      std::ranges::copy(piece, partial_.begin());
      missing_ -= piece.size();
      break;
    }
    if (piece.empty() && missing_ != 0) break;
    missing_ -= piece.size();
    bytes = bytes.subspan(piece.size());
    owner->on_record(current_.kind, current_.word, piece);
  }
  return true;
}

}  // namespace uct::tcp
