#include "sluice/rpc/loop.h"

#include <pthread.h>

#include <sluice/rpc.hpp>

#include "sluice/core/failure.h"

namespace sluice::detail {
namespace {

using namespace std::chrono_literals;

constexpr Duration kNap = 1ms;
// About as long as a turn with traffic takes.
constexpr int kLockSpins = 128;

thread_local const Loop* this_threads_loop = nullptr;

void relax(int times) {
  for (int i = 0; i < times; ++i) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
}

class FunctionJob final : public Job {
 public:
  explicit FunctionJob(std::function<void()> function) : function_(std::move(function)) {}
  void run() noexcept override { shielded("a callback", std::exchange(function_, nullptr)); }
  void retire() override { delete this; }

 private:
  std::function<void()> function_;
};

}  // namespace

Context make_rpc_context(Settings settings) {
  settings.emplace_back("MAX_EAGER_AM", std::to_string(rpc::kMaxMessage));
  return Context::create({.settings = std::move(settings)}).value();
}

void check_pool(unsigned threads, Duration spin) {
  constexpr unsigned kMostThreads = 1024;
  if (threads == 0 || threads > kMostThreads) {
    fail(UCS_ERR_INVALID_PARAM, "the number of threads must be from 1 to {}, not {}", kMostThreads, threads);
  }
  if (spin < Duration::zero()) fail(UCS_ERR_INVALID_PARAM, "the time to spin is negative");
}

void Loop::start(const std::shared_ptr<Loop>& loop, const char* name) {
  const Guard guard(*loop);
  loop->thread_ = std::thread([loop] { loop->run(); });
  pthread_setname_np(loop->thread_.native_handle(), name);
}

void Loop::stop() {
  std::thread thread;
  {
    const Guard guard(*this);
    stopping_ = true;
    end_nap();
    thread = std::move(thread_);
  }
  if (thread.joinable()) this_threads_loop == this ? thread.detach() : thread.join();
}

void Loop::post(std::function<void()> function) { post(*new FunctionJob(std::move(function))); }

void Loop::publish(Completion& completion) {
  if (const auto coroutine = completion.publish()) post([coroutine] { coroutine.resume(); });
}

void Loop::contend() {
  ++contenders_;
  bool held = false;
  for (int spins = 0; spins < kLockSpins && !held; ++spins) held = (relax(1), mutex_.try_lock());
  if (!held) mutex_.lock();
  --contenders_;
}

// A mutex is not fair, so a thread that polls with it must stand back. It gives a burst of calls time to follow.
void Loop::let_others_in() {
  if (contenders_.load(std::memory_order_relaxed) == 0) return;
  mutex_.unlock();
  relax(32);
  for (int turns = 0; turns < kLockSpins && contenders_.load(std::memory_order_relaxed) != 0; ++turns) {
    std::this_thread::yield();
  }
  lock();
}

void Loop::run() {
  this_threads_loop = this;
  lock();
  for (Lull lull; !stopping_;) {
    const bool had_events = take_turn();
    const bool weary = is_time_to_sleep(lull, run_jobs() || had_events);
    if (stopping_ || !jobs_.empty()) continue;
    if (duties_ == 0 && helped_.load(std::memory_order_relaxed)) {
      nap();
      lull.stage = Lull::kResting;
    } else if (weary) {
      sleep(kNever);
    }
    let_others_in();
  }
  on_stop();
  while (run_jobs()) {
  }
  worker_.reset();
  while (run_jobs()) {
  }
  mutex_.unlock();
  on_exit();
}

bool Loop::is_time_to_sleep(Lull& lull, bool worked) {
  if (worked) {
    if (std::exchange(lull.stage, Lull::kNone) == Lull::kSpinning) own_spin_.caught(turn_time_ - lull.since);
    return false;
  }
  if (lull.stage == Lull::kNone) lull = {Lull::kSpinning, turn_time_};
  if (lull.stage == Lull::kSpinning && turn_time_ - lull.since >= own_spin_.limit()) {
    own_spin_.gave_up();
    lull.stage = Lull::kResting;
  }
  if (lull.stage == Lull::kResting) return true;
  if (SpinPolicy::should_yield(turn_time_ - lull.since)) {
    mutex_.unlock();
    std::this_thread::yield();
    lock();
  }
  return false;
}

bool Loop::take_turn() {
  if (!worker_) return false;
  turn_time_ = Clock::now();
  unsigned events = 0;
  shielded("RPC", [&] {
    events = worker_->progress();
    on_turn();
    if (turn_time_ >= alarm_) alarm_ = kNever, on_alarm();
  });
  return events != 0;
}

bool Loop::run_jobs() {
  if (jobs_.empty()) return false;
  running_.swap(jobs_);
  in_jobs_.store(true, std::memory_order_relaxed);
  mutex_.unlock();
  for (Job* job : running_) job->run();
  lock();
  in_jobs_.store(false, std::memory_order_relaxed);
  for (Job* job : running_) job->retire();
  running_.clear();
  return true;
}

// Unlike sleep(), this asks for no wake-up from peers, which would cost them a system call for each reply.
void Loop::nap() {
  Completion end;
  nap_ = &end;
  mutex_.unlock();
  while (helped_.exchange(false, std::memory_order_relaxed) && !end.sleep_until(Clock::now() + kNap)) {
  }
  lock();
  nap_ = nullptr;
}

void Loop::sleep(Deadline deadline) {
  WorkerCore& core = core_of(*worker_);
  if (!core.arm()) return;
  asleep_ = true;
  deadline = std::min(deadline, alarm_);
  mutex_.unlock();
  core.sleep(deadline);
  lock();
  asleep_ = false;
}

bool Loop::drive(Completion& completion, Deadline deadline) {
  if (this_threads_loop == this) return drive_own(completion, deadline);
  spin_for(completion, deadline);
  if (completion.ready() || Clock::now() >= deadline) return completion.ready();
  completion.hand_over();
  // The loop's thread may be held up in the user's code, even by this very wait.
  const auto held_up = [this] { return in_jobs_.load(std::memory_order_relaxed); };
  while (!completion.sleep_until(std::min(deadline, Clock::now() + (held_up() ? kNap : 100 * kNap)))) {
    if (Clock::now() >= deadline) return false;
    if (held_up()) spin_for(completion, deadline);
  }
  return true;
}

void Loop::spin_for(const Completion& completion, Deadline deadline) {
  Duration spun{};
  for (Deadline worked_at = kNever, now{}; !completion.ready();) {
    helped_.store(true, std::memory_order_relaxed);
    bool worked = false;
    const bool has_turn = contenders_.load(std::memory_order_relaxed) == 0 && mutex_.try_lock();
    if (has_turn) {
      const Guard guard(*this, std::adopt_lock);
      worked = take_turn();
      now = turn_time_;
    } else {
      now = Clock::now();
    }
    if (now >= deadline) return;
    spun = now - std::min(worked_at, now);
    if (worked || worked_at == kNever) worked_at = now;
    if (worked) continue;
    if (spun >= waiters_spin_.limit()) return waiters_spin_.gave_up();
    if (!has_turn || SpinPolicy::should_yield(spun)) std::this_thread::yield();
  }
  if (spun != Duration::zero()) waiters_spin_.caught(spun);
}

// Inside a job. Other jobs wait, since they must run in order.
bool Loop::drive_own(const Completion& completion, Deadline deadline) {
  const Guard guard(*this);
  for (Lull lull; !completion.ready() && worker_; let_others_in()) {
    const bool weary = is_time_to_sleep(lull, take_turn());
    if (completion.ready() || turn_time_ >= deadline) break;
    if (weary) sleep(deadline);
  }
  return completion.ready();
}

}  // namespace sluice::detail
