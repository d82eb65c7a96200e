// The receiver's side of eager fragments and of rendezvous, for tags, active messages and streams alike.
#pragma once

#include <array>
#include <memory>

#include "ucp/core/task.h"
#include "ucp/proto/message.h"
#include "ucs/async/callback_queue.h"

namespace ucp {

// Brings an offered body into a buffer: by reading the sender's memory where the lane can, and
// otherwise by having it sent. It never finishes inside start().
class Fetch : public Task, ucs::Callback {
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

 protected:
  ~Fetch() override;

 private:
  void run() override;
  ucs_status_t read(uct::Lane& lane);
  void advance(size_t size);
  void conclude();
  size_t left() const { return offer_.length - received_; }

  wire::Offer offer_;
  Buffer own_target_;
  Buffer& target_;
  size_t received_ = 0;
  ucs_status_t unpack_status_ = UCS_OK;
  // The whole body, for a generic datatype that could not make sense of it cut at arbitrary places.
  std::unique_ptr<std::byte[]> staging_;
};

// An endpoint's fetches.
class Fetches {
 public:
  void add_reading(Fetch& fetch) { reading_.push_back(fetch); }
  void add_awaiting(wire::Flow flow, Fetch& fetch) { awaiting_[flow].push_back(fetch); }

  // The one that the next data of this flow is for.
  Fetch& oldest(uint64_t flow) {
    wire::expect(flow < awaiting_.size() && !awaiting_[flow].empty());
    return awaiting_[flow].front();
  }
  std::span<std::byte> landing(uint64_t flow) {
    return flow < awaiting_.size() && !awaiting_[flow].empty() ? oldest(flow).landing() : std::span<std::byte>();
  }

  bool awaits(wire::Flow flow) const { return !awaiting_[flow].empty(); }
  bool empty() const { return reading_.empty() && !awaits(wire::kPushed) && !awaits(wire::kPulled); }
  void abort(ucs_status_t status);

 private:
  std::array<ucs::List<Fetch, Task>, 2> awaiting_;
  ucs::List<Fetch, Task> reading_;
};

// Moves a message into a receive's buffer, and sets the length in its info. Returns UCS_INPROGRESS if it
// will complete the request, and otherwise the final status.
ucs_status_t receive_message(Message& message, Request& request);

// Fetches an offered message into memory of our own, and then delivers it anew.
void assemble(Endpoint& from, const Message& offered);

void on_offer(Endpoint& from, wire::Kind kind, uint64_t word, ucs::Bytes payload);
void on_sync_message(Endpoint& from, uint64_t tag, ucs::Bytes payload);

}  // namespace ucp
