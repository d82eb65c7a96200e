// Tagged messages that wait for a receive, in order of arrival.
//
// A search that gets past the front of the list builds a hash index for its mask, which is then kept
// up to date until the list is empty.
#pragma once

#include <vector>

#include "ucp/proto/message.h"
#include "ucp/tag/keyed_queues.h"

namespace ucp {

class UnexpectedMessages {
 public:
  void add(MessagePtr message);

  // The oldest that matches, or null.
  Message* find(ucp_tag_t tag, ucp_tag_t mask) { return all_.empty() ? nullptr : search(tag, mask); }

  MessagePtr take(Message& message);
  MessageList& all() { return all_; }

 private:
  Message* search(ucp_tag_t tag, ucp_tag_t mask);
  void enter(Message& message, size_t index);
  void drop_indexes();

  MessageList all_;
  std::vector<KeyedQueues<IndexEntry>> indexes_;
};

}  // namespace ucp
