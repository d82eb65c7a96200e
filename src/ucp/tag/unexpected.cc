#include "ucp/tag/unexpected.h"

#include <algorithm>

namespace ucp {
namespace {

// Each index costs every message some memory and time. Further masks are searched in line.
constexpr size_t kMaxIndexes = 8;

}  // namespace

void UnexpectedMessages::add(MessagePtr message) {
  Message& added = all_.adopt(std::move(message));
  try {
    for (size_t index = 0; index < indexes_.size(); ++index) enter(added, index);
    if (knows_offers_) note_offer(added);
  } catch (const std::bad_alloc&) {
    drop_indexes();
  }
}

[[gnu::noinline]] Message* UnexpectedMessages::search(ucp_tag_t tag, ucp_tag_t mask) {
  auto index = std::ranges::find(indexes_, mask, &KeyedQueues<IndexEntry>::mask);
  if (index == indexes_.end()) {
    const size_t most = indexes_.size() < kMaxIndexes ? kShortScan : SIZE_MAX;
    auto next = all_.begin();
    for (size_t looked = 0; next != all_.end() && looked < most; ++next, ++looked) {
      if (matches(next->word, tag, mask)) return &*next;
    }
    if (next == all_.end()) return nullptr;
    index = indexes_.emplace(indexes_.end(), mask);
    try {
      for (Message& message : all_) enter(message, indexes_.size() - 1);
    } catch (...) {
      drop_indexes();
      throw;
    }
  }
  const IndexEntry* entry = index->oldest(tag);
  return entry != nullptr ? entry->message : nullptr;
}

MessagePtr UnexpectedMessages::take(Message& message) {
  for (IndexEntry& entry : message.index_entries) indexes_[entry.index].remove(message.word, entry);
  message.index_entries.clear();
  MessagePtr taken = MessageList::take(message);
  if (knows_offers_) offers_.erase({taken->sender_id(), taken->offer.id});
  if (all_.empty()) drop_indexes();
  return taken;
}

Message* UnexpectedMessages::find_offer(uint64_t sender_id, uint64_t offer_id) {
  if (!knows_offers_) {
    offers_.clear();
    for (Message& message : all_) note_offer(message);
    knows_offers_ = true;
  }
  const auto found = offers_.find({sender_id, offer_id});
  return found != offers_.end() ? found->second : nullptr;
}

void UnexpectedMessages::note_offer(Message& message) {
  if (message.offer.id != 0) offers_[{message.sender_id(), message.offer.id}] = &message;
}

void UnexpectedMessages::enter(Message& message, size_t index) {
  IndexEntry& entry = message.index_entries.emplace_front();
  entry.message = &message;
  entry.index = index;
  indexes_[index].push(message.word, entry);
}

// An incomplete index would give wrong answers.
void UnexpectedMessages::drop_indexes() {
  for (Message& message : all_) message.index_entries.clear();
  indexes_.clear();
  knows_offers_ = false;
}

}  // namespace ucp
