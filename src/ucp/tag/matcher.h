// Brings a worker's tagged messages and tag receives together, oldest first on either side.
#pragma once

#include "ucp/tag/posted.h"
#include "ucp/tag/unexpected.h"

namespace ucp {

class TagMatcher {
 public:
  explicit TagMatcher(MessageStore& store) : store_(store) {}

  // The commonest arrivals, handled without a call: short messages for the oldest receives, which are
  // Request::Posting::kPolled. `offer` passes messages to a function for as long as that takes them.
  template <typename Offer>
  [[gnu::always_inline]] void on_short(Offer offer) {
    Request* next = posted_.first();
    if (next == nullptr) return;
    offer([&next](ucp_tag_t tag, ucs::Bytes body) __attribute__((always_inline)) {
      if (next == nullptr || next->posting != Request::Posting::kPolled || !matches(tag, next->tag, next->tag_mask) ||
          body.size() > next->buffer.size()) [[unlikely]] {
        return false;
      }
      Request& receive = *std::exchange(next, next->next_recent);
      receive.info = {tag, body.size()};
      ucs::copy_short(receive.buffer.data(), body);
      receive.complete_quietly(UCS_OK);
      return true;
    });
    posted_.remove_before(next);
  }
  [[gnu::always_inline]] void on_whole(Endpoint& from, ucp_tag_t tag, ucs::Bytes body) {
    Request* receive = take_posted(tag);
    receive != nullptr ? fill(*receive, tag, body) : keep(from, tag, body);
  }
  // The same in two steps. Null if no receive matches.
  [[gnu::always_inline]] Request* take_posted(ucp_tag_t tag) { return posted_.take(tag); }
  [[gnu::always_inline]] static void fill(Request& receive, ucp_tag_t tag, ucs::Bytes body) {
    receive.info = {tag, body.size()};
    receive.complete(body.size() <= receive.buffer.size() ? receive.buffer.unpack(body) : UCS_ERR_MESSAGE_TRUNCATED);
  }
  void on_message(MessagePtr message);
  void on_retracted(const Endpoint& from, uint64_t offer_id);

  // The request's buffer is open. These return UCS_INPROGRESS if they will complete the request, and
  // otherwise its final status.
  [[gnu::always_inline]] ucs_status_t receive(Request& request, ucp_tag_t tag, ucp_tag_t mask) {
    if (has_unexpected()) {
      if (const MessagePtr first = unexpected_.take_first_if_plain(tag, mask, request.buffer.size())) {
        request.info = {first->word, first->length()};
        return request.buffer.unpack(first->body());
      }
      if (Message* message = unexpected_.find(tag, mask)) return receive_now(request, unexpected_.take(*message));
    }
    post(request, tag, mask);
    return UCS_INPROGRESS;
  }
  ucs_status_t receive_probed(Request& request, Message& message) {
    return receive_now(request, MessageList::take(message));
  }

  // receive(), for a caller who knows that no waiting message matches.
  [[gnu::always_inline]] void post(Request& request, ucp_tag_t tag, ucp_tag_t mask) {
    request.tag = tag;
    request.tag_mask = mask;
    posted_.add(request);
  }
  bool has_unexpected() const { return !unexpected_.empty(); }

  // With `remove`, the message is set aside for receive_probed().
  Message* probe(ucp_tag_t tag, ucp_tag_t mask, bool remove);

  // Does nothing unless the request is a receive that is still unmatched.
  void cancel(Request& request);

  // Forgets the unmatched receives of a worker that is being destroyed. Their callbacks are not run.
  void drop_receives();

 private:
  void keep(Endpoint& from, ucp_tag_t tag, ucs::Bytes body);
  static ucs_status_t receive_now(Request& request, MessagePtr message);

  PostedReceives posted_;
  UnexpectedMessages unexpected_;
  MessageStore& store_;
};

}  // namespace ucp
