#include "uct/tcp/switchboard.h"

#include <algorithm>

#include "ucs/log/log.h"
#include "ucs/sys/host.h"
#include "ucs/util/error.h"

namespace uct::tcp {
namespace {

// Calls tend to come in crowds.
constexpr unsigned kPollsAfterNews = 64;

ucs::Descriptor listen_on_port(uint16_t port) {
  try {
    return ucs::listen_at({ucs::IpAddress{}, port});
  } catch (const ucs::Error& error) {
    if (error.status() != UCS_ERR_UNSUPPORTED) throw;
    const sockaddr_in any{AF_INET, htons(port), {INADDR_ANY}, {}};
    return ucs::listen_at({reinterpret_cast<const sockaddr*>(&any), sizeof any});
  }
}

// Workers that start together begin their searches at different ports.
ucs::Descriptor listen_within(ucs::PortRange range, uint64_t seed) {
  const uint64_t count = range.high - range.low + 1;
  for (uint64_t tried = 0; tried < count; ++tried) {
    try {
      return listen_on_port(range.low + (seed % count + tried) % count);
    } catch (const ucs::Error& error) {
      if (error.status() != UCS_ERR_BUSY || range.high == 0) throw;
    }
  }
  throw ucs::Error(UCS_ERR_BUSY,
                   "every port from {} to {} is taken; each worker needs one, so widen UCX_TCP_PORT_RANGE", range.low,
                   range.high);
}

}  // namespace

Switchboard::Switchboard(Host& host, const Paths& paths, Handler handler)
    : service_(host.service()),
      reactor_(host.reactor()),
      paths_(paths),
      id_(host.id()),
      timeout_(host.settings().peer_timeout),
      handler_(std::move(handler)),
      timer_(poller(), [this] { ring_alarms(); }),
      news_watch_(reactor_.poller(), news_.fd(), EPOLLIN,
                  [this] {
                    while (hand_over_one()) reactor_.keep_polling(kPollsAfterNews);
                  }),
      lobby_(poller(), timeout_),
      acceptor_(poller(), listen_within(host.settings().tcp_port_range, id_.uid),
                [this](ucs::Descriptor socket) { challenge(std::move(socket)); }),
      port_(ucs::SocketAddress::local_of(acceptor_.fd()).port()) {}

void Switchboard::challenge(ucs::Descriptor socket) {
  const Challenge challenge{.callee = id_.uid, .nonce = ucs::random_word()};
  if (!ucs::send_whole(socket.get(), ucs::bytes_of(challenge))) return;
  lobby_.admit(std::move(socket), [this, challenge, reader = ucs::MessageReader()](ucs::Descriptor& guest) mutable {
    using State = ucs::MessageReader::State;
    const State state = reader.read(guest.get(), sizeof(Greeting));
    if (state == State::kWhole) answer(guest, challenge, ucs::load<Greeting>(reader.bytes().data()));
    return state != State::kPartial;
  });
}

void Switchboard::answer(ucs::Descriptor& socket, const Challenge& challenge, const Greeting& greeting) {
  if (greeting.protocol != kProtocol || greeting.proof != prove(id_.secret, challenge, greeting, Verdict::kNone)) {
    return ucs::log::diag("dropped a connection from {}, which does not hold this worker's address",
                          ucs::SocketAddress::peer_of(socket.get()).text());
  }
  const LaneKey key{greeting.caller, greeting.pair};
  const auto found = calls_.find(key);
  Call* call = found != calls_.end() && key.peer != id_.uid ? found->second : nullptr;
  const Verdict verdict = call != nullptr && call->awaits_answer() ? Verdict::kCrossed : Verdict::kAccepted;
  const Answer answer{verdict, prove(id_.secret, challenge, greeting, verdict)};
  if (!ucs::send_whole(socket.get(), ucs::bytes_of(answer)) || verdict == Verdict::kCrossed) return;
  if (call != nullptr) return call->finish(std::move(socket));
  arrivals_.push_back({key, std::move(socket)});
  news_.raise();
}

bool Switchboard::enrol(LaneKey key, Call& call) {
  const auto arrival = std::ranges::find(arrivals_, key, &Arrival::key);
  if (arrival != arrivals_.end()) {
    call.finish(std::move(arrival->socket));
    arrivals_.erase(arrival);
    return false;
  }
  calls_[key] = &call;
  return true;
}

void Switchboard::strike_off(LaneKey key, const Call& call) {
  if (const auto found = calls_.find(key); found != calls_.end() && found->second == &call) calls_.erase(found);
}

void Switchboard::set_alarm(ucs::Clock::time_point when, Call& call) {
  alarms_.emplace(when, &call);
  if (when >= timer_due_) return;
  timer_due_ = when;
  timer_.start(when - ucs::Clock::now());
}

void Switchboard::ring_alarms() {
  const auto now = ucs::Clock::now();
  while (!alarms_.empty() && alarms_.begin()->first <= now) alarms_.extract(alarms_.begin()).value().second->on_alarm();
  timer_due_ = ucs::Clock::time_point::max();
  if (!alarms_.empty()) set_alarm(alarms_.begin()->first, *alarms_.begin()->second);
}

void Switchboard::announce(Call& ended) {
  ended_.push_back(ended);
  news_.raise();
}

// One at a time, since what is called may make or destroy any Call.
bool Switchboard::hand_over_one() {
  auto held = service_.lock();
  if (!ended_.empty()) {
    Call& call = ended_.front();
    ended_.pop_front();
    held.unlock();
    call.report();
  } else if (!arrivals_.empty()) {
    Arrival arrival = std::move(arrivals_.front());
    arrivals_.pop_front();
    held.unlock();
    handler_(arrival.key, std::move(arrival.socket));
  } else {
    news_.take();
    return false;
  }
  return true;
}

}  // namespace uct::tcp
