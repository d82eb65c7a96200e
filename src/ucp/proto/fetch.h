// The receiver's side of eager fragments and of rendezvous, for tags, active messages and streams alike.
#pragma once

#include <array>
#include <memory>

#include "ucp/core/task.h"
#include "ucp/proto/copy_tuner.h"
#include "ucp/proto/message.h"
#include "ucp/proto/unwanted.h"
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

  // For one that chose to have its body sent: reads the rest after all. conclude() must follow success.
  bool read_unaided(uct::Lane& lane);
  void conclude();
  size_t left() const { return offer_.length - received_; }

 protected:
  ~Fetch() override;

 private:
  void run() override;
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
  std::unique_ptr<std::byte[]> staging_;
};

// An endpoint's fetches.
class Fetches {
 public:
  void add_reading(Fetch& fetch) { reading_.push_back(fetch); }
  void add_awaiting(wire::Flow flow, Fetch& fetch) {
    heard_ = heard_ || !awaits(flow);
    awaiting_[flow].push_back(fetch);
  }

  void on_data(uint64_t flow, ucs::Bytes data) {
    heard_ = true;
    is_unwanted(flow) ? unwanted_.drop(data.size()) : oldest(flow).on_data(data);
  }
  void on_abandoned(uint64_t flow, ucs_status_t status) {
    is_unwanted(flow) ? unwanted_.end_oldest() : oldest(flow).on_abandoned(status);
  }
  std::span<std::byte> landing(uint64_t flow) {
    const bool expected = flow < awaiting_.size() && !awaiting_[flow].empty() && !is_unwanted(flow);
    return expected ? oldest(flow).landing() : std::span<std::byte>();
  }

  CopyTuner& tuner() { return tuner_; }
  // Whether the sender has sent no data since the last such call.
  bool sender_was_silent() { return !std::exchange(heard_, false); }
  // Finishes the oldest pulls by reading the sender's memory, and counts them. Runs callbacks.
  unsigned finish_unaided(const Endpoint& receiver);

  bool awaits(wire::Flow flow) const { return !awaiting_[flow].empty(); }
  bool empty() const { return reading_.empty() && !awaits(wire::kPushed) && !awaits(wire::kPulled); }
  void abort(ucs_status_t status);

 private:
  // The one that the next data of this flow is for.
  Fetch& oldest(uint64_t flow) {
    wire::expect(flow < awaiting_.size() && !awaiting_[flow].empty());
    return awaiting_[flow].front();
  }
  bool is_unwanted(uint64_t flow) const { return flow == wire::kPulled && unwanted_.any(); }

  std::array<ucs::List<Fetch, Task>, 2> awaiting_;
  ucs::List<Fetch, Task> reading_;
  UnwantedData unwanted_;
  CopyTuner tuner_;
  bool heard_ = false;
};

// Moves a message into a receive's buffer, and sets the length in its info. Returns UCS_INPROGRESS if it
// will complete the request, and otherwise the final status.
ucs_status_t receive_message(Message& message, Request& request);

// Fetches an offered message into memory of our own, and then delivers it anew.
void assemble(Endpoint& from, const Message& offered);

void on_offer(Endpoint& from, wire::Kind kind, uint64_t word, ucs::Bytes payload);
void on_sync_message(Endpoint& from, uint64_t tag, ucs::Bytes payload);

}  // namespace ucp
