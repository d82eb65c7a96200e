#include "uct/tcp/courier.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>

#include <cerrno>

#include "ucs/config/settings.h"
#include "ucs/net/socket.h"
#include "ucs/util/error.h"
#include "uct/silence.h"

namespace uct::tcp {
namespace {

using namespace std::chrono_literals;

constexpr size_t kSpareBuffers = 4;
constexpr unsigned kSuspicions = 3;

// The end of a worker or process waits for its last bytes only while they keep moving. This allows for a
// retransmission or two.
constexpr auto kLastWait = 1s;

// False once the peer has closed its end too, and so wants nothing more.
bool discard_input(int socket) {
  std::array<std::byte, 16384> ignored;
  const ssize_t size = recv(socket, ignored.data(), ignored.size(), 0);
  return size > 0 || (size < 0 && errno == EAGAIN);
}

bool is_reset(int socket) {
  pollfd state{socket, 0, 0};
  return poll(&state, 1, 0) > 0;
}

}  // namespace

Courier::Courier(ucs::ServiceThread& service, std::chrono::nanoseconds timeout, bool is_heir)
    : service_(service), is_heir_(is_heir), timeout_(timeout), patrol_period_(patrol_period(timeout)) {
  spares_.reserve(kSpareBuffers);
  exit_duty_.emplace([this] { finish_deliveries(is_heir_ ? patience_after_destroy() : kLastWait); });
}

Courier::~Courier() {
  exit_duty_.reset();
  finish_deliveries(patience_after_destroy());
  {
    const auto held = service_.lock();
    for (Outlet& orphan : orphans_) orphan.watch_.reset();
    round_timer_.reset();
    patrol_timer_.reset();
  }
  std::erase_if(orphans_, [](const Outlet& orphan) { return orphan.at_risk() == 0 || is_reset(orphan.fd()); });
  try {
    if (!orphans_.empty() && !is_heir_) bequeath();
  } catch (...) {
    ucs::report_exception("completed sends over TCP may be lost");
  }
}

struct Courier::Heir {
  explicit Heir(std::chrono::nanoseconds timeout) : courier(service, timeout, /*is_heir=*/true) {}

  static void* retire_when_done(void* self) {
    const std::unique_ptr<Heir> heir(static_cast<Heir*>(self));
    std::unique_lock held = heir->courier.lock();
    heir->courier.orphan_gone_.wait(held, [&] { return heir->courier.orphans_.empty(); });
    return nullptr;
  }

  ucs::ServiceThread service;
  Courier courier;
};

void Courier::bequeath() {
  auto heir = std::make_unique<Heir>(timeout_);
  for (Outlet& orphan : orphans_) {
    const auto outlet = heir->courier.open(std::move(orphan.socket_), orphan.same_host_);
    {
      const auto held = heir->courier.lock();
      outlet->append(ucs::Bytes(orphan.bytes_).subspan(orphan.taken_));
    }
    heir->courier.close(outlet, true);
  }
  pthread_detach(ucs::start_quiet_thread(Heir::retire_when_done, heir.get()));
  std::ignore = heir.release();
}

// An heir does not outlive the process, so those whose workers ended in good order share one timeout at exit.
// Even a user who never gives up on a peer expects the process to end.
std::chrono::nanoseconds Courier::patience_after_destroy() const {
  const std::chrono::nanoseconds most = timeout_ < ucs::kTimeInf ? timeout_ : ucs::Settings{}.peer_timeout;
  return std::max<std::chrono::nanoseconds>(kLastWait, most - ucs::ExitDuty::time_in_exit().value_or(most));
}

void Courier::finish_deliveries(std::chrono::nanoseconds patience) {
  ucs::push_while_it_moves(mutex_, patience, [this] {
    size_t at_risk = 0;
    for (std::list<Outlet>* list : {&outlets_, &orphans_}) {
      for (Outlet& outlet : *list) {
        outlet.drain();
        if (const size_t bytes = outlet.at_risk(); bytes != 0 && !is_reset(outlet.fd())) at_risk += bytes;
      }
    }
    return at_risk;
  });
}

Courier::Handle Courier::open(ucs::Descriptor socket, bool same_host) {
  ucs::probe_only(socket.get(), timeout_);
  const auto service_held = service_.lock();
  const auto held = lock();
  if (!round_timer_) round_timer_.emplace(service_.poller(), [this] { make_round(); });
  if (!patrol_timer_) patrol_timer_.emplace(service_.poller(), [this] { patrol(); });
  if (!std::exchange(patrol_due_, true)) patrol_timer_->start(patrol_period_);
  return outlets_.emplace(outlets_.end(), std::move(socket), same_host, spares_);
}

void Courier::close(Handle outlet, bool deliver) {
  const auto service_held = service_.lock();
  const auto held = lock();
  outlet->drain();
  if (!deliver || outlet->at_risk() == 0) {
    outlets_.erase(outlet);
    return;
  }
  // The peer is to learn of the end at once, if it can. Its own close then tells that all has arrived.
  if (outlet->held() == 0) shutdown(outlet->fd(), SHUT_WR);
  outlet->orphaned_ = true;
  orphans_.splice(orphans_.end(), outlets_, outlet);
  guarantee(*outlet);
}

void Courier::make_round() {
  std::unique_lock held = lock();
  round_due_ = false;
  ucs::drain(holding_, [this](Outlet& outlet) { attend(outlet); });
}

void Courier::attend(Outlet& outlet) {
  const bool drained = outlet.drain();
  if (!outlet.orphaned_) return watch(outlet, drained ? 0U : uint32_t{EPOLLOUT});
  if (!discard_input(outlet.fd()) || outlet.at_risk() == 0) return drop(outlet);
  if (drained) shutdown(outlet.fd(), SHUT_WR);
  watch(outlet, drained ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

void Courier::watch(Outlet& outlet, uint32_t events) {
  if (events == 0) return outlet.watch_.reset();
  if (outlet.watch_) return outlet.watch_->modify(events);
  outlet.watch_.emplace(service_.poller(), outlet.fd(), events, [this, &outlet] {
    const auto held = lock();
    attend(outlet);
  });
}

void Courier::drop(const Outlet& orphan) {
  std::erase_if(orphans_, [&](const Outlet& outlet) { return &outlet == &orphan; });
  orphan_gone_.notify_one();
}

// The peer's kernel answers data and probes whatever its process is doing, so only a dead host or a dead
// path is silent. Several patrols must agree, or what has only just left would count as unanswered.
void Courier::patrol() {
  for (std::list<Outlet>* list : {&outlets_, &orphans_}) {
    for (Outlet& outlet : *list) {
      const auto silence = ucs::unanswered_silence(outlet.fd());
      outlet.suspicions_ = silence >= patrol_period_ ? outlet.suspicions_ + 1 : 0;
      if (outlet.suspicions_ < kSuspicions || silence < timeout_ - patrol_period_) continue;
      outlet.timed_out_ = true;
      shutdown(outlet.fd(), SHUT_RDWR);  // Its lane reads what did arrive, and then the end.
    }
  }
  const auto held = lock();
  std::erase_if(orphans_, [](const Outlet& orphan) { return orphan.at_risk() == 0; });
  orphan_gone_.notify_one();
  patrol_due_ = !outlets_.empty() || !orphans_.empty();
  if (patrol_due_) patrol_timer_->start(patrol_period_);
}

}  // namespace uct::tcp
