// The receiver's side of eager fragments and of rendezvous, for tags, active messages and streams alike.
#pragma once

#include <array>
#include <memory>

#include "ucp/core/task.h"
#include "ucp/proto/copy_tuner.h"
#include "ucp/proto/debts.h"
#include "ucp/proto/message.h"
#include "ucs/async/callback_queue.h"

namespace ucp {

// Brings an offered body into a buffer: by reading the sender's memory where the lane can and
// that is faster, and otherwise by having it sent. It never finishes inside start().
class Fetch : public Task, ucs::Callback, uct::Completion {
 public:
  Fetch(Endpoint& endpoint, const wire::Offer& offer, Buffer& target)
      : Task(endpoint), offer_(offer), target_(target) {}

  // Into the body of a message in state kFilling. The fetch answers the offer, and the message will not.
  Fetch(Endpoint& endpoint, Message& filling);

  // The target has room for the whole body.
  void start();

  void on_data(ucs::Bytes data);
  void on_abandoned(ucs_status_t status);
  std::span<std::byte> landing();

  // For one that chose to have its body sent: reads the rest after all. conclude_unaided() must follow success.
  bool read_unaided(uct::Lane& lane);
  void conclude_unaided();

 protected:
  ~Fetch() override;

 private:
  size_t left() const { return offer_.length - received_; }
  void run() override;
  void bring(uct::Lane& lane);
  ucs_status_t stage();
  void conclude();
  void on_complete(ucs_status_t status) override;
  ucs_status_t read(uct::Lane& lane);
  ucs_status_t get(uct::Lane& lane, std::span<std::byte> to);
  void advance(size_t size);
  bool has_choice(const uct::Lane& lane);

  wire::Offer offer_;
  Buffer own_target_;
  Buffer& target_;
  size_t received_ = 0;
  size_t getting_ = 0;  // What a direct lane is bringing.
  ucs_status_t unpack_status_ = UCS_OK;
  bool timed_ = false;
  bool by_records_ = false;
  ucs::Clock::time_point began_;
  // The whole body, for a generic datatype that could not make sense of it cut at arbitrary places.
  MessagePtr staging_;
  bool staged_ = false;
};

// An endpoint's fetches.
class Fetches {
 public:
  void add_reading(Fetch& fetch) { reading_.push_back(fetch); }
  void add_awaiting(wire::Flow flow, Fetch& fetch) {
    if (!awaits(flow)) debts_.renew_patience();
    awaiting_[flow].push_back(fetch);
  }

  void on_data(uint64_t flow, ucs::Bytes data) {
    debts_.renew_patience();
    is_unwanted(flow) ? debts_.drop(data.size()) : oldest(flow).on_data(data);
  }
  void on_abandoned(uint64_t flow, ucs_status_t status) {
    is_unwanted(flow) ? debts_.end_oldest() : oldest(flow).on_abandoned(status);
  }
  std::span<std::byte> landing(uint64_t flow) {
    const bool expected = flow < awaiting_.size() && !awaiting_[flow].empty() && !is_unwanted(flow);
    return expected ? oldest(flow).landing() : std::span<std::byte>();
  }

  CopyTuner& tuner() { return tuner_; }
  unsigned finish_unaided(uct::Lane* const& lane, bool only_if_silent) {
    return debts_.finish_unaided(awaiting_[wire::kPulled], lane, only_if_silent);
  }

  // Past the budget, an endpoint stages one body at a time, and the fetches of others wait here.
  size_t staged = 0;
  void add_unstaged(Fetch& fetch) { unstaged_.push_back(fetch); }
  void restart_one_unstaged();

  bool awaits(wire::Flow flow) const { return !awaiting_[flow].empty(); }
  bool empty() const {
    return reading_.empty() && unstaged_.empty() && !awaits(wire::kPushed) && !awaits(wire::kPulled);
  }
  void abort(ucs_status_t status);

 private:
  // The one that the next data of this flow is for.
  Fetch& oldest(uint64_t flow) {
    wire::expect(flow < awaiting_.size() && !awaiting_[flow].empty());
    return awaiting_[flow].front();
  }
  bool is_unwanted(uint64_t flow) const { return flow == wire::kPulled && debts_.any_unwanted(); }

  std::array<ucs::List<Fetch, Task>, 2> awaiting_;
  ucs::List<Fetch, Task> reading_, unstaged_;
  Debts debts_;
  CopyTuner tuner_;
};

// Moves a message into a receive's buffer, and sets the length in its info. Returns UCS_INPROGRESS if it
// will complete the request, and otherwise the final status.
ucs_status_t receive_message(Message& message, Request& request);

// Fetches an offered message into memory of our own, and then delivers it anew.
void assemble(Endpoint& from, const Message& offered);

void on_offer(Endpoint& from, wire::Kind kind, uint64_t word, ucs::Bytes payload);
void on_sync_message(Endpoint& from, uint64_t tag, ucs::Bytes payload);

}  // namespace ucp
