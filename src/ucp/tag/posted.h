// Tag receives that wait for a message.
//
// They start on a plain list, which is all that in-order traffic needs. When a message or a cancel finds nothing
// near its front, the whole list moves into hash tables, one for each mask. So everything in the tables is older than
// everything on the list, and each receive is moved at most once.
#pragma once

#include <vector>

#include "ucp/core/request.h"
#include "ucp/tag/keyed_queues.h"

namespace ucp {

class PostedReceives : ucs::Pinned {
 public:
  [[gnu::always_inline]] void add(Request& receive) {
    const bool polled = receive.is_polled() && receive.buffer.is_contiguous();
    receive.posting = polled ? Request::Posting::kPolled : Request::Posting::kRecent;
    receive.next_recent = nullptr;
    *std::exchange(end_of_recent_, &receive.next_recent) = &receive;
  }

  // The oldest of all, if it is in plain sight; otherwise null. The others follow through `next_recent`.
  Request* first() const { return indexed_ == 0 ? recent_ : nullptr; }
  // Removes those from first() up to this one, or all if it is null, without touching them.
  [[gnu::always_inline]] void remove_before(Request* rest) { cut(recent_, rest); }

  // Removes and returns the oldest that matches, or null.
  [[gnu::always_inline]] Request* take(ucp_tag_t tag) {
    Request* oldest = first();
    if (oldest != nullptr && matches(tag, oldest->tag, oldest->tag_mask)) [[likely]]
      return &remove_recent(recent_);
    return recent_ == nullptr && indexed_ == 0 ? nullptr : search(tag);
  }
  void remove(Request& receive);

  template <typename Visit>
  void drain(Visit visit) {
    for (Table& table : tables_) table.drain(visit);
    while (recent_ != nullptr) visit(remove_recent(recent_));
    indexed_ = 0;
  }

 private:
  using Table = KeyedQueues<Request>;

  [[gnu::always_inline]] void cut(Request*& link, Request* rest) {
    link = rest;
    if (rest == nullptr) end_of_recent_ = &link;
  }
  [[gnu::always_inline]] Request& remove_recent(Request*& link) {
    Request& receive = *link;
    cut(link, receive.next_recent);
    receive.posting = Request::Posting::kNone;
    return receive;
  }
  template <typename Predicate>
  Request** find_recent(unsigned most, Predicate is_wanted);
  void remove_indexed(Request& receive);
  Request* search(ucp_tag_t tag);
  Request* oldest_indexed(ucp_tag_t tag);
  void index_recent();
  Table& table_for(ucp_tag_t mask);

  // Linked one way, because every store counts here.
  Request* recent_ = nullptr;
  Request** end_of_recent_ = &recent_;
  size_t indexed_ = 0;
  uint64_t last_order_ = 0;
  std::vector<Table> tables_;
};

}  // namespace ucp
