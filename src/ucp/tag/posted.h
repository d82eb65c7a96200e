// Tag receives that wait for a message.
//
// They start on a plain list, which is all that in-order traffic needs. When a message finds no match
// near its front, the whole list moves into hash tables, one for each mask. So everything in the
// tables is older than everything on the list, and each receive is moved at most once.
#pragma once

#include <vector>

#include "ucp/core/request.h"
#include "ucp/tag/keyed_queues.h"

namespace ucp {

class PostedReceives {
 public:
  [[gnu::always_inline]] void add(Request& receive) {
    receive.posting = Request::Posting::kRecent;
    recent_.push_back(receive);
  }

  // The oldest of all, if it matches and is in plain sight; otherwise null.
  Request* first_if_matching(ucp_tag_t tag) {
    if (indexed_ != 0 || recent_.empty()) [[unlikely]]
      return nullptr;
    Request& first = recent_.front();
    return matches(tag, first.tag, first.tag_mask) ? &first : nullptr;
  }
  // For what first_if_matching() returned.
  [[gnu::always_inline]] void remove_first(Request& receive) {
    recent_.pop_front();
    receive.posting = Request::Posting::kNone;
  }

  // Removes and returns the oldest that matches, or null.
  [[gnu::always_inline]] Request* take(ucp_tag_t tag) {
    Request* first = first_if_matching(tag);
    if (first == nullptr) return search(tag);
    remove_first(*first);
    return first;
  }
  void remove(Request& receive);

  template <typename Visit>
  void drain(Visit visit) {
    for (Table& table : tables_) table.drain(visit);
    ucs::drain(recent_, visit);
    indexed_ = 0;
  }

 private:
  using Table = KeyedQueues<Request>;

  Request* search(ucp_tag_t tag);
  Request* oldest_indexed(ucp_tag_t tag);
  void index_recent();
  Table& table_for(ucp_tag_t mask);

  ucs::List<Request> recent_;
  size_t indexed_ = 0;
  uint64_t last_order_ = 0;
  std::vector<Table> tables_;
};

}  // namespace ucp
