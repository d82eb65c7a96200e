// How a TCP lane begins and ends.
#include <cerrno>

#include "ucs/util/error.h"
#include "uct/announce.h"
#include "uct/silence.h"
#include "uct/tcp/lane.h"
#include "uct/tcp/transport.h"

namespace uct::tcp {

TcpLane::TcpLane(TcpTransport& transport, ucs::Descriptor socket) : Lane(own_traits_), transport_(transport) {
  open(std::move(socket));
}

TcpLane::TcpLane(TcpTransport& transport, WorkerId peer, uint64_t pair, Candidates candidates)
    : Lane(own_traits_), transport_(transport) {
  const auto held = transport_.host().service().lock();
  call_ =
      std::make_unique<Call>(transport_.switchboard(), static_cast<Caller&>(*this), peer, pair, std::move(candidates));
}

TcpLane::~TcpLane() { stop(UCS_ERR_CANCELED, true); }

void TcpLane::open(ucs::Descriptor socket) {
  const int fd = socket.get();
  const ucs::IpAddress local = ucs::SocketAddress::local_of(fd).ip();
  const ucs::SocketAddress peer = ucs::SocketAddress::peer_of(fd);
  const bool same_host = local.is_loopback() || local == peer.ip();
  if (const char* device = transport_.paths().device_of(local)) own_traits_.device = device;
  announce_lane(transport_.host().settings(), own_traits_.transport, own_traits_.device, [&] { return peer.text(); });
  if (same_host) ucs::forgo_pacing(fd);
  outlet_ = transport_.courier().open(std::move(socket), same_host);
  shown_socket_ = fd;
  has_room_ = true;
  try {
    update_watch();
  } catch (...) {
    close_socket(false);
    throw;
  }
}

void TcpLane::on_call_ended(ucs::Descriptor socket, std::string failure) {
  if (!socket) return fail(UCS_ERR_UNREACHABLE, "tried " + failure);
  end_call();
  try {
    open(std::move(socket));
  } catch (const ucs::Error& error) {
    return fail(UCS_ERR_UNREACHABLE, error.what());
  }
  announce_room();
  transport_.end_bursts();
}

void TcpLane::end_call() {
  if (!call_) return;
  const auto held = transport_.host().service().lock();
  call_.reset();
}

void TcpLane::on_end(int error) {
  if (Courier::timed_out(**outlet_) || error == ETIMEDOUT) {
    fail(UCS_ERR_ENDPOINT_TIMEOUT, silence_text(transport_.host().settings().peer_timeout));
  } else if (error == 0 || error == ECONNRESET || error == EPIPE) {
    fail(UCS_ERR_CONNECTION_RESET, "it closed the connection or died");
  } else {
    fail(UCS_ERR_ENDPOINT_TIMEOUT, ucs::errno_text(error));
  }
}

LaneHealth TcpLane::health() const {
  const int socket = shown_socket_;
  if (socket < 0) return {};
  const auto peer = ucs::SocketAddress::peer_of(socket);
  return {peer ? peer.text() : "", ucs::bytes_unacknowledged(socket), ucs::retransmits(socket)};
}

void TcpLane::close_socket(bool deliver) {
  shown_socket_ = -1;
  watch_.reset();
  if (outlet_) transport_.courier().close(*std::exchange(outlet_, std::nullopt), deliver);
}

void TcpLane::stop(ucs_status_t status, bool deliver) {
  if (status_ != UCS_OK) return;
  status_ = status;
  has_room_ = false;
  reader_ = nullptr;
  transport_.forget(*this);
  end_call();
  close_socket(deliver);
  for (Flush& flush : flushes_) flush.status = status;
  if (!flushes_.empty()) transport_.defer(*this);
}

[[gnu::cold, gnu::noinline]] void TcpLane::fail(ucs_status_t status, std::string_view reason) {
  if (status_ != UCS_OK) return;
  stop(status, false);
  owner().on_failure(status, reason);
}

}  // namespace uct::tcp
