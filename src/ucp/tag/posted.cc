#include "ucp/tag/posted.h"

#include <algorithm>
#include <climits>

namespace ucp {
namespace {

// MPI uses up to four masks; their tables keep their memory while empty.
constexpr size_t kTablesKept = 4;

}  // namespace

// Returns the link to what it found, or the null link at the end of the list, or null if it gave up.
template <typename Predicate>
Request** PostedReceives::find_recent(unsigned most, Predicate is_wanted) {
  Request** link = &recent_;
  for (; *link != nullptr && !is_wanted(**link); link = &(*link)->next_recent) {
    if (--most == 0) return nullptr;
  }
  return link;
}

[[gnu::noinline]] Request* PostedReceives::search(ucp_tag_t tag) {
  Request* found = oldest_indexed(tag);
  if (found == nullptr) {
    const auto is_match = [tag](const Request& receive) { return matches(tag, receive.tag, receive.tag_mask); };
    if (Request** link = find_recent(kShortScan, is_match)) return *link != nullptr ? &remove_recent(*link) : nullptr;
    index_recent();
    found = oldest_indexed(tag);
  }
  if (found != nullptr) remove_indexed(*found);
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
  while (recent_ != nullptr) {
    table_for(recent_->tag_mask).push(recent_->tag, *recent_);
    Request& receive = remove_recent(recent_);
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
  if (receive.posting != Request::Posting::kIndexed) {
    const auto is_it = [&receive](const Request& other) { return &other == &receive; };
    if (Request** link = find_recent(kShortScan, is_it)) return void(remove_recent(*link));
    try {
      index_recent();
    } catch (const std::bad_alloc&) {
      if (receive.posting != Request::Posting::kIndexed) return void(remove_recent(*find_recent(UINT_MAX, is_it)));
    }
  }
  remove_indexed(receive);
}

void PostedReceives::remove_indexed(Request& receive) {
  receive.posting = Request::Posting::kNone;
  Table& table = table_for(receive.tag_mask);
  table.remove(receive.tag, receive);
  --indexed_;
  if (table.empty() && tables_.size() > kTablesKept) {
    std::swap(table, tables_.back());
    tables_.pop_back();
  }
}

}  // namespace ucp
