// Unfinished work on an endpoint. A task lives in its worker's pool, and is on one of its endpoint's
// lists until it finishes, so that the endpoint's end can finish it.
#pragma once

#include <utility>

#include "ucp/core/request.h"
#include "ucs/memory/pool.h"
#include "uct/lane.h"

namespace ucp {

class Endpoint;

ucs::Pool& pool_of(Endpoint& endpoint);
size_t& unfinished_tasks_of(Endpoint& endpoint);

class Task : public ucs::Link<Task>, ucs::Pinned {
 public:
  // T's constructor gets the endpoint first. `extra` bytes follow the object.
  template <typename T, typename... Args>
  [[gnu::always_inline]] static T& make_with_extra(size_t extra, Endpoint& endpoint, Args&&... args) {
    ucs::Pool& pool = pool_of(endpoint);
    void* memory = pool.allocate(sizeof(T) + extra);
    try {
      T* task = new (memory) T(endpoint, std::forward<Args>(args)...);
      task->size_ = sizeof(T) + extra;
      return *task;
    } catch (...) {
      pool.release(memory, sizeof(T) + extra);
      throw;
    }
  }
  template <typename T, typename... Args>
  [[gnu::always_inline]] static T& make(Endpoint& endpoint, Args&&... args) {
    return make_with_extra<T>(0, endpoint, std::forward<Args>(args)...);
  }

  void report_to(Request& request) { request_ = &request; }

  bool has_request() const { return request_ != nullptr; }
  // Whether the user will see its status.
  bool observed() const { return has_request() && !request_->released(); }

  // The user would like it to end soon, one way or the other. Runs no callback.
  virtual void cancel() {}

  // Destroys the task, and then completes its request if it has one.
  virtual void finish(ucs_status_t status) {
    Request* request = request_;
    destroy();
    if (request != nullptr) request->complete(status);
  }

  void destroy() {
    ucs::Pool& pool = pool_;
    const size_t size = size_;
    void* memory = dynamic_cast<void*>(this);
    this->~Task();
    pool.release(memory, size);
  }

 protected:
  explicit Task(Endpoint& endpoint) : endpoint_(endpoint), pool_(pool_of(endpoint)) { ++unfinished_tasks_of(endpoint); }
  virtual ~Task() { --unfinished_tasks_of(endpoint_); }

  // finish(), for a task that knows its final type and has no extra bytes.
  template <typename Self>
  [[gnu::always_inline]] void finish_as(ucs_status_t status) {
    Request* request = request_;
    ucs::Pool& pool = pool_;
    auto* self = static_cast<Self*>(this);
    self->Self::~Self();
    pool.release(self, sizeof(Self));
    if (request != nullptr) request->complete(status);
  }

  Endpoint& endpoint() const { return endpoint_; }

 private:
  Endpoint& endpoint_;
  ucs::Pool& pool_;
  Request* request_ = nullptr;
  size_t size_ = 0;
};

// A task that writes to the lane, in its turn.
class Operation : public Task, public ucs::Link<Operation> {
 public:
  // Sends what it can, runs no callback of the user's but a datatype's, and returns one of:
  //   UCS_ERR_NO_RESOURCE  the lane is full;
  //   UCS_ERR_BUSY         it keeps its place and holds back those behind it, until Outbox::pump();
  //   UCS_INPROGRESS       it gives up its place, and has put itself on another list;
  //   anything else        it is over, and the caller finishes it.
  virtual ucs_status_t advance(uct::Lane& lane) = 0;

  // Whether one advance() would either finish it or do nothing.
  virtual bool all_or_nothing() const { return false; }
  // Whether it may start while the outbox is held.
  virtual bool ignores_hold() const { return false; }

  bool resubmitted = false;

 protected:
  using Task::Task;
};

}  // namespace ucp
