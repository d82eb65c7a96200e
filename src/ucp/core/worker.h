// A worker: the transports, queues and endpoints that one progress loop drives.
// Every use of it, or of anything that it owns, is under its Guard.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ucp/am/active_messages.h"
#include "ucp/core/context.h"
#include "ucp/core/discard.h"
#include "ucp/core/endpoint_table.h"
#include "ucp/core/wakeup.h"
#include "ucp/proto/message.h"
#include "ucp/proto/send.h"
#include "ucp/stream/stream.h"
#include "ucp/tag/matcher.h"
#include "ucs/thread/biased_lock.h"
#include "ucs/thread/idle_policy.h"
#include "ucs/thread/linger.h"
#include "uct/lookout.h"

struct ucp_worker {};

namespace ucp {
namespace cm {
class Desk;
}
class Failovers;

class Worker final : public ucp_worker, public uct::Host, ucs::Pinned {
 public:
  // Holds the worker's lock, if it has one.
  class Guard : ucs::Pinned {
   public:
    [[gnu::always_inline]] explicit Guard(Worker& worker) : lock_(worker.lock_.get()) {
      if (lock_ != nullptr) seat_ = lock_->lock();
    }
    [[gnu::always_inline]] ~Guard() {
      if (lock_ != nullptr) lock_->unlock(seat_);
    }

   private:
    ucs::BiasedLock* lock_;
    ucs::BiasedLock::Seat* seat_ = nullptr;
  };

  Worker(Context& context, const ucp_worker_params_t& params);
  // Cancels unfinished sends, with their callbacks, and finishes every discard.
  ~Worker();

  static Worker& of(ucp_worker_h handle) { return *static_cast<Worker*>(handle); }

  // Runs `attempt` if the worker has the feature and its lock can be had without a call; otherwise
  // returns false or null. With this a fast path needs no stack frame.
  template <typename Attempt>
  [[gnu::always_inline]] auto quickly(uint64_t feature, Attempt attempt) -> decltype(attempt()) {
    if (has_feature_without_lock(feature)) [[likely]]
      return attempt();
    return quickly_locked(feature, attempt);
  }
  // The same, once has_feature_without_lock() has said no.
  template <typename Attempt>
  [[gnu::always_inline]] auto quickly_locked(uint64_t feature, Attempt attempt) -> decltype(attempt()) {
    ucs::BiasedLock::Seat* seat = has_feature(feature) ? lock_->try_lock_cheaply() : nullptr;
    if (seat == nullptr) return decltype(attempt()){};
    const auto result = attempt();
    ucs::BiasedLock::leave(*seat);
    return result;
  }

  // Takes the Guard itself, so as to give up the core without it. Does nothing inside a callback.
  [[gnu::always_inline]] unsigned progress() noexcept {
    // Most calls only glance at the lanes in shared memory.
    const int left = glances_left_ - 1;
    if (left < 0 || duties_ != watched_duty_ || reactor_.due() || lookout_->rings()) [[unlikely]]
      return take_turn();
    glances_left_ = left;
    for (uct::Watched& lane : lookout_->lanes) {
      if (lane.stirs()) [[unlikely]]
        return attend(lane);
    }
    return 0;
  }
  bool in_callback() const { return in_callback_; }
  uint64_t progress_calls() const { return progress_calls_ - glances_left_; }
  // Grows with every few hundred progress calls.
  const uint64_t& progress_clock() const { return progress_calls_; }

  // Runs the callback from progress.
  void defer(ucs::Callback& callback) {
    deferred_.schedule(callback);
    duties_ |= kCallbacksDue;
    rouse();
  }
  // The same for a step of teardown, which clean_up() runs too.
  void defer_cleanup(ucs::Callback& callback) {
    callback.unschedule();
    cleanup_.schedule(callback);
    duties_ |= kCallbacksDue;
    rouse();
  }
  // Releases what closed endpoints held, unless the stack is inside a callback.
  void clean_up();

  // Null without UCP_FEATURE_WAKEUP.
  Wakeup* wakeup() const { return wakeup_.get(); }
  // False if there is work. Otherwise any later work makes the wakeup descriptor readable.
  bool arm();

  Context& context() const { return *context_; }
  bool has_feature(uint64_t feature) const { return (features_ & feature) != 0; }
  bool has_feature_without_lock(uint64_t feature) const { return (features_without_lock_ & feature) != 0; }
  ucs_thread_mode_t thread_mode() const { return thread_mode_; }
  const std::string& name() const { return name_; }
  uint64_t uid() const { return id_.uid; }
  uint64_t client_id() const { return client_id_; }

  const std::vector<std::unique_ptr<uct::Transport>>& transports() const { return transports_; }
  void add_transport(std::unique_ptr<uct::Transport> transport);

  ucs::Pool& pool() { return pool_; }
  RequestPool& requests() { return requests_; }
  MessageStore& messages() { return messages_; }
  TagMatcher& tags() { return tags_; }
  ActiveMessages& active_messages() { return active_messages_; }
  ucs::List<Stream, Stream>& ready_streams() { return ready_streams_; }
  OpenOffers& offers() { return offers_; }
  RegionGate& regions() { return regions_; }
  EndpointTable& endpoints() { return endpoints_; }
  Discards& discards() { return discards_; }
  Failovers& failovers() { return *failovers_; }
  cm::Desk& desk() { return *desk_; }

  // How many times ucp_worker_fence was called.
  uint64_t fences() const { return fences_; }
  void fence() { ++fences_; }

  const ucs::Settings& settings() const override { return context_->settings(); }
  uct::WorkerId id() const override { return id_; }
  ucs::Reactor& reactor() override { return reactor_; }
  ucs::ServiceThread& service() override { return context_->service(); }
  bool may_sleep() const override { return has_feature(UCP_FEATURE_WAKEUP); }
  void adopt(std::unique_ptr<uct::Lane> lane, uct::LaneKey key) override;
  void rouse() override {
    if (armed_) [[unlikely]]
      disarm();
  }

 private:
  static constexpr uint32_t kCallbacksDue = 1U << 31;  // Or it is armed.

  struct UnaidedReads final : ucs::Callback {
    explicit UnaidedReads(EndpointTable& table) : endpoints(table) {}
    void run() override { endpoints.finish_unaided(false); }
    EndpointTable& endpoints;
  };

  void open_transports();
  unsigned attend(uct::Watched& first) noexcept;
  unsigned take_turn() noexcept;
  inline unsigned count_glances();
  template <typename Work>
  inline unsigned calling_back(Work work) noexcept;
  inline unsigned poll();
  unsigned poll_reactor();
  unsigned run_callbacks(unsigned events);
  bool arm_transports(bool watched);
  bool work_comes_soon();
  void disarm();
  void finish_discards();

  // In the order in which they may be destroyed, last first.
  std::unique_ptr<ucs::BiasedLock> lock_;
  uint64_t features_;
  uint64_t features_without_lock_ = features_;
  bool in_callback_ = false;
  bool armed_ = false;
  uint32_t duties_ = 0;        // A bit for each active transport, and kCallbacksDue.
  uint32_t watched_duty_ = 0;  // That of the transport with the lookout.
  int glances_left_ = 0;       // Before the next full turn. Never written if there is a lock.
  int glances_granted_ = 0;
  uct::Lookout* lookout_ = nullptr;  // Null if there is a lock.
  bool dying_ = false;
  bool leaks_are_fine_;
  ucs_thread_mode_t thread_mode_;
  uint64_t progress_calls_ = 1;  // With the glances that are left.
  uint64_t fences_ = 0;
  ucs::CallbackQueue deferred_, cleanup_;

  std::shared_ptr<Context> context_;
  uct::WorkerId id_;
  uint64_t client_id_;
  std::string name_;
  ucs::Reactor reactor_;
  std::unique_ptr<Wakeup> wakeup_;
  ucs::Linger linger_;
  std::vector<std::unique_ptr<uct::Transport>> transports_;

  ucs::Pool pool_;
  RequestPool requests_;
  MessageStore messages_;
  TagMatcher tags_;
  ActiveMessages active_messages_;
  ucs::List<Stream, Stream> ready_streams_;
  OpenOffers offers_;
  RegionGate regions_;
  std::unique_ptr<cm::Desk> desk_;
  std::unique_ptr<Failovers> failovers_;
  EndpointTable endpoints_;
  Discards discards_;
  UnaidedReads reads_before_sleep_{endpoints_};
  Seat seat_{*this};
};

}  // namespace ucp
