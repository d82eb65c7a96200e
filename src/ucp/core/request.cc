#include "ucp/core/request.h"

#include "ucs/thread/peek.h"

namespace ucp {
namespace {

constexpr size_t kSlotsPerChunk = 64;

}  // namespace

// Once the status is out, another thread or the callback may free a request that is not yet released.
[[gnu::always_inline]] inline void Request::call_back(ucs_status_t status) {
  const auto callback = callback_;
  const Style style = style_;
  const ucp_tag_recv_info_t received = info;
  void* const user_data = user_data_;
  status_.store(status, std::memory_order_release);
  if (style == Style::kTagReceive) return callback.recv(handle(), status, &received, user_data);
  if (style == Style::kSend) return callback.send(handle(), status, user_data);
  callback.recv_stream(handle(), status, received.length, user_data);
}

[[gnu::noinline]] void Request::complete_with_callback(ucs_status_t status) {
  released_ ? complete_released(status) : call_back(status);
}

[[gnu::noinline]] void Request::complete_released(ucs_status_t status) {
  const bool pooled = pooled_;
  RequestPool& pool = *pool_;
  calls_back_ ? call_back(status) : complete_quietly(status);
  pool.recycle(*this, pooled);
}

RequestPool::~RequestPool() {
  for (const auto& chunk : chunks_) {
    for (size_t slot = 0; slot < kSlotsPerChunk; ++slot) {
      auto* request = std::launder(reinterpret_cast<Request*>(&chunk[slot * lines_per_slot()]));
      if (area_.cleanup != nullptr) area_.cleanup(request->handle());
      request->~Request();
    }
  }
}

Request& RequestPool::lend() {
  if (!can_acquire({})) grow();
  lent_.insert(idle_top_[-1]);
  Request& request = acquire_available({}, Request::Style::kSend);
  request.complete(UCS_OK);
  request.pooled_ = false;
  return request;
}

size_t RequestPool::peek_in_use() const {
  const size_t taken = ucs::peek(idle_end_) - reinterpret_cast<uintptr_t>(ucs::peek(idle_top_));
  return std::min(taken / sizeof(void*), ucs::peek(slots_));
}

[[gnu::noinline]] void RequestPool::grow() {
  Line* chunk = chunks_.emplace_back(std::make_unique<Line[]>(kSlotsPerChunk * lines_per_slot())).get();
  try {
    idle_.resize(chunks_.size() * kSlotsPerChunk);  // Nothing is idle, so the stack may move.
  } catch (...) {
    chunks_.pop_back();
    throw;
  }
  idle_top_ = idle_.data();
  slots_ = idle_.size();
  idle_end_ = reinterpret_cast<uintptr_t>(idle_top_ + slots_);
  for (size_t slot = kSlotsPerChunk; slot-- > 0;) {
    auto* request = new (&chunk[slot * lines_per_slot()]) Request(*this, true);
    if (area_.init != nullptr) area_.init(request->handle());
    *idle_top_++ = request;
  }
}

[[gnu::noinline]] bool RequestPool::reclaim(Request& request) {
  if (lent_.erase(&request) == 0) return false;
  request.pooled_ = true;
  return true;
}

}  // namespace ucp
