#include "ucp/tag/posted.h"

#include <algorithm>

namespace ucp {
namespace {

// MPI uses up to four masks; their tables keep their memory while empty.
constexpr size_t kTablesKept = 4;

}  // namespace

[[gnu::noinline]] Request* PostedReceives::search(ucp_tag_t tag) {
  Request* found = oldest_indexed(tag);
  auto next = recent_.begin();
  for (unsigned looked = 0; found == nullptr && next != recent_.end() && looked < kShortScan; ++next, ++looked) {
    if (matches(tag, next->tag, next->tag_mask)) found = &*next;
  }
  if (found == nullptr && next != recent_.end()) {
    index_recent();
    found = oldest_indexed(tag);
  }
  if (found != nullptr) remove(*found);
  return found;
}

Request* PostedReceives::oldest_indexed(ucp_tag_t tag) {
  if (indexed_ == 0) return nullptr;
  Request* oldest = nullptr;
  for (Table& table : tables_) {
    Request* candidate = table.oldest(tag);
    if (candidate != nullptr && (oldest == nullptr || candidate->posting_order < oldest->posting_order)) {
      oldest = candidate;
    }
  }
  return oldest;
}

void PostedReceives::index_recent() {
  while (!recent_.empty()) {
    Request& receive = recent_.front();
    table_for(receive.tag_mask).push(receive.tag, receive);
    receive.posting = Request::Posting::kIndexed;
    receive.posting_order = ++last_order_;
    ++indexed_;
  }
}

PostedReceives::Table& PostedReceives::table_for(ucp_tag_t mask) {
  const auto found = std::ranges::find(tables_, mask, &Table::mask);
  return found != tables_.end() ? *found : tables_.emplace_back(mask);
}

void PostedReceives::remove(Request& receive) {
  if (std::exchange(receive.posting, Request::Posting::kNone) == Request::Posting::kRecent) return receive.unlink();
  Table& table = table_for(receive.tag_mask);
  table.remove(receive.tag, receive);
  --indexed_;
  if (table.empty() && tables_.size() > kTablesKept) {
    std::swap(table, tables_.back());
    tables_.pop_back();
  }
}

}  // namespace ucp
