// Bounds the operations in flight. They are numbered from 0, and retired in that order.
#pragma once

#include <vector>

#include "tools/perftest/ucp_link.h"

namespace tools::perftest {

class Window {
 public:
  Window(UcpLink& link, size_t size, const char* action) : link_(link), action_(action), requests_(size) {}

  // Makes room, then calls `post(slot, sequence)`, which returns a status pointer. No other operation in flight has
  // the same slot. `retired(slot, sequence)` is told of an operation that had to finish first.
  void add(auto post, auto retired) {
    if (posted_ - retired_ == requests_.size()) {
      retire(retired);
    }
    ucs_status_ptr_t request = post(head_, posted_++);
    if (UCS_PTR_IS_ERR(request)) [[unlikely]] {
      fail_status(action_, UCS_PTR_RAW_STATUS(request));
    }
    requests_[head_] = request;
    advance(head_);
  }

  // Waits for everything in flight.
  void drain(auto retired) {
    while (retired_ != posted_) {
      retire(retired);
    }
  }

  void add(auto post) { add(post, kIgnore); }
  void drain() { drain(kIgnore); }

 private:
  static constexpr auto kIgnore = [](size_t /*slot*/, uint64_t /*sequence*/) {};

  void retire(auto retired) {
    link_.complete(requests_[tail_], action_);
    retired(tail_, retired_++);
    advance(tail_);
  }

  void advance(size_t& slot) const { slot = slot + 1 == requests_.size() ? 0 : slot + 1; }

  UcpLink& link_;
  const char* action_;
  std::vector<void*> requests_;
  size_t head_ = 0;
  size_t tail_ = 0;
  uint64_t posted_ = 0;
  uint64_t retired_ = 0;
};

}  // namespace tools::perftest
