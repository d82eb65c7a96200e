// How a shared-memory lane begins and ends.
#include "ucs/util/error.h"
#include "uct/shm/lane.h"
#include "uct/shm/transport.h"

namespace uct::shm {

ShmLane::ShmLane(ShmTransport& transport, LaneKey key, bool peer_may_sleep)
    : Lane(kTraits),
      transport_(transport),
      segment_file_(ucs::make_sealed_file("sluice-lane", sizeof(Segment))),
      own_memory_(ucs::Mapping::of_sealed_file(segment_file_, sizeof(Segment))),
      own_(own_memory_.get<Segment>()),
      writer_(own_->ring),
      peer_may_sleep_(peer_may_sleep),
      key_(key),
      leader_(transport.host().id().uid < key.peer),
      number_(transport.enrol(*this)) {}

ShmLane::~ShmLane() {
  stop();
  transport_.strike_off(*this);
}

void ShmLane::call(uint64_t secret) {
  secret_ = secret;
  ucs::Descriptor socket = connect_socket(key_.peer);
  if (socket) {
    copy_.set_peer(peer_process(socket.get()), false);  // Its memory can be read before it answers.
    socket_ = watch(std::move(socket));
    greet();
  }
  if (!owes_greeting()) return;
  socket_.reset();  // The peer would take a silent connection for a stranger's.
  transport_.retry_soon();
}

void ShmLane::answer(ucs::Descriptor socket, Introduction peer) {
  drop_greeting(socket.get());
  Socket peers_socket = watch(std::move(socket));
  if (greeted_ && leader_) {
    spare_socket_ = std::move(peers_socket);
  } else {
    // Even if it was greeted on the other socket: the peer must know this side before it sees a hang-up here.
    socket_ = std::move(peers_socket);
    greeted_ = false;
  }
  meet(std::move(peer));
  if (owes_greeting()) greet();
  if (owes_greeting()) transport_.retry_soon();
}

void ShmLane::retry() {
  if (std::exchange(starved_, false)) {
    socket_->watch().modify(EPOLLIN);
    on_socket();
  }
  if (!owes_greeting()) return;
  try {
    if (!socket_) return call(secret_);
    greet();
    if (owes_greeting()) transport_.retry_soon();
  } catch (const ucs::Error& error) {
    fail(socket_ ? error.status() : UCS_ERR_UNREACHABLE, error.what());
  }
}

void ShmLane::greet() {
  Greeting greeting = transport_.greeting();
  greeting.secret = secret_;
  greeting.pair = key_.pair;
  greeting.bell = number_;
  if (send_greeting(socket_->fd(), greeting, segment_file_, transport_.doorbell_file()) != Sent::kYes) return;
  greeted_ = true;
  if (peers_memory_ || leader_) segment_file_ = {};  // Only a follower may have to greet again.
  writer_.set_open(true);
  if (leader_) slot_.attach(own_->slot, true);
}

void ShmLane::meet(Introduction peer) {
  peers_memory_ = std::move(peer.segment);
  peers_doorbell_ = std::move(peer.doorbell);
  peers_bell_ = peer.greeting.bell;
  peers_ = peers_memory_.get<Segment>();
  peers_->taken = true;
  if (greeted_) segment_file_ = {};
  reader_ = RingReader(peers_->ring);
  chore_sign_.raise();  // So that it comes to watch the peer's job.
  if (!leader_) slot_.attach(peers_->slot, false);
  copy_.set_peer(peer.process, transport_.can_watch(peer.greeting.pid_namespace));
  transport_.heat(*this);
}

ShmLane::Socket ShmLane::watch(ucs::Descriptor socket) {
  return std::make_unique<ucs::WatchedDescriptor>(transport_.host().reactor().poller(), std::move(socket), EPOLLIN,
                                                  [this] { on_socket(); });
}

bool ShmLane::knows_peer() {
  if (!peers_memory_ && socket_) on_socket();
  return stopped_ || static_cast<bool>(peers_memory_);
}

void ShmLane::on_socket() {
  if (starved_) return;
  try {
    if (check_socket()) return transport_.heat(*this);
  } catch (const ucs::Error& error) {
    starved_ = transport_.waits_out(error);
    // A hang-up is reported whatever is asked for, but in this way only once.
    return starved_ ? socket_->watch().modify(EPOLLONESHOT) : fail(error.status(), error.what());
  }
  copy_.set_peer(0, false);  // Its process id may soon be another's.
  // No more than a ringful can be waiting, but a corrupt ring may seem never to end.
  const uint64_t end = reader_.position() + Ring::kSize;
  writer_.set_open(false);
  do pacer_.wake();
  while (peers_ != nullptr && reader_.position() <= end && attend() != 0);
  fail(UCS_ERR_CONNECTION_RESET, "it closed the connection or died");
}

// False if the peer has hung up.
bool ShmLane::check_socket() {
  if (spare_socket_ && !still_connected(spare_socket_->fd())) {
    spare_socket_.reset();
    // A lane that ended before it learnt of our socket cannot hang up there.
    if (peers_->withdrawn.load()) return false;
  }
  if (peers_memory_) return still_connected(socket_->fd());
  bool hung_up = false;
  if (auto peer = peek_at_greeting(socket_->fd(), hung_up)) {
    drop_greeting(socket_->fd());
    meet(std::move(*peer));
  }
  return !hung_up;
}

void ShmLane::stop() {
  stopped_ = true;
  starved_ = false;
  own_->withdraw();
  peers_ = nullptr;
  segment_file_ = {};
  copy_.set_peer(0, false);
  writer_.set_open(false);
  slot_.detach();
  socket_.reset();
  spare_socket_.reset();
}

[[gnu::cold, gnu::noinline]] void ShmLane::fail(ucs_status_t status, std::string_view reason) {
  if (stopped_) return;
  stop();
  owner().on_failure(status, reason);
}

}  // namespace uct::shm
