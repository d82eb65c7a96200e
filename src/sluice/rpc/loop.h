// A worker, the lock that lets any thread use it, and the thread that drives it and runs the user's code.
//
// The user's code never runs under the lock, nor is any of it destroyed there. A thread that waits for an outcome
// drives the worker itself, which spares it two wake-ups; the loop's thread naps meanwhile unless it has a duty.
#pragma once

#include <sluice/sluice.hpp>

#include <mutex>
#include <thread>

#include "sluice/rpc/spin_policy.h"

namespace sluice::detail {

// Deadlines are found by looking at every call, so those that lie close together are taken at once.
constexpr std::chrono::milliseconds kAlarmGrain{1};

class Job {
 public:
  virtual ~Job() = default;
  // On the loop's thread: first without the lock, and then with it.
  virtual void run() noexcept = 0;
  virtual void retire() = 0;
};

class Loop {
 public:
  // Holds the lock. Whatever the holder does to the worker, a sleeping loop looks at it afresh.
  class Guard {
   public:
    explicit Guard(Loop& loop) : loop_(loop) { loop.lock(); }
    Guard(Loop& loop, std::adopt_lock_t /*held*/) : loop_(loop) {}
    Guard(const Guard&) = delete;
    ~Guard() {
      if (std::exchange(loop_.asleep_, false)) loop_.worker_->signal();
      loop_.mutex_.unlock();
    }

   private:
    Loop& loop_;
  };

  Loop(const Context& context, Duration spin)
      : worker_(context.create_worker().value()), own_spin_(spin), waiters_spin_(spin) {}
  virtual ~Loop() = default;

  // These three take the lock. The thread holds the loop until it has been stopped.
  static void start(const std::shared_ptr<Loop>& loop, const char* name);
  void stop();
  // For an outcome that is published under the lock.
  bool drive(Completion& completion, Deadline deadline);

 protected:
  // All of these need the lock. There is no worker after on_stop().
  Worker& worker() { return *worker_; }
  bool stopping() const { return stopping_; }
  bool take_turn();
  // When the current turn began.
  Deadline turn_time() const { return turn_time_; }
  void post(Job& job) { jobs_.push_back(&job), end_nap(); }
  void post(std::function<void()> function);
  void publish(Completion& completion);
  void set_alarm(Deadline time) { alarm_ = std::min(alarm_, time); }
  // A duty is an outcome that no waiting thread will fetch.
  void add_duty() { ++duties_, end_nap(); }
  void end_duty() { --duties_; }

  virtual void on_turn() {}
  virtual void on_alarm() = 0;
  virtual void on_stop() = 0;
  // The thread's last act, without the lock.
  virtual void on_exit() {}

 private:
  void lock() {
    if (!mutex_.try_lock()) contend();
  }
  void contend();
  void let_others_in();
  void end_nap() {
    if (nap_ != nullptr) std::exchange(nap_, nullptr)->publish();
  }

  // What the loop's thread has done since its last work.
  struct Lull {
    enum Stage : uint8_t { kNone, kSpinning, kResting } stage = kNone;
    Deadline since;
  };

  void run();
  bool is_time_to_sleep(Lull& lull, bool worked);
  bool run_jobs();
  void nap();
  void sleep(Deadline deadline);
  bool drive_own(const Completion& completion, Deadline deadline);
  void spin_for(const Completion& completion, Deadline deadline);

  std::mutex mutex_;
  std::optional<Worker> worker_;
  SpinPolicy own_spin_, waiters_spin_;
  std::vector<Job*> jobs_, running_;
  Deadline turn_time_{}, alarm_ = kNever;
  size_t duties_ = 0;
  Completion* nap_ = nullptr;
  bool asleep_ = false, stopping_ = false;
  std::thread thread_;

  alignas(64) std::atomic<unsigned> contenders_{0};
  std::atomic<bool> helped_{false}, in_jobs_{false};
};

// For a pool of loops. Throws.
void check_pool(unsigned threads, Duration spin);
// One that refuses a message over rpc::kMaxMessage before it takes any memory.
Context make_rpc_context(Settings settings);

}  // namespace sluice::detail
