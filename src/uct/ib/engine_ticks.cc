// What an Engine does by the clock.
#include "ucs/log/log.h"
#include "ucs/util/error.h"
#include "uct/ib/lane.h"
#include "uct/ib/watches.h"

namespace uct::ib {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 1ms;
// Senders can fill the receive queue of a worker that is away, and then nothing gets through to wake it.
constexpr auto kLookAtQueues = 50ms;
constexpr auto kRestartPause = 50ms;

}  // namespace

void Engine::start_ticking() {
  tick_is_soon_ = true;
  now_ = ucs::Clock::now();
  watches_->timer.start(kTick);
}

// If the worker has just left, the next firing finds that it has not been seen.
void Engine::on_timer() {
  if (worker_seen_.exchange(false, std::memory_order_relaxed)) {
    tick_is_due_ = true;
    has_chores_ = true;
    return watches_->timer.start(kTick);
  }
  const std::lock_guard held(lock_);
  tick();
}

[[gnu::noinline]] void Engine::tick() {
  tick_is_due_.store(false, std::memory_order_relaxed);
  tick_is_soon_ = false;
  now_ = ucs::Clock::now();
  for (const auto& rail : rails_) {
    if (ChannelGroup* channels = rail->channels()) channels->note_quiet_channels(now_);
  }
  for (BasicLane& lane : put_off_) lane.note_stall(now_);
  take_all();
  transmit_put_off();
  ud::Time next = switchboard_.on_tick(now_);
  for (const auto& rail : rails_) {
    if (look_after(*rail)) next = now_;
  }
  if (now_ >= patrol_at_) {
    patrol_at_ = now_ + patrol_period_;
    switchboard_.patrol();
    for (const auto& rail : rails_) rail->chunks().allow_growth();
  }
  if (switchboard_.has_connections()) next = std::min({next, patrol_at_, now_ + kLookAtQueues});
  decltype(timed_) timed;
  timed.swap(timed_);
  ucs::drain(timed, [&](Connection& connection) {
    const ud::Time due = connection.on_tick(now_);
    if (due != kNever && !connection.is_linked()) timed_.push_back(connection);
    next = std::min(next, due);
  });
  if (tick_is_soon_ || next == kNever) return;
  tick_is_soon_ = next - now_ <= kTick;
  watches_->timer.start(std::max<ud::Duration>(next - now_, kTick));
}

// Tells whether it needs another tick soon.
bool Engine::look_after(Rail& rail) {
  ChannelGroup* channels = rail.channels();
  if (rail.check_device()) {
    if (rail.device()->is_dead()) switchboard_.close_all_on(rail);
    if (channels != nullptr) channels->report_broken_channels();
  }
  DatagramQueue& datagrams = rail.datagrams();
  datagrams.reclaim();
  datagrams.renew_probe_turns();
  const bool is_restartable = datagrams.is_broken() && rail.is_up();
  // Progress may be delivering from its buffers.
  if (is_restartable && now_ >= restart_at_ && !is_delivering_) {
    restart_at_ = now_ + kRestartPause;
    try {
      datagrams.restart();
    } catch (const ucs::Error& error) {
      ucs::log::diag("{}: {}", rail.name(), error.what());
    }
  }
  return (channels != nullptr && channels->finish_quiet_channels()) || is_restartable;
}

}  // namespace uct::ib
