// The receiving side of an endpoint's byte stream.
//
// A rendezvous goes straight into a waiting receive that has room for all of it. Otherwise it is
// fetched into memory of our own, within the budget, so that a send needs no receive to complete.
#pragma once

#include <deque>

#include "ucp/core/request.h"
#include "ucp/proto/message.h"

namespace ucp {

// It is on its worker's list of ready streams while it has data that no receive is waiting for.
class Stream : public ucs::Link<Stream>, ucs::Pinned {
 public:
  explicit Stream(Worker& worker) : worker_(worker) {}

  // The one that the user holds, until close(). Data may come by its twin.
  void set_endpoint(Endpoint& endpoint) { endpoint_ = &endpoint; }
  Endpoint& endpoint() const { return *endpoint_; }
  bool is_readable() const { return !gap_ && !inbox_.empty() && inbox_.front().state == Message::State::kHere; }

  void on_whole(Endpoint& from, ucs::Bytes bytes);
  void on_message(MessagePtr message);

  // The request's buffer is open. Returns UCS_INPROGRESS if it will complete the request, and otherwise
  // its final status. With `may_wait` false it does nothing rather than wait, and returns UCS_ERR_NO_RESOURCE.
  ucs_status_t receive(Request& request, bool wait_for_all, bool may_wait);

  // The next bytes, lent to the user in place; or null; or the status that the stream ended with.
  ucs_status_ptr_t take_data(size_t& length);

  // Starts the fetches that the state calls for, and joins or leaves the ready list. Runs no callback.
  void refresh();

  // Nothing more will come. What has come can still be read, and then receives fail with `status`.
  void end(ucs_status_t status);
  // The user has closed the endpoint: receives are cancelled and data is dropped.
  void close();

 private:
  class Transfer;

  ucs_status_t fill_from_inbox(Request& request);
  void serve();
  void complete_first(ucs_status_t status);
  bool first_is_offered() const { return !offered_.empty() && offered_.front() == &inbox_.front(); }
  // Of the oldest offer. Null if there is none, or its lane has ended.
  Endpoint* offerer() const { return offered_.empty() ? nullptr : offered_.front()->sender(); }
  void start_fetches();
  void fetch_into_memory();
  void fetch_into_first_receive();
  void on_fetched(Message* filled, ucs_status_t status);
  bool is_over() const { return status_ != UCS_OK && transfers_ == 0 && !is_readable(); }

  Worker& worker_;
  Endpoint* endpoint_ = nullptr;
  ucs::List<Request> receives_;
  MessageList inbox_;
  size_t read_of_first_ = 0;
  std::deque<Message*> offered_;  // Those in the inbox that nothing is fetching yet.
  size_t transfers_ = 0;
  bool direct_ = false;  // One of them is filling the first receive.
  bool gap_ = false;     // The next bytes are lost, so none after them may be read.
  ucs_status_t status_ = UCS_OK;
};

}  // namespace ucp
