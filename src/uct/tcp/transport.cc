#include "uct/tcp/transport.h"

#include <algorithm>

#include "ucs/util/error.h"

namespace uct::tcp {
namespace {

// A millisecond or two, after which the service thread's delay in reporting input no longer stands out.
constexpr unsigned kIdlePolls = 4096;

}  // namespace

const Component& component() {
  static const Component instance{
      .name = kTraits.transport,
      .aliases = {},
      .parts = {},
      .devices = [](const ucs::Settings& settings) { return Paths(settings.net_devices).devices(); },
      .open = [](Host& host, const std::vector<std::string>& /*devices*/) -> std::unique_ptr<Transport> {
        return std::make_unique<TcpTransport>(host);
      }};
  return instance;
}

TcpTransport::TcpTransport(Host& host)
    : host_(host), paths_(host.settings().net_devices), courier_(host.service(), host.settings().peer_timeout) {
  const auto held = host_.service().lock();
  switchboard_.emplace(host_, paths_,
                       [this](LaneKey key, ucs::Descriptor socket) { host_.adopt(take_over(std::move(socket)), key); });
}

TcpTransport::~TcpTransport() {
  const auto held = host_.service().lock();
  switchboard_.reset();
}

std::vector<std::byte> TcpTransport::address() const { return paths_.describe(switchboard_->port()); }

std::string TcpTransport::obstacle(uint64_t peer, ucs::Bytes address) const {
  if (peer == host_.id().uid) return "the peer is this worker";
  Candidates candidates = paths_.candidates(address);
  return candidates.addresses.empty() ? std::move(candidates.rejections) : std::string();
}

std::unique_ptr<Lane> TcpTransport::connect(WorkerId peer, uint64_t pair, ucs::Bytes address) {
  prepare_for_lane();
  return std::make_unique<TcpLane>(*this, peer, pair, paths_.candidates(address));
}

std::unique_ptr<Lane> TcpTransport::take_over(ucs::Descriptor socket) {
  prepare_for_lane();
  return std::make_unique<TcpLane>(*this, std::move(socket));
}

void TcpTransport::prepare_for_lane() {
  if (!buffers_) buffers_.reset(new Buffers);  // Not zeroed, so that only the pages in use take memory.
}

unsigned TcpTransport::progress() {
  end_bursts();
  unsigned events = 0;
  for (Polled& polled : polled_) {
    if (polled.lane == nullptr) continue;
    if (polled.lane->receive()) {
      polled.idle_polls = 0;
      ++events;
    } else if (++polled.idle_polls == kIdlePolls) {
      std::exchange(polled.lane, nullptr)->set_polled(false);
    }
  }
  if (!deferred_.empty()) [[unlikely]]
    events += deferred_.run();
  end_bursts();
  update_active();
  return events;
}

bool TcpTransport::arm() {
  end_bursts();
  return deferred_.empty();
}

void TcpTransport::end_bursts() {
  ucs::drain(gathering_, [](TcpLane& lane) { lane.end_burst(); });
}

void TcpTransport::heat(TcpLane& lane) {
  auto place = std::ranges::find(polled_, &lane, &Polled::lane);
  if (place == polled_.end()) {
    place = std::ranges::find(polled_, nullptr, &Polled::lane);
    // Another thread may be asleep on the Reactor at any time, so it must go on hearing of all input.
    if (place == polled_.end() || host_.may_sleep()) return host_.reactor().keep_polling(kIdlePolls);
    lane.set_polled(true);
    set_active(true);
  }
  *place = {&lane, 0};
}

void TcpTransport::defer(ucs::Callback& callback) {
  deferred_.schedule(callback);
  set_active(true);
  host_.rouse();
}

void TcpTransport::forget(TcpLane& lane) {
  lane.ucs::Link<Gathering>::unlink();
  for (Polled& polled : polled_) {
    if (polled.lane == &lane) polled.lane = nullptr;
  }
  update_active();
}

void TcpTransport::update_active() {
  set_active(!gathering_.empty() || !deferred_.empty() ||
             std::ranges::any_of(polled_, [](const Polled& polled) { return polled.lane != nullptr; }));
}

}  // namespace uct::tcp
