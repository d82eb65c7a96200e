// Tagged messages that wait for a receive, in order of arrival.
//
// A search that gets past the front of the list builds a hash index for its mask, which is then kept
// up to date until the list is empty.
#pragma once

#include <map>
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
  // Removes the oldest of all if it matches, is whole and owes its sender nothing, and there is no index to keep.
  [[gnu::always_inline]] MessagePtr take_first_if_plain(ucp_tag_t tag, ucp_tag_t mask, size_t room) {
    Message& first = all_.front();
    const bool plain = first.state == Message::State::kHere && first.offer.id == 0 && first.length() <= room;
    return plain && indexes_.empty() && !knows_offers_ && matches(first.word, tag, mask) ? MessageList::take(first)
                                                                                         : nullptr;
  }
  bool empty() const { return all_.begin() == all_.end(); }  // One comparison fewer than the list's own.
  // Null unless that offer is waiting here.
  Message* find_offer(uint64_t sender_id, uint64_t offer_id);

 private:
  Message* search(ucp_tag_t tag, ucp_tag_t mask);
  void enter(Message& message, size_t index);
  void note_offer(Message& message);
  void drop_indexes();

  MessageList all_;
  std::map<std::pair<uint64_t, uint64_t>, Message*> offers_;  // Only once a sender has asked for one back.
  bool knows_offers_ = false;
  std::vector<KeyedQueues<IndexEntry>> indexes_;
};

}  // namespace ucp
