#include "uct/shm/transport.h"

#include "ucs/log/log.h"
#include "ucs/sys/host.h"

namespace uct::shm {
namespace {

// So few lanes are cheaper to poll than to ring for.
constexpr size_t kAlwaysHot = 4;
constexpr size_t kMostLongLaps = 2;
constexpr long kPollsPerTick = 8192;
constexpr std::chrono::milliseconds kRetryDelay{2};
constexpr std::chrono::milliseconds kShortageDelay{20};

struct Address {
  uint64_t boot_id;
  uint64_t net_namespace;  // Abstract socket names are private to one.
  uint64_t may_sleep;
};

ShmLane& shm_lane(Watched& lane) { return static_cast<ShmLane&>(lane); }

bool is_shortage(const ucs::Error& error) {
  return error.status() == UCS_ERR_EXCEEDS_LIMIT || error.status() == UCS_ERR_NO_MEMORY;
}

// A process that could never answer a lane must not invite one.
std::vector<std::string> usable_devices(const ucs::Settings& settings) {
  std::vector<std::string> devices = device_if_allowed(kTraits.device, settings.shm_devices);
  try {
    if (!devices.empty()) ucs::make_sealed_file("sluice-trial", sizeof(Segment));
  } catch (const ucs::Error& error) {
    if (is_shortage(error)) return devices;
    ucs::log::warn("shared memory is off: {}", error.what());
    return {};
  }
  return devices;
}

}  // namespace

const Component& component() {
  static const Component instance{
      .name = kTraits.transport,
      .aliases = {"sm"},
      .parts = {"mm", "posix", "sysv", "xpmem", "cma", "knem"},
      .devices = usable_devices,
      .open = [](Host& host, const std::vector<std::string>& /*devices*/) -> std::unique_ptr<Transport> {
        return std::make_unique<ShmTransport>(host);
      }};
  return instance;
}

ShmTransport::ShmTransport(Host& host)
    : host_(host),
      doorbell_file_(ucs::make_sealed_file("sluice-doorbell", sizeof(Doorbell))),
      doorbell_(ucs::Mapping::of_sealed_file(doorbell_file_, sizeof(Doorbell))),
      net_namespace_(ucs::namespace_id("net")),
      pid_namespace_(ucs::procfs_is_ours() ? ucs::namespace_id("pid") : 0),
      retry_timer_(host.reactor().poller(), [this] { retry(); }),
      lobby_(host.reactor().poller(), host.settings().peer_timeout),
      acceptor_(
          host.reactor().poller(), bind_socket(host.id().uid),
          [this](ucs::Descriptor socket) { admit(std::move(socket)); },
          [this](const ucs::Error& error) { return waits_out(error); }) {
  lookout_.bell = &doorbell_.get<Doorbell>()->rung();
}

std::vector<std::byte> ShmTransport::address() const {
  const Address address{ucs::boot_id(), net_namespace_, host_.may_sleep()};
  const ucs::Bytes bytes = ucs::bytes_of(address);
  return {bytes.begin(), bytes.end()};
}

std::string ShmTransport::obstacle(uint64_t peer, ucs::Bytes address) const {
  Address theirs{};
  if (!ucs::take(address, theirs)) return "the peer's address is malformed";
  if (peer == host_.id().uid) return "the peer is this worker";
  // What /proc does not tell, the attempt to connect will.
  const auto differ = [](uint64_t one, uint64_t other) { return one != 0 && other != 0 && one != other; };
  if (differ(theirs.boot_id, ucs::boot_id())) return "the peer is on another host";
  if (differ(theirs.net_namespace, net_namespace_)) return "the peer is in another network namespace";
  return {};
}

std::unique_ptr<Lane> ShmTransport::connect(WorkerId peer, uint64_t pair, ucs::Bytes address) {
  auto lane =
      std::make_unique<ShmLane>(*this, LaneKey{peer.uid, pair}, ucs::load<Address>(address.data()).may_sleep != 0);
  lane->call(peer.secret);
  calling_[lane->key()] = lane.get();
  return lane;
}

void ShmTransport::admit(ucs::Descriptor socket) {
  if (!peer_is_this_user(socket.get())) return;
  lobby_.admit(std::move(socket), [this](ucs::Descriptor& guest) {
    try {
      return greet_guest(guest);
    } catch (const ucs::Error& error) {
      if (!guest || !waits_out(error)) throw;
    } catch (const std::bad_alloc&) {
      if (!guest || !waits_out(ucs::Error(UCS_ERR_NO_MEMORY, "{}", ucs::errno_text(ENOMEM)))) throw;
    }
    return postpone(guest);
  });
}

// More guests would only take the descriptors that this one is waiting for.
bool ShmTransport::postpone(ucs::Descriptor& socket) {
  postponed_.push_back(std::move(socket));
  acceptor_.pause();
  return true;
}

bool ShmTransport::greet_guest(ucs::Descriptor& socket) {
  bool hung_up = false;
  std::optional<Introduction> peer = peek_at_greeting(socket.get(), hung_up);
  if (!peer) return hung_up;
  if (peer->greeting.secret != host_.id().secret) {
    ucs::log::diag("dropped a connection from process {}, which does not hold this worker's address", peer->process);
    return true;
  }
  const LaneKey key{peer->greeting.sender, peer->greeting.pair};
  // If the peer has answered our own call, this is a later lane under the same key.
  const auto call = calling_.find(key);
  if (ShmLane* lane = call != calling_.end() ? call->second : nullptr; lane != nullptr && !lane->knows_peer()) {
    if (lane->starved()) return postpone(socket);
    lane->answer(std::move(socket), std::move(*peer));
    return true;
  }
  if (peer->segment.get<Segment>()->taken) return true;  // It came first by the other socket.
  auto lane = std::make_unique<ShmLane>(*this, key, peer->greeting.may_sleep != 0);
  lane->answer(std::move(socket), std::move(*peer));
  host_.adopt(std::move(lane), key);
  return true;
}

Greeting ShmTransport::greeting() const {
  return {.sender = host_.id().uid, .pid_namespace = pid_namespace_, .may_sleep = host_.may_sleep()};
}

uint32_t ShmTransport::enrol(ShmLane& lane) {
  if (free_numbers_.empty()) {
    lanes_.emplace_back();
    free_numbers_.reserve(lanes_.capacity());  // So that strike_off() does not allocate.
    free_numbers_.push_back(lanes_.size() - 1);
  }
  const uint32_t number = free_numbers_.back();
  free_numbers_.pop_back();
  lanes_[number].lane = &lane;
  set_active(true);
  return number;
}

void ShmTransport::strike_off(ShmLane& lane) {
  if (lanes_[lane.number()].heat != Heat::kCold) --watched_;
  if (lane.has_long_laps()) --lanes_with_long_laps_;
  lanes_[lane.number()] = {};
  free_numbers_.push_back(lane.number());
  if (const auto call = calling_.find(lane.key()); call != calling_.end() && call->second == &lane)
    calling_.erase(call);
  set_active(free_numbers_.size() < lanes_.size());
}

void ShmTransport::heat(ShmLane& lane) {
  if (std::exchange(lanes_[lane.number()].heat, Heat::kHot) != Heat::kCold) return;
  lookout_.lanes.push_back(lane);
  ++watched_;
}

bool ShmTransport::grant_long_laps() {
  if (lanes_with_long_laps_ == kMostLongLaps) return false;
  ++lanes_with_long_laps_;
  return true;
}

void ShmTransport::retry_soon() { retry_after(kRetryDelay); }

void ShmTransport::retry_after(std::chrono::nanoseconds delay) {
  if (!std::exchange(retry_due_, true)) retry_timer_.start(delay);
}

bool ShmTransport::waits_out(const ucs::Error& error) {
  if (!is_shortage(error)) return false;
  if (!short_since_) {
    short_since_ = ucs::Clock::now();
    ucs::log::warn("a connection from this host has to wait: {}", error.what());
  }
  still_short_ = true;
  retry_after(kShortageDelay);
  return ucs::Clock::now() - *short_since_ < host_.settings().peer_timeout;
}

void ShmTransport::retry() {
  retry_due_ = still_short_ = false;
  for (size_t number = 0; number < lanes_.size(); ++number) {  // NOLINT(modernize-loop-convert): it may grow.
    if (ShmLane* lane = lanes_[number].lane) lane->retry();
  }
  for (ucs::Descriptor& socket : std::exchange(postponed_, {})) {
    try {
      admit(std::move(socket));
    } catch (...) {
      ucs::report_exception("refused a connection");  // The acceptor must still resume.
    }
  }
  if (postponed_.empty()) acceptor_.resume();
  if (!still_short_) short_since_.reset();
}

unsigned ShmTransport::progress() {
  if (lookout_.rings()) [[unlikely]]
    answer_doorbell();
  const unsigned events = lookout_.attend_from(lookout_.lanes.begin());
  polls_to_tick_ -= static_cast<long>(watched_ + 1) * (std::exchange(lookout_.glances, 0) + 1);
  if (polls_to_tick_ < 0) [[unlikely]]
    tick();
  return events;
}

[[gnu::noinline]] void ShmTransport::answer_doorbell() {
  doorbell_.get<Doorbell>()->answer([this](uint32_t bell) {
    for (size_t number = bell; number < lanes_.size(); number += Doorbell::kBells) {
      if (lanes_[number].lane != nullptr) heat(*lanes_[number].lane);
    }
  });
}

// A lane cools in two steps, a tick apart: first it asks for the bell, and only then is it left alone.
// That catches a record which was still in the sender's store buffer when the sender looked at the flag.
// No processor promises how soon a store lands, so the cold lanes are also looked at in turn.
[[gnu::noinline]] void ShmTransport::tick() {
  polls_to_tick_ = std::max(kPollsPerTick, 4 * static_cast<long>(watched_));
  const Entry& checked = lanes_[next_cold_check_++ % lanes_.size()];
  if (checked.lane != nullptr && checked.heat == Heat::kCold && checked.lane->has_work()) heat(*checked.lane);
  if (watched_ <= kAlwaysHot && free_numbers_.size() + watched_ == lanes_.size()) return;
  lookout_.lanes.remove_if([this](const Watched& watched) {
    Entry& entry = lanes_[static_cast<const ShmLane&>(watched).number()];
    if (!entry.lane->stayed_idle()) {
      entry.heat = Heat::kHot;
      return false;
    }
    entry.lane->ask_for_bell();
    ucs::full_fence();
    entry.heat = entry.heat == Heat::kHot || entry.lane->has_work() ? Heat::kCooling : Heat::kCold;
    if (entry.heat == Heat::kCold) --watched_;
    return entry.heat == Heat::kCold;
  });
}

bool ShmTransport::arm() {
  if (!active()) return true;
  for (Watched& lane : lookout_.lanes) shm_lane(lane).ask_for_bell();
  const bool quiet = doorbell_.get<Doorbell>()->fall_asleep();
  ucs::full_fence();
  return quiet && std::ranges::none_of(lookout_.lanes, &Watched::has_work);
}

}  // namespace uct::shm
