// What the user sees of an operation: its status, its callback and, for a receive, its buffer.
// The user's handle points just past this object, at their own area.
#pragma once

#include <atomic>
#include <memory>
#include <unordered_set>
#include <vector>

#include "ucp/api/ucp.h"
#include "ucp/dt/buffer.h"
#include "ucs/util/list.h"

namespace ucp {

class RequestPool;
class Task;
class Worker;

class Request : public ucs::Link<> {
 public:
  // Which member of the callback union applies.
  enum class Style : uint8_t { kSend, kTagReceive, kLength };
  // Where a cancel finds it while it is in progress: among the posted tag receives, or through its `send`. kPolled is
  // kRecent for one that is_polled() and has a contiguous buffer.
  enum class Posting : uint8_t { kNone, kPolled, kRecent, kIndexed, kSending };

  static Request& of(void* handle) { return static_cast<Request*>(handle)[-1]; }
  void* handle() { return this + 1; }

  inline Worker& worker() const;
  RequestPool& pool() const { return *pool_; }
  // Safe without the worker's lock. Once it is final, so is `info`.
  ucs_status_t status() const { return status_.load(std::memory_order_acquire); }

  // Closes the buffer and runs the callback. The request may be gone or reused when this returns.
  inline void complete(ucs_status_t status);

  // What a posting call returns, given the operation's status so far.
  inline ucs_status_ptr_t outcome(ucs_status_t status, const ucp_request_param_t& param);

  // Ends a request that the user will not be given. Its callback is not run.
  inline void dismiss(ucs_status_t status);

  // Whether complete() would do no more than complete_quietly(), given a contiguous buffer.
  bool is_polled() const { return !calls_back_ && !released_; }
  void complete_quietly(ucs_status_t status) { status_.store(status, std::memory_order_release); }

  // release() for the usual request, pooled and complete; false for any other.
  inline bool release_completed();
  // The user is done with it. Harmless if repeated.
  inline void release(bool keep_callback);

  bool is_from(const RequestPool& pool) const { return pool_ == &pool; }
  Style style() const { return style_; }
  bool released() const { return released_; }

  Posting posting = Posting::kNone;

 private:
  friend class RequestPool;

  Request(RequestPool& pool, bool pooled) : pooled_(pooled), pool_(&pool) {}

  void complete_with_callback(ucs_status_t status);
  void complete_released(ucs_status_t status);
  inline void call_back(ucs_status_t status);

  // With `posting`, these three are set by one store.
  Style style_ = Style::kSend;
  bool calls_back_ = false;  // Otherwise `callback_` and `user_data_` are stale.
  bool released_ = true;     // Also while it is idle in the pool.
  bool pooled_;              // Otherwise the memory is the user's.
  std::atomic<ucs_status_t> status_ = UCS_OK;
  RequestPool* pool_;
  decltype(ucp_request_param_t::cb) callback_{};
  void* user_data_ = nullptr;

 public:
  ucp_tag_recv_info_t info{};  // For every kind of receive, `length` is what arrived.
  Buffer buffer;
  ucp_tag_t tag = 0, tag_mask = 0;
  union {
    uint64_t posting_order = 0;
    Request* next_recent;
    Task* send;
  };
};

// Clients reserve this much below a request of their own, on the stack or inside another object.
static_assert(sizeof(Request) == 128);

// What ucp_init was told about the user's area.
struct RequestArea {
  size_t size = 0;
  ucp_request_init_callback_t init = nullptr;
  ucp_request_cleanup_callback_t cleanup = nullptr;
};

// A slot's user area is initialised once and then left alone, so slots last as long as the pool.
class RequestPool : ucs::Pinned {
 public:
  RequestPool(Worker& worker, bool locked, const RequestArea& area) : locked_(locked), worker_(worker), area_(area) {}
  ~RequestPool();

  // A request in progress, in the user's memory if `param` says so.
  Request& acquire(const ucp_request_param_t& param, Request::Style style) {
    if (!can_acquire(param)) [[unlikely]]
      grow();
    return acquire_available(param, style);
  }

  // The same in two steps, neither of which makes a call.
  bool can_acquire(const ucp_request_param_t& param) const {
    return (param.op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST) != 0 ? param.request != nullptr : idle_top_ != idle_.data();
  }
  [[gnu::always_inline]] Request& acquire_available(const ucp_request_param_t& param, Request::Style style) {
    const uint32_t fields = param.op_attr_mask;
    Request& request = (fields & UCP_OP_ATTR_FIELD_REQUEST) != 0
                           ? *new (&Request::of(param.request)) Request(*this, false)
                           : **--idle_top_;
    request.status_.store(UCS_INPROGRESS, std::memory_order_relaxed);
    const bool calls_back = (fields & UCP_OP_ATTR_FIELD_CALLBACK) != 0 && param.cb.send != nullptr;
    if (calls_back) {
      request.callback_ = param.cb;
      request.user_data_ = (fields & UCP_OP_ATTR_FIELD_USER_DATA) != 0 ? param.user_data : nullptr;
    }
    request.posting = Request::Posting::kNone;
    request.style_ = style;
    request.calls_back_ = calls_back;
    request.released_ = false;
    return request;
  }

  // The callback may have freed the memory of a request that is not `pooled`.
  [[gnu::always_inline]] void recycle(Request& request, bool pooled) {
    if (pooled || (!lent_.empty() && reclaim(request))) [[likely]]
      *idle_top_++ = &request;
  }

  // A slot for the user to pass back as their own request memory, until they free it.
  Request& lend();

  Worker& worker() const { return worker_; }
  // Whether its worker has a lock.
  bool locked() const { return locked_; }
  size_t in_use() const { return idle_.size() - (idle_top_ - idle_.data()); }
  // The same from another thread. Ends of different stacks are seen only as it grows, when every slot is in use.
  size_t peek_in_use() const;

 private:
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  void grow();
  bool reclaim(Request& request);
  size_t lines_per_slot() const { return (sizeof(Request) + area_.size + sizeof(Line) - 1) / sizeof(Line); }

  std::vector<Request*> idle_;  // A stack with room for every slot.
  Request** idle_top_ = nullptr;
  bool locked_;
  Worker& worker_;
  RequestArea area_;
  std::vector<std::unique_ptr<Line[]>> chunks_;
  std::unordered_set<Request*> lent_;
  uintptr_t idle_end_ = 0;
  size_t slots_ = 0;
};

inline Worker& Request::worker() const { return pool_->worker(); }

[[gnu::always_inline]] inline void Request::complete(ucs_status_t status) {
  buffer.close();
  is_polled() ? complete_quietly(status) : complete_with_callback(status);
}

inline ucs_status_ptr_t Request::outcome(ucs_status_t status, const ucp_request_param_t& param) {
  void* const result = handle();
  if (status == UCS_INPROGRESS) return result;
  if ((param.op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) != 0) {
    complete(status);
    return result;
  }
  dismiss(status);
  return UCS_STATUS_PTR(status);
}

inline void Request::dismiss(ucs_status_t status) {
  buffer.close();
  status_.store(status, std::memory_order_release);  // The user may read a request in their own memory.
  if (pooled_) release(false);
}

[[gnu::always_inline]] inline bool Request::release_completed() {
  if (released_ || !pooled_ || status_.load(std::memory_order_relaxed) == UCS_INPROGRESS) [[unlikely]]
    return false;
  released_ = true;
  pool_->recycle(*this, true);
  return true;
}

inline void Request::release(bool keep_callback) {
  if (released_) return;
  released_ = true;
  if (status_.load(std::memory_order_relaxed) != UCS_INPROGRESS) {
    pool_->recycle(*this, pooled_);
    return;
  }
  calls_back_ = calls_back_ && keep_callback;
  if (posting == Posting::kPolled) posting = Posting::kRecent;
}

}  // namespace ucp
