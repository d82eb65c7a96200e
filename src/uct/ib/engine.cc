// How an Engine takes completions and passes them on.
#include "uct/ib/engine.h"

#include "ucs/util/error.h"
#include "uct/ib/rc/lane.h"
#include "uct/ib/ud/lane.h"

namespace uct::ib {
namespace {

constexpr int kCompletionsAtOnce = 16;
// Bounds the time for which a flood can keep the lock.
constexpr int kBatchesAtOnce = 256;

// Each runs the protocol on a completion, and returns the lane that is to take `contents`, if any.
[[gnu::always_inline]] inline UdLane* recipient(Switchboard& switchboard, Rail& rail, DatagramQueue& queue,
                                                const ibv_wc& completion, ucs::Bytes& contents) {
  contents = queue.contents(completion);
  if (contents.size() <= sizeof(PacketHeader)) [[unlikely]]
    return nullptr;
  const auto& header = *reinterpret_cast<const PacketHeader*>(contents.data());
  contents = contents.subspan(sizeof header);
  if (header.type > PacketType::kAck) [[unlikely]] {
    switchboard.on_control(rail, header, contents);
    return nullptr;
  }
  auto* lane = static_cast<UdLane*>(switchboard.find_ud_lane(header.to));
  return lane != nullptr && lane->on_datagram(header, contents) ? lane : nullptr;
}

[[gnu::always_inline]] inline RcLane* recipient(Switchboard& /*switchboard*/, Rail& /*rail*/, ChannelGroup& group,
                                                const ibv_wc& completion, ucs::Bytes& contents) {
  RcLane* lane = group.on_completion(completion, contents);
  if (lane != nullptr) lane->on_receive();
  return contents.empty() ? nullptr : lane;
}

}  // namespace

// All are accounted for before the lock is released, or the service thread could overtake them with later ones.
template <bool kDelivers, typename Queue, size_t kCount>
[[gnu::noinline]] void Engine::take(Rail& rail, Queue& queue, std::span<const ibv_wc, kCount> completions) {
  struct Arrival {
    typename Queue::Recipient* lane;
    const std::byte* data;
    size_t size;
    const ibv_wc* completion;
  };
  std::array<Arrival, std::min<size_t>(kCount, kCompletionsAtOnce)> arrivals;
  size_t count = 0;
  for (const ibv_wc& completion : completions) {
    ucs::Bytes contents;
    auto* lane = recipient(switchboard_, rail, queue, completion, contents);
    if (lane != nullptr && kDelivers && lane->takes_at_once()) [[likely]] {
      arrivals[count++] = {lane, contents.data(), contents.size(), &completion};
    } else {
      if (lane != nullptr) lane->keep(contents);
      queue.give_back(completion);
    }
  }
  if (count != 0) {
    is_delivering_ = true;
    {
      const ucs::BriefLock::Released released(lock_);
      for (size_t i = 0; i < count; ++i) arrivals[i].lane->deliver({arrivals[i].data, arrivals[i].size});
    }
    is_delivering_ = false;
    for (size_t i = 0; i < count; ++i) {
      arrivals[i].lane->on_consumed(1);
      queue.give_back(*arrivals[i].completion);
    }
  }
  queue.refill();
}

// A lone completion is the one that somebody is waiting for, so it gets code with no loops.
template <typename Queue>
[[gnu::always_inline]] inline void Engine::take_and_deliver(Rail& rail, Queue& queue, const ibv_wc* completions,
                                                            int count) {
  if (count == 1) return take<true>(rail, queue, std::span<const ibv_wc, 1>(completions, 1));
  take<true>(rail, queue, std::span(completions, count));
}

template <typename Queue>
unsigned Engine::take_and_keep(Rail& rail, Queue& queue) {
  std::array<ibv_wc, kCompletionsAtOnce> completions;
  const int count = std::max(ibv_poll_cq(queue.completions(), kCompletionsAtOnce, completions.data()), 0);
  take<false>(rail, queue, std::span<const ibv_wc>(completions.data(), count));
  return count;
}

// Leaves every completion queue empty, so that the next completion raises the event that it is armed for.
void Engine::take_all() {
  for (int batches = 0; batches < kBatchesAtOnce; ++batches) {
    unsigned taken = 0;
    for (const auto& rail : rails_) {
      taken += take_and_keep(*rail, rail->datagrams());
      if (const unsigned count = rail->channels() != nullptr ? take_and_keep(*rail, *rail->channels()) : 0;
          count != 0) {
        taken += count;
        tick_soon();  // More may follow, and would wake nobody.
      }
      if (rail->datagrams().is_broken() && rail->is_up()) tick_soon();
    }
    transmit_put_off();
    if (taken == 0) return;
  }
  tick_soon();
}

unsigned Engine::progress() {
  worker_seen_.store(true, std::memory_order_relaxed);
  const std::lock_guard held(lock_);
  in_progress_ = true;
  ++epoch_;
  unsigned events = 0;
  std::array<ibv_wc, kCompletionsAtOnce> completions;
  // It may change during a callback, but never moves.
  for (const Polled* polled = polled_.data(); polled < std::to_address(polled_.end()); ++polled) {
    const int count = ibv_poll_cq(polled->queue, kCompletionsAtOnce, completions.data());
    if (count <= 0) continue;
    Rail& rail = *polled->rail;
    polled->has_datagrams ? take_and_deliver(rail, rail.datagrams(), completions.data(), count)
                          : take_and_deliver(rail, *rail.channels(), completions.data(), count);
    events += count;
    // The worker now wakes whoever sleeps, who will arm again.
    has_sleeper_ = false;
  }
  if (has_chores_.load(std::memory_order_relaxed)) [[unlikely]]
    events += do_chores();
  in_progress_ = false;
  return events;
}

[[gnu::noinline]] unsigned Engine::do_chores() {
  has_chores_ = false;
  transmit_put_off();
  if (tick_is_due_) {
    tick();
    const ucs::BriefLock::Released released(lock_);
    registrations_.sweep();
  }
  const unsigned events = attend();
  transmit_put_off();
  if (!attention_.empty()) signal();
  if (events != 0) has_sleeper_ = false;
  return events;
}

unsigned Engine::attend() {
  decltype(attention_) lanes;
  lanes.swap(attention_);
  unsigned events = 0;
  ucs::drain(lanes, [&](BasicLane& lane) {
    try {
      events += lane.attend();
    } catch (...) {
      ucs::report_exception("RDMA progress");
    }
  });
  return events;
}

bool Engine::arm() {
  const std::lock_guard held(lock_);
  has_sleeper_ = true;
  for (const auto& rail : rails_) rail->arm(/*for_all=*/true);
  take_all();
  return attention_.empty();
}

void Engine::take_events(Rail& rail) {
  rail.take_events();
  rail.arm(has_sleeper_);
}

void Engine::update_polling() {
  polled_.clear();
  for (const auto& rail : rails_) {
    if (rail->ud_lanes != 0) polled_.push_back({rail->datagrams().completions(), rail.get(), true});
    if (ChannelGroup* channels = rail->channels()) polled_.push_back({channels->completions(), rail.get(), false});
    rail->arm(has_sleeper_);
  }
  tick_soon();
}

void Engine::transmit_put_off() {
  ucs::drain(put_off_, [](BasicLane& lane) { lane.transmit(); });
}

void Engine::notify(BasicLane& lane) {
  if (!lane.ucs::Link<Attention>::is_linked()) attention_.push_back(lane);
  has_chores_.store(true, std::memory_order_relaxed);
  if (!in_progress_) signal();
}

void Engine::signal() {
  if (!std::exchange(signalled_, true)) work_for_worker_.raise();
}

}  // namespace uct::ib
