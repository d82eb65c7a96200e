#include "uct/tcp/outlet.h"

#include <algorithm>
#include <cerrno>

#include "ucs/net/socket.h"

namespace uct::tcp {
namespace {

// Up to this size, a copy costs less than handing the kernel a list of parts.
constexpr size_t kJoinLimit = 1024;

iovec part_of(ucs::Bytes bytes) { return {const_cast<std::byte*>(bytes.data()), bytes.size()}; }

ssize_t send_parts(int socket, ucs::Bytes held, ucs::Bytes first, ucs::Bytes second) {
  if (first.empty()) return ucs::send_some(socket, held);
  if (held.empty() && first.size() + second.size() <= kJoinLimit) {
    std::array<std::byte, kJoinLimit> joined;
    ucs::copy(joined.data(), first);
    ucs::copy(joined.data() + first.size(), second);
    return ucs::send_some(socket, {joined.data(), first.size() + second.size()});
  }
  std::array parts{part_of(held), part_of(first), part_of(second)};
  const msghdr message{nullptr, 0, parts.data(), parts.size(), nullptr, 0, 0};
  return sendmsg(socket, &message, MSG_NOSIGNAL);
}

}  // namespace

void Outlet::hold(const Header& header, ucs::Bytes payload) {
  append(ucs::bytes_at(&header, sizeof header));
  append(payload);
}

bool Outlet::write(const Header& header, ucs::Bytes payload) {
  const ucs::Bytes head = ucs::bytes_at(&header, sizeof header);
  const size_t written = write_after_held(head, payload);
  if (written == 0) return false;
  if (written < head.size()) append(head.subspan(written));
  if (written < head.size() + payload.size()) append(payload.subspan(written - std::min(written, head.size())));
  return true;
}

bool Outlet::drain() {
  if (held() != 0) write_after_held({}, {});
  return held() == 0;
}

// Returns how much went of what follows the held bytes.
size_t Outlet::write_after_held(ucs::Bytes first, ucs::Bytes second) {
  if (error_ != 0) return 0;
  const ssize_t result = send_parts(fd(), ucs::Bytes(bytes_).subspan(taken_), first, second);
  if (result < 0) {
    if (errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM) return 0;
    error_ = errno;
    release_buffer();
    return 0;
  }
  const size_t of_held = std::min(static_cast<size_t>(result), held());
  taken_ += of_held;
  if (held() == 0) release_buffer();
  return static_cast<size_t>(result) - of_held;
}

void Outlet::append(ucs::Bytes bytes) {
  if (error_ != 0) return;
  if (bytes_.capacity() == 0 && !spares_.empty()) {
    bytes_ = std::move(spares_.back());
    spares_.pop_back();
  }
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
}

void Outlet::release_buffer() {
  if (bytes_.capacity() == 0) return;
  taken_ = 0;
  bytes_.clear();
  std::vector<std::byte> buffer = std::exchange(bytes_, {});
  if (spares_.size() < spares_.capacity()) spares_.push_back(std::move(buffer));
}

// Once a socket is closed, anything that the peer sends is answered with a reset, and nothing lost on the
// way is sent again. Nothing is lost within a host, which spares the wait for a delayed acknowledgement.
size_t Outlet::at_risk() const {
  if (error_ != 0 || timed_out_) return 0;
  return held() + (same_host_ ? ucs::bytes_untransmitted(fd()) : ucs::bytes_unacknowledged(fd()));
}

}  // namespace uct::tcp
