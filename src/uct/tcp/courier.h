// Looks after a transport's sockets while the application is away. On the service thread it writes what
// they hold, keeps them open past their lanes until that has arrived, and shuts those whose peers have
// gone silent. When the process exits, it does the first two on the spot. What a peer is not taking when the
// Courier ends passes to an heir, a Courier with threads of its own that lasts until it has delivered.
//
// The service lock comes before the Courier's own.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>

#include "ucs/async/exit_duty.h"
#include "ucs/async/service_thread.h"
#include "ucs/async/timer.h"
#include "uct/tcp/outlet.h"

namespace uct::tcp {

class Courier : ucs::Pinned {
 public:
  using Handle = std::list<Outlet>::iterator;

  Courier(ucs::ServiceThread& service, std::chrono::nanoseconds timeout, bool is_heir = false);
  ~Courier();

  // These two take both locks.
  Handle open(ucs::Descriptor socket, bool same_host);
  void close(Handle outlet, bool deliver);

  // Held for any use of an Outlet but fd().
  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // Under lock(): what the outlet holds is to be written within a millisecond or so, whatever happens.
  void guarantee(Outlet& outlet) {
    if (!outlet.is_linked()) holding_.push_back(outlet);
    if (!std::exchange(round_due_, true)) round_timer_->start(kDelay);
  }

  // Whether it was this that shut the socket.
  static bool timed_out(const Outlet& outlet) { return outlet.timed_out_; }

 private:
  struct Heir;

  static constexpr std::chrono::milliseconds kDelay{1};

  void make_round();
  void attend(Outlet& outlet);
  void watch(Outlet& outlet, uint32_t events);
  void patrol();
  void drop(const Outlet& orphan);
  std::chrono::nanoseconds patience_after_destroy() const;
  void finish_deliveries(std::chrono::nanoseconds patience);
  void bequeath();

  ucs::ServiceThread& service_;
  bool is_heir_;
  std::chrono::nanoseconds timeout_, patrol_period_;
  std::mutex mutex_;
  std::condition_variable orphan_gone_;
  SpareBuffers spares_;
  std::list<Outlet> outlets_, orphans_;  // Changed under both locks.
  ucs::List<Outlet> holding_;
  bool round_due_ = false;
  bool patrol_due_ = false;
  std::optional<ucs::Timer> round_timer_, patrol_timer_;  // From the first outlet on.
  std::optional<ucs::ExitDuty> exit_duty_;
};

}  // namespace uct::tcp
