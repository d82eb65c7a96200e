// First-in, first-out queues, one for each value that tags have under one mask.
#pragma once

#include "ucp/api/ucp.h"
#include "ucs/util/hash_map.h"
#include "ucs/util/list.h"

namespace ucp {

template <typename T>
class KeyedQueues {
 public:
  explicit KeyedQueues(ucp_tag_t mask) : mask_(mask) {}

  ucp_tag_t mask() const { return mask_; }
  bool empty() const { return queues_.empty(); }

  T* oldest(ucp_tag_t tag) {
    const auto found = queues_.find(tag & mask_);
    return found != queues_.end() ? &found.value().front() : nullptr;
  }

  // Takes the element off any list that it is on, unless this throws.
  void push(ucp_tag_t tag, T& element) {
    Queue& queue = queues_[tag & mask_];
    element.unlink();
    queue.push_back(element);
  }

  void remove(ucp_tag_t tag, T& element) {
    element.unlink();
    const auto found = queues_.find(tag & mask_);
    if (found->second.empty()) queues_.erase(found);
  }

  template <typename Visit>
  void drain(Visit visit) {
    for (auto queue = queues_.begin(); queue != queues_.end(); ++queue) ucs::drain(queue.value(), visit);
    queues_.clear();
  }

 private:
  // The map insists that moving cannot throw.
  struct Queue : ucs::List<T> {
    Queue() = default;
    Queue(Queue&& other) noexcept : Queue() { this->swap(other); }
    Queue& operator=(Queue&& other) noexcept {
      this->swap(other);
      return *this;
    }
  };

  ucp_tag_t mask_;
  ucs::HashMap<Queue> queues_;
};

// Looking at this many entries in line is cheaper than hashing, and most traffic never needs more.
inline constexpr unsigned kShortScan = 8;

inline bool matches(ucp_tag_t tag, ucp_tag_t wanted, ucp_tag_t mask) { return ((tag ^ wanted) & mask) == 0; }

}  // namespace ucp
