#include "uct/ib/engine.h"

#include "ucs/log/log.h"
#include "ucs/util/error.h"
#include "uct/ib/lane.h"
#include "uct/ib/watches.h"

namespace uct::ib {
namespace {

using namespace std::chrono_literals;

constexpr auto kTick = 1ms;
// Senders can fill the receive queue of a worker that is away, and then nothing gets through to wake it.
constexpr auto kLookAtDatagrams = 50ms;
constexpr auto kRestartPause = 50ms;
constexpr int kCompletionsAtOnce = 16;
// Bounds the time for which a flood can keep the lock.
constexpr int kBatchesAtOnce = 256;

}  // namespace

// Takes one batch. Returns how many completions there were.
template <bool kDelivers, typename Queue>
[[gnu::always_inline]] inline unsigned Engine::take_from(Queue& queue, size_t rail, Held& held) {
  struct Arrival {
    BasicLane* lane;
    const std::byte* data;
    size_t size;
    const ibv_wc* completion;
  };
  std::array<ibv_wc, kCompletionsAtOnce> completions;
  const int count = ibv_poll_cq(queue.completions(), kCompletionsAtOnce, completions.data());
  if (count <= 0) [[likely]]
    return 0;
  std::array<Arrival, kCompletionsAtOnce> room;
  Arrival* end = room.data();
  for (const ibv_wc& completion : std::span(completions.data(), count)) {
    ucs::Bytes contents;
    BasicLane* lane = nullptr;
    if constexpr (std::is_same_v<Queue, DatagramQueue>) {
      contents = queue.contents(completion);
      lane = switchboard_.on_datagram(rail, contents);
    } else {
      lane = queue.on_completion(completion, contents);
    }
    if (lane != nullptr && kDelivers && lane->takes_at_once()) {
      *end++ = {lane, contents.data(), contents.size(), &completion};
      continue;
    }
    if (lane != nullptr) lane->keep(contents);
    queue.give_back(completion);
  }
  if (const std::span arrivals(room.data(), end); !arrivals.empty()) {
    is_delivering_ = true;
    held.unlock();
    for (const Arrival& arrival : arrivals) arrival.lane->deliver({arrival.data, arrival.size});
    held.lock();
    is_delivering_ = false;
    for (const Arrival& arrival : arrivals) {
      arrival.lane->on_consumed(1);
      queue.give_back(*arrival.completion);
    }
  }
  queue.refill();
  return count;
}

// Leaves every completion queue empty, so that the next completion raises the event that it is armed for.
void Engine::take_all(Held& held) {
  for (int batches = 0; batches < kBatchesAtOnce; ++batches) {
    unsigned taken = 0;
    for (size_t index = 0; index < rails_.size(); ++index) {
      Rail& rail = *rails_[index];
      taken += take_from<false>(rail.datagrams(), index, held);
      if (ChannelGroup* channels = rail.channels()) taken += take_from<false>(*channels, index, held);
      if (rail.datagrams().is_broken()) tick_soon();
    }
    if (taken == 0) return;
    transmit_put_off();
  }
  tick_soon();
}

unsigned Engine::progress(bool every_queue) {
  worker_seen_.store(true, std::memory_order_relaxed);
  Held held(lock_);
  in_progress_ = true;
  ++epoch_;
  if (!put_off_.empty()) transmit_put_off();
  unsigned events = 0;
  for (size_t index = 0; const auto& rail : rails_) {
    if (rail->ud_lanes != 0) events += take_from<true>(rail->datagrams(), index, held);
    if (ChannelGroup* channels = rail->channels()) events += take_from<true>(*channels, index, held);
    ++index;
  }
  if (every_queue) [[unlikely]]
    take_all(held);
  if (tick_is_due_.load(std::memory_order_relaxed)) [[unlikely]] {
    tick(held);
    held.unlock();
    registrations_.sweep();
    held.lock();
  }
  if (!attention_.empty()) [[unlikely]]
    events += attend(held);
  if (!put_off_.empty()) transmit_put_off();
  in_progress_ = false;
  // The worker now wakes whoever sleeps, who will arm again.
  if (events != 0) has_sleeper_ = false;
  return events;
}

[[gnu::noinline]] unsigned Engine::attend(Held& held) {
  decltype(attention_) lanes;
  lanes.swap(attention_);
  unsigned events = 0;
  ucs::drain(lanes, [&](BasicLane& lane) {
    try {
      events += lane.attend(held);
    } catch (...) {
      ucs::report_exception("RDMA progress");
      if (!held) held.lock();
    }
  });
  if (!attention_.empty()) signal();
  return events;
}

bool Engine::arm() {
  Held held(lock_);
  has_sleeper_ = true;
  for (const auto& rail : rails_) rail->arm(/*for_all=*/true);
  take_all(held);
  transmit_put_off();
  return attention_.empty();
}

void Engine::take_events(Rail& rail) {
  rail.take_events();
  rail.arm(has_sleeper_);
}

void Engine::put_off(BasicLane& lane) {
  if (!lane.ucs::Link<PutOff>::is_linked()) put_off_.push_back(lane);
}

[[gnu::noinline]] void Engine::transmit_put_off() {
  ucs::drain(put_off_, [](BasicLane& lane) { lane.transmit(); });
}

void Engine::notify(BasicLane& lane) {
  if (!lane.ucs::Link<Attention>::is_linked()) attention_.push_back(lane);
  if (!in_progress_) signal();
}

void Engine::signal() {
  if (!std::exchange(signalled_, true)) work_for_worker_.raise();
}

void Engine::start_ticking() {
  tick_is_soon_ = true;
  now_ = ucs::Clock::now();
  watches_->timer.start(kTick);
}

// If the worker has just left, the next firing finds that it has not been seen.
void Engine::on_timer() {
  if (worker_seen_.exchange(false, std::memory_order_relaxed)) {
    tick_is_due_.store(true, std::memory_order_relaxed);
    return watches_->timer.start(kTick);
  }
  Held held(lock_);
  tick(held);
}

[[gnu::noinline]] void Engine::tick(Held& held) {
  tick_is_due_.store(false, std::memory_order_relaxed);
  tick_is_soon_ = false;
  now_ = ucs::Clock::now();
  for (const auto& rail : rails_) {
    if (ChannelGroup* channels = rail->channels()) channels->note_quiet_channels(now_);
  }
  for (BasicLane& lane : put_off_) lane.note_stall(now_);
  take_all(held);
  transmit_put_off();
  ud::Time next = switchboard_.on_tick(now_);
  for (const auto& rail : rails_) {
    if (look_after(*rail)) next = now_;
    if (rail->ud_lanes != 0) next = std::min(next, now_ + kLookAtDatagrams);
  }
  if (now_ >= patrol_at_) {
    patrol_at_ = now_ + patrol_period_;
    switchboard_.patrol();
    for (const auto& rail : rails_) rail->chunks().allow_growth();
  }
  if (switchboard_.has_connections()) next = std::min(next, patrol_at_);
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
  if (rail.check_device() && channels != nullptr) channels->report_broken_channels();
  DatagramQueue& datagrams = rail.datagrams();
  datagrams.reclaim();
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
