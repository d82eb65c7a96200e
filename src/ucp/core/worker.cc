#include "ucp/core/worker.h"

#include <unistd.h>

#include <array>
#include <thread>

#include "ucp/cm/desk.h"
#include "ucp/core/params.h"
#include "ucp/failover/failover.h"
#include "ucs/async/timer.h"
#include "ucs/log/log.h"
#include "ucs/sys/host.h"
#include "uct/self/self.h"

namespace ucp {
namespace {

using Params = ucp_worker_params_t;

// After a sleep the reactor has something for certain, and a busy sleeper will be back before long.
constexpr unsigned kPollsAfterArming = 16;
constexpr unsigned kLooksPerSystemCall = 256;

ucs_thread_mode_t thread_mode_of(const Params& params) {
  const auto mode = field_or(params, UCP_WORKER_PARAM_FIELD_THREAD_MODE, &Params::thread_mode, UCS_THREAD_MODE_SINGLE);
  if (static_cast<unsigned>(mode) >= UCS_THREAD_MODE_LAST) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "thread mode {} does not exist", static_cast<int>(mode));
  }
  return mode;
}

std::string name_of(const Params& params) {
  if (const char* name = field_or(params, UCP_WORKER_PARAM_FIELD_NAME, &Params::name)) return name;
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("{:.20}:{}", host.data(), getpid());
}

// Raises a flag for as long as it lives.
class Raised : ucs::Pinned {
 public:
  explicit Raised(bool& flag) : flag_(flag) { flag_ = true; }
  ~Raised() { flag_ = false; }

 private:
  bool& flag_;
};

}  // namespace

Worker::Worker(Context& context, const Params& params)
    : features_(context.features()),
      leaks_are_fine_(
          (field_or(params, UCP_WORKER_PARAM_FIELD_FLAGS, &Params::flags) & UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK) != 0),
      thread_mode_(thread_mode_of(params)),
      context_(context.shared_from_this()),
      id_{ucs::random_word(), ucs::random_word()},
      client_id_(field_or(params, UCP_WORKER_PARAM_FIELD_CLIENT_ID, &Params::client_id)),
      name_(name_of(params)),
      reactor_(context.service()),
      requests_(*this, thread_mode_ == UCS_THREAD_MODE_MULTI, context.request_area()),
      messages_(*this, settings().max_unexpected,
                field_or(params, UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, &Params::am_alignment, 1)),
      tags_(messages_),
      active_messages_(messages_),
      regions_(context.regions()),
      desk_(std::make_unique<cm::Desk>()),
      failovers_(std::make_unique<Failovers>(*this)),
      endpoints_(*this),
      discards_(*this) {
  if (thread_mode_ == UCS_THREAD_MODE_MULTI) {
    lock_ = std::make_unique<ucs::BiasedLock>();
    features_without_lock_ = 0;
  }
  if (may_sleep()) wakeup_ = std::make_unique<Wakeup>(reactor_, params);
  open_transports();
}

void Worker::add_transport(std::unique_ptr<uct::Transport> transport) {
  const uint32_t duty = 1U << transports_.size();
  if (duty == kCallbacksDue) throw ucs::Error(UCS_ERR_EXCEEDS_LIMIT, "a worker can have at most 31 transports");
  uct::Transport& added = *transports_.emplace_back(std::move(transport));
  added.show_activity_in(duties_, duty);
  if (lock_ || added.lookout() == nullptr) return;
  lookout_ = added.lookout();
  watched_duty_ = duty;
}

void Worker::open_transports() {
  // Whatever the settings say, a worker can reach itself.
  const uct::Component& self = uct::self::component();
  add_transport(self.open(*this, {}));
  std::string refusals;
  for (const auto& [component, devices] : context_->components()) {
    if (component == &self) continue;
    try {
      add_transport(component->open(*this, devices));
    } catch (const ucs::Error& error) {
      if (error.status() != UCS_ERR_NO_DEVICE) throw;
      refusals += fmt::format("{}{}: {}", refusals.empty() ? "" : "; ", component->name, error.what());
    }
  }
  if (refusals.empty()) return;
  const auto leaves_the_host = [](const auto& transport) { return !transport->traits().same_host; };
  if (std::ranges::none_of(transports_, leaves_the_host) && !settings().transports.is_all()) {
    throw ucs::Error(UCS_ERR_NO_DEVICE, "{}", refusals);
  }
  ucs::log::warn("going on without {}", refusals);
}

Worker::~Worker() {
  const Guard guard(*this);
  const Raised busy(in_callback_);
  dying_ = true;
  desk_->close_listeners();
  failovers_->drop_unnamed();
  while (endpoints_.size() != 0 || !deferred_.empty() || !cleanup_.empty() || discards_.count() != 0) {
    endpoints_.for_each([](Endpoint& endpoint) { endpoint.shut_down(); });
    finish_discards();
  }
  tags_.drop_receives();
  if (requests_.in_use() != 0 && !leaks_are_fine_) {
    ucs::log::warn("worker {} is destroyed with {} requests not yet freed", name_, requests_.in_use());
  }
}

// Completed sends get as long to leave as a silent peer gets to speak, and cancelling gets a second more.
void Worker::finish_discards() {
  const auto cancel_at = ucs::Clock::now() + settings().peer_timeout;
  do {
    reactor_.keep_polling(0);
    unsigned events = 0;
    try {
      events = poll();
    } catch (...) {
      ucs::report_exception("ucp_worker_destroy");
    }
    discards_.leave_lingering();
    if (events == 0 && discards_.count() != 0) std::this_thread::sleep_for(std::chrono::microseconds(50));
    const auto now = ucs::Clock::now();
    if (now > cancel_at) discards_.cancel_all();
    if (now > cancel_at + std::chrono::seconds(1)) discards_.abandon_all();
  } while (discards_.count() != 0);
}

void Worker::adopt(std::unique_ptr<uct::Lane> lane, uct::LaneKey key) {
  if (dying_) return discards_.refuse(std::move(lane));
  try {
    if (cm::is_ticket(key.pair)) return cm::deliver_to_client(*this, std::move(lane), key);
    if (Failovers::is_attempt(key.pair)) return failovers_->adopt(std::move(lane), key.peer);
    endpoints_.adopt(std::move(lane), key);
  } catch (...) {
    ucs::report_exception("accepting a connection");
  }
}

template <typename Work>
[[gnu::always_inline]] inline unsigned Worker::calling_back(Work work) noexcept {
  if (in_callback_) [[unlikely]]
    return 0;
  const Raised busy(in_callback_);
  try {
    return work();
  } catch (...) {
    ucs::report_exception("ucp_worker_progress");
    return 0;
  }
}

[[gnu::noinline]] unsigned Worker::attend(uct::Watched& first) noexcept {
  return calling_back([&]() __attribute__((always_inline)) {
    unsigned events = first.attend();
    events += lookout_->attend_from(std::next(lookout_->lanes.iterator_to(first)));
    if ((duties_ & kCallbacksDue) != 0) [[unlikely]]
      events = run_callbacks(events);
    if (events != 0) ucs::IdlePolicy::should_yield(true);
    return events;
  });
}

[[gnu::noinline]] unsigned Worker::take_turn() noexcept {
  bool yield = false;
  unsigned events = 0;
  {
    const Guard guard(*this);
    events = calling_back([&]() __attribute__((always_inline)) {
      const unsigned glances = lookout_ != nullptr ? count_glances() : 0;
      const unsigned found = poll();
      yield = ucs::IdlePolicy::should_yield(found != 0, 1 + glances / 2);  // A glance is brief.
      return yield && endpoints_.any_asking() ? endpoints_.finish_unaided(true) : found;
    });
  }
  if (yield) [[unlikely]]
    ucs::IdlePolicy::yield();
  return events;
}

// Returns how many there were since the last turn, and grants more.
[[gnu::always_inline]] inline unsigned Worker::count_glances() {
  const int made = glances_granted_ - glances_left_;
  lookout_->glances = made;
  glances_granted_ = std::min(static_cast<int>(ucs::IdlePolicy::patience() / 2), uct::Lookout::kMostGlances);
  progress_calls_ += glances_granted_ - std::exchange(glances_left_, glances_granted_);
  return made;
}

[[gnu::always_inline]] inline unsigned Worker::poll() {
  ++progress_calls_;
  unsigned events = 0;
  if (reactor_.due()) [[unlikely]]
    events = poll_reactor();
  // By number, since a callback may start or stop any of them.
  for (uint32_t active = duties_ & ~kCallbacksDue; active != 0; active &= active - 1) {
    events += transports_[std::countr_zero(active)]->progress();
  }
  if ((duties_ & kCallbacksDue) != 0) [[unlikely]]
    events = run_callbacks(events);
  return events;
}

[[gnu::noinline]] unsigned Worker::poll_reactor() {
  if (thread_mode_ == UCS_THREAD_MODE_SINGLE) armed_ = false;  // Its one thread is evidently awake.
  return reactor_.dispatch();
}

[[gnu::noinline]] unsigned Worker::run_callbacks(unsigned events) {
  events += deferred_.run();
  events += cleanup_.run();
  if (!armed_ && deferred_.empty() && cleanup_.empty()) duties_ &= ~kCallbacksDue;
  // Another thread may be asleep, and this one has just taken the event that was to wake it.
  if (events != 0) rouse();
  return events;
}

void Worker::clean_up() {
  if (in_callback_) return;
  const Raised busy(in_callback_);
  cleanup_.run();
}

bool Worker::arm_transports(bool watched) {
  return std::ranges::all_of(transports_, [watched](const auto& transport) {
    return (transport->lookout() != nullptr) != watched || transport->arm();
  });
}

// Lanes in shared memory are not armed yet, which spares their peers a system call.
bool Worker::work_comes_soon() {
  if (lock_) return false;  // Other threads would have to wait too.
  return linger_.until([this] {
    for (unsigned looks = 0; lookout_ != nullptr && !lookout_->lanes.empty() && looks < kLooksPerSystemCall;) {
      for (uct::Watched& lane : lookout_->lanes) {
        if (lane.has_work()) return true;
        ++looks;
      }
    }
    if ((duties_ & watched_duty_) != 0 && lookout_->rings()) return true;  // Without lanes, nobody answers it.
    if (!reactor_.ready()) return false;
    reactor_.keep_polling(0);
    return true;
  });
}

bool Worker::arm() {
  // A target that is not making progress would never wake this worker.
  if (endpoints_.any_asking()) defer(reads_before_sleep_);
  if (wakeup_->take_signal() || !deferred_.empty() || !cleanup_.empty()) return false;
  if (!arm_transports(false) || work_comes_soon()) return false;
  reactor_.keep_polling(kPollsAfterArming);
  if (!arm_transports(true) || reactor_.ready()) return false;
  armed_ = true;
  duties_ |= kCallbacksDue;
  return true;
}

[[gnu::noinline]] void Worker::disarm() {
  armed_ = false;
  wakeup_->signal();
}

}  // namespace ucp
