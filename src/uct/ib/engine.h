// Drives one worker's ports, for its RC and UD transports together.
//
// The worker's progress and the service thread both take completions and run the protocols, under one lock, so that
// handshakes, acknowledgements and gathered sends go on while the application is away. Only the worker calls a lane's
// owner, and without the lock; what the service thread receives waits in the lane.
#pragma once

#include <functional>

#include "ucs/async/exit_duty.h"
#include "ucs/thread/brief_lock.h"
#include "uct/ib/registrations.h"
#include "uct/ib/switchboard.h"

namespace uct::ib {

struct Attention;
struct PutOff;

class Engine : ucs::Pinned {
 public:
  // On the nearest of these ports. Throws UCS_ERR_NO_DEVICE if none will open.
  Engine(Host& host, const std::vector<std::string>& ports);
  ~Engine();

  // As for a Transport.
  unsigned progress();
  bool arm();
  // Called when the worker gets its first lane, and when it loses its last.
  std::function<void(bool)> on_activity;

  Host& host() const { return host_; }
  const ucs::Settings& settings() const { return host_.settings(); }
  const std::vector<PortIdentity>& ports() const { return ports_; }
  size_t rail_count() const { return rails_.size(); }
  Rail& rail(size_t index) { return *rails_[index]; }
  // How many rails one lane may use.
  size_t rails_per_lane() const { return std::min<size_t>(settings().max_rails.value_or(2), rail_count()); }
  std::string silence_text() const;
  // Of silence, after which a peer is dead.
  unsigned patrols_per_timeout() const { return settings().peer_timeout / patrol_period_; }

  // These are for the worker's thread alone.
  Registrations& registrations() { return registrations_; }
  void count_owned_lanes(int change);

  // The rest is used under this lock, which comes after the service thread's.
  ucs::BriefLock& lock() { return lock_; }
  Switchboard& switchboard() { return switchboard_; }

  // Good to a tick, after tick_soon().
  ud::Time now() const { return now_; }
  void tick_soon() {
    if (!tick_is_soon_) start_ticking();
  }
  void tick_soon(Connection& connection) {
    if (!connection.is_linked()) timed_.push_back(connection);
    tick_soon();
  }
  // Changes with each progress call.
  uint64_t epoch() const { return epoch_; }
  // The lane's transmit() is to be called by the next tick, or by progress if that comes first.
  inline void put_off(BasicLane& lane);
  // The lane may have something for its owner.
  void notify(BasicLane& lane);
  // A rail has got its channels or its first UD lane, or lost its last.
  void update_polling();

 private:
  struct Watches;

  // A completion queue that progress looks at.
  struct Polled {
    ibv_cq* queue;
    Rail* rail;
    bool has_datagrams;
  };

  template <bool kDelivers, typename Queue, size_t kCount>
  void take(Rail& rail, Queue& queue, std::span<const ibv_wc, kCount> completions);
  template <typename Queue>
  inline void take_and_deliver(Rail& rail, Queue& queue, const ibv_wc* completions, int count);
  template <typename Queue>
  unsigned take_and_keep(Rail& rail, Queue& queue);
  void take_all();
  unsigned do_chores();
  void transmit_put_off();
  unsigned attend();
  void signal();
  void take_events(Rail& rail);
  void start_ticking();
  void on_timer();
  void tick();
  bool look_after(Rail& rail);
  void say_last_goodbyes();
  void finish_sends();

  ucs::BriefLock lock_;
  Host& host_;
  std::vector<std::unique_ptr<Rail>> rails_;
  std::vector<PortIdentity> ports_;
  Registrations registrations_;
  Switchboard switchboard_{*this};

  std::vector<Polled> polled_;
  uint64_t epoch_ = 1;
  ucs::List<BasicLane, PutOff> put_off_;
  ucs::List<BasicLane, Attention> attention_;
  ucs::List<Connection, Timed> timed_;
  size_t owned_lanes_ = 0;
  bool in_progress_ = false;
  bool is_delivering_ = false;
  bool has_sleeper_ = false;
  bool signalled_ = false;

  // The service thread leaves a tick to a worker that has made progress since the last.
  std::atomic<bool> worker_seen_ = false, tick_is_due_ = false;
  std::atomic<bool> has_chores_ = false;  // Such a tick, or lanes on either list.
  bool tick_is_soon_ = false;
  ud::Duration patrol_period_;
  ud::Time now_, patrol_at_, restart_at_;

  ucs::Event work_for_worker_;
  std::unique_ptr<Watches> watches_;
  std::optional<ucs::ExitDuty> exit_duty_;
};

}  // namespace uct::ib
