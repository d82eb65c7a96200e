// One end of a pair of endpoints. The n-th endpoint that a worker creates to a peer pairs with the
// n-th that the peer creates to it, and the two share a lane.
//
// An endpoint that no user holds is passive: the peer connected first, or this side's user has closed
// while the peer may still send. The lane ends when it fails, when either side closes by force, or when
// neither user is left. An endpoint is freed only by its worker's progress or clean-up, so a callback
// may close any endpoint without harm to the frames below it.
//
// If the two call each other at once and get through by different transports, each sends on the lane that it made,
// and the other lane gets a passive endpoint. Such twins share a stream, and pass on the news of a close.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "ucp/core/discard.h"
#include "ucp/core/outbox.h"
#include "ucp/monitor/seat.h"
#include "ucp/proto/fetch.h"
#include "ucp/rma/order.h"
#include "ucp/rma/question.h"
#include "ucs/net/address.h"
#include "uct/transport.h"

struct ucp_ep {};

namespace ucp {

class Failover;
class Route;
class Stream;
class Worker;
struct Asking;
struct InUse;
struct Throttled;

// What the user gives to ucp_ep_create.
struct EndpointUser {
  ucp_err_handler_t error_handler{};  // Its argument is also the endpoint's user data.
  bool handles_errors = false;
  std::string name;
};

// Of a connection that was made through a listener.
struct SocketEnds {
  ucs::SocketAddress local, remote;
};

class Endpoint final : public ucp_ep,
                       public ucs::Link<InUse>,
                       public ucs::Link<Asking>,
                       public ucs::Link<Throttled>,
                       uct::LaneOwner,
                       Survivor,
                       ucs::Callback {
 public:
  Endpoint(Worker& worker, uint64_t id, uct::LaneKey key);
  ~Endpoint();

  static Endpoint& of(ucp_ep_h handle) { return *static_cast<Endpoint*>(handle); }

  Worker& worker() const { return worker_; }
  uint64_t id() const { return id_; }
  const uct::LaneKey& key() const { return key_; }
  // UCS_OK until the lane ends.
  ucs_status_t status() const { return status_; }
  // The user holds it, and has not begun to close it.
  bool is_open() const { return role_ == Role::kOpen; }
  bool is_unclaimed() const { return role_ == Role::kUnclaimed; }
  bool is_closed() const { return role_ == Role::kClosed; }
  bool peer_closed() const { return peer_closed_; }
  bool ended_while_held() const { return ended_while_held_; }
  // The peer destroyed its worker with no one-sided operation lost, so the lane has nothing left to flush.
  bool peer_left_content() const { return peer_left_content_; }
  EndpointUser& user() { return user_; }
  // Of the lane in use, or else of the one most likely to be. Null if there is neither.
  const uct::LaneTraits* traits() const;

  // Hands it to the user. Without a lane, it will follow `route` when it is first used.
  void claim(EndpointUser user, std::unique_ptr<Route> route);
  // The user gets its handle as an active message's reply endpoint, so it must outlive its lane.
  ucp_ep_h lend() {
    lent_ = true;
    return this;
  }
  // For a client and server: either one's close ends the lane, which the other sees as a failure.
  void make_exclusive(const SocketEnds& ends) { exclusive_ = std::make_unique<SocketEnds>(ends); }
  // Null unless it is exclusive.
  const SocketEnds* socket_ends() const { return exclusive_.get(); }
  // A client has a temporary lane until its server accepts, and only then learns who that is.
  void await_server(std::unique_ptr<uct::Lane> temporary);
  bool awaits_server() const { return awaits_server_ && status_ == UCS_OK; }
  void replace_lane(std::unique_ptr<uct::Lane> lane, uint64_t server);

  bool wants_lane() const { return !lane_ && status_ == UCS_OK; }
  // Fails the endpoint if there is no memory for that.
  void attach(std::unique_ptr<uct::Lane> lane) noexcept;
  // For a new one, whose key is the other's.
  void become_twin_of(Endpoint& other);
  // Starts connecting unless that has begun. Returns status(). Runs no callback.
  ucs_status_t connect() noexcept;
  // During a failover it is a stand-in.
  uct::Lane* lane() const { return lane_; }
  // Null unless the peer's address is known.
  const Route* route() const { return route_.get(); }
  std::string peer_name() const;

  // Whether that is the identity of its lane, or of one that its failover deals with.
  bool knows_lane(uint64_t identity) const;
  // The peer has found the lane broken. Returns the failover that follows, or null if there can be none.
  Failover* give_up_lane() noexcept;
  // The failover has succeeded.
  void carry_on(HeldLane lane);
  // Takes a record, from the lane or from what was left of it.
  void handle(uct::Kind kind, uint64_t word, ucs::Bytes payload) noexcept;

  // Ends the lane. Unfinished work completes with `status`, and then the error handler runs, both later.
  void fail(ucs_status_t status, std::string_view reason) noexcept;
  // For work that cannot be undone or refused, such as when memory runs out in the middle of a protocol.
  template <typename Work>
  [[gnu::always_inline]] void fail_if_throws(Work work) noexcept {
    try {
      work();
    } catch (...) {
      fail_on_exception();
    }
  }
  // Fails it, for a request whose buffer some of its work still uses. Completes the request after that work, and
  // returns UCS_INPROGRESS.
  ucs_status_t end_with(Request& request, ucs_status_t status);
  // From now on the error handler is not called.
  void begin_closing();
  // The user has let go of it, and its work is done.
  void release();
  void close_by_force();
  // The worker is being destroyed.
  void shut_down();

  Outbox& outbox() { return outbox_; }
  // Connects if need be, and passes the operation to the outbox.
  ucs_status_t submit(Operation& operation) {
    return lane_ || connect() == UCS_OK ? outbox_.submit(operation) : status_;
  }

  // Lists a task that waits for something other than the outbox.
  void track(Task& task);
  // A sent offer, which a graceful close waits for.
  void track_offer(Task& send) { offers_.push_back(send); }
  bool has_offers() const { return !offers_.empty(); }
  Tally& received() { return received_; }
  Fetches& fetches() { return fetches_; }
  RmaOrder& rma() { return rma_; }
  CopyTuner& put_tuner() { return put_tuner_; }
  Questions& questions() { return questions_; }
  Stream& stream();
  // The same, for data that has come by this endpoint's lane.
  Stream& feed_stream() {
    feeds_stream_ = true;
    return stream();
  }
  bool has_unread_stream() const;
  // See EndpointTable::finish_unaided.
  unsigned finish_unaided(bool only_if_silent);

  bool needs_flush() const;
  // Whether closing now would cut a rendezvous, a flush or a reply short.
  bool mid_exchange() const;
  // What a flush reports when there is nothing to wait for.
  ucs_status_t idle_flush_status() const;
  // A rendezvous, flush or direct access has ended, which a flush or close may be waiting for.
  void on_exchange_over();

  size_t offers_to_flush = 0;  // Unanswered ones of streams and of eager active messages.
  size_t flushes_under_way = 0;
  size_t unfinished_tasks = 0;
  uint8_t pressure_told = 0;  // What the peer was last asked for.
  uint8_t idle_flushes = 0;   // How many worker flushes in a row have found nothing to wait for.

 private:
  enum class Role : uint8_t { kUnclaimed, kOpen, kClosing, kClosed };

  void on_record(uct::Kind kind, uint64_t word, ucs::Bytes payload) override;
  void on_express(uct::RingReader& ring) override;
  void take_others_express(uct::RingReader& ring) noexcept;
  template <uct::Kind kKind>
  void pass_on_run(uct::RingReader& ring);
  void fail_on_exception() noexcept;
  inline void pass_on(uct::Kind kind, uint64_t word, ucs::Bytes payload);
  void dispatch(uct::Kind kind, uint64_t word, ucs::Bytes payload);
  void on_peer_closed(uint64_t unanswered_taken, bool last_word);
  void on_address(ucs::Bytes packed);
  void retract_abandoned_offers();
  std::span<std::byte> landing(uint64_t word) override;
  void end_landing() override;
  void on_failure(ucs_status_t status, std::string_view reason) override;
  bool send_last_words(uct::Lane& lane) override { return status_ == UCS_OK || outbox_.send_last_words(lane); }
  void on_lane_gone() override;
  void run() override;

  template <typename Visit>
  void for_each_twin(Visit visit);
  void end_stream(ucs_status_t status);
  void ensure_failover();
  void attach(HeldLane lane);
  void use(uct::Lane* lane);
  void use_held_lane();
  void discard_lane(uct::FlushMode mode);
  void end(ucs_status_t status, uct::FlushMode mode);
  void abort_tasks();
  bool is_held() const { return role_ == Role::kOpen || role_ == Role::kClosing; }
  bool has_tasks() const;
  bool writes_in_doubt() const;
  bool is_wanted() const;

  Tally received_;
  Worker& worker_;
  Outbox outbox_;
  RmaOrder rma_;
  uct::Lane* lane_ = nullptr;
  HeldLane held_;
  Failover* failover_ = nullptr;
  std::unique_ptr<Route> route_;
  std::shared_ptr<Stream> stream_;
  std::unique_ptr<SocketEnds> exclusive_;
  Fetches fetches_;
  Questions questions_;
  CopyTuner put_tuner_;
  ucs::List<Task, Task> offers_, other_tasks_;
  ucs::List<Request> last_requests_;

  uint64_t id_;
  uct::LaneKey key_;
  EndpointUser user_;
  unsigned discards_ = 0;  // Of its lanes, which will each report back.
  ucs_status_t status_ = UCS_OK;
  Role role_ = Role::kUnclaimed;
  bool lent_ = false;
  bool awaits_server_ = false;
  bool peer_closed_ = false;
  bool feeds_stream_ = false;
  bool failure_reported_ = false;
  bool ended_while_held_ = false;
  bool peer_left_content_ = false;
  bool buried_ = false;
  Seat seat_{worker_, this};
};

}  // namespace ucp
