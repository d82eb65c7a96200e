// The state behind the owners, which is here only so that the data path can be inlined. Not for users.
//
// Each object counts its holders, and holds what it stands on, so owners may be destroyed in any order. The counts are
// not atomic: a worker and all that comes from it belong to one thread at a time.
#pragma once

#include <ucp/api/ucp.h>
#include <sluice/status.hpp>

#include <exception>
#include <functional>
#include <unordered_map>

#pragma GCC visibility push(default)
namespace sluice {

namespace detail {

class WorkerCore;

// A place in a circular list, or the head of one.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  ~Link() { unlink(); }

  bool alone() const { return next_ == this; }
  Link* next() const { return next_; }
  void unlink() {
    next_->previous_ = previous_;
    previous_->next_ = next_;
    next_ = previous_ = this;
  }
  // Moves `item` to the end of this list.
  void push_back(Link& item) {
    item.unlink();
    item.previous_ = std::exchange(previous_, &item);
    item.previous_->next_ = &item;
    item.next_ = this;
  }

 private:
  Link* next_ = this;
  Link* previous_ = this;
};

// Work that runs after libucp's progress call has returned, and so is free to wait.
class Deferred : public Link {
 public:
  virtual ~Deferred() = default;
  virtual void run() = 0;
};

// Runs once a request has finished.
class Waiter : public Deferred {
 public:
  ~Waiter() override { stop_listening(); }
  virtual bool finished() = 0;
  // Makes it finish now.
  virtual void abandon() = 0;

  // A request's user area points at its waiter.
  void listen(WorkerCore& worker, void* request);
  void stop_listening() {
    if (area_ != nullptr) *std::exchange(area_, nullptr) = nullptr;
  }
  static void notify(void* request, ucs_status_t status, void* user_data);

 private:
  WorkerCore* worker_ = nullptr;
  Waiter** area_ = nullptr;
};

// What a request is posted on.
class Owner {
 public:
  explicit Owner(WorkerCore& worker) : worker_(worker) {}
  Owner(const Owner&) = delete;
  virtual ~Owner() = default;

  WorkerCore& worker() const { return worker_; }
  // Makes its requests finish, whatever the peer does. False if it cannot.
  virtual bool abort() { return false; }

  void hold() { ++holders_; }
  void release() {
    if (--holders_ == 0) [[unlikely]]
      destroy();
  }

 private:
  void destroy();

  WorkerCore& worker_;
  size_t holders_ = 0;
};

enum class Kind : uint8_t { kTagReceive, kWithoutBuffer, kWithBuffer, kStreamReceive };

// How a request was posted, in one word, since each store counts.
class Posting {
 public:
  Posting() = default;
  Posting(Owner& owner, Kind kind, bool notifies)
      : bits_(reinterpret_cast<uintptr_t>(&owner) | static_cast<uintptr_t>(kind) | (notifies ? kNotifies : 0)) {}

  Owner& owner() const { return *reinterpret_cast<Owner*>(bits_ & ~(kKind | kNotifies)); }
  Kind kind() const { return static_cast<Kind>(bits_ & kKind); }
  // Whether it has a callback.
  bool notifies() const { return (bits_ & kNotifies) != 0; }

 private:
  static constexpr uintptr_t kKind = 3, kNotifies = 4;
  static_assert(alignof(Owner) > (kKind | kNotifies));

  uintptr_t bits_ = 0;
};

template <typename T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T& object) : object_(&object) { object.hold(); }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept { return std::swap(object_, other.object_), *this; }
  ~Ref() {
    if (object_ != nullptr) object_->release();
  }

  explicit operator bool() const { return object_ != nullptr; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }

 private:
  T* object_ = nullptr;
};

// Counts the progress calls of a wait, to tell when it is time to look at the clock.
class Effort {
 public:
  bool is_spent_after(unsigned events) { return (spent_ += events != 0 ? kBusyTurn : 1) >= kBetweenLooks; }

 private:
  static constexpr unsigned kBusyTurn = 16, kBetweenLooks = 128;

  unsigned spent_ = 0;
};

class WorkerCore final : public Owner {
 public:
  WorkerCore(std::shared_ptr<ucp_context> context, bool may_sleep);
  ~WorkerCore() override;

  [[gnu::always_inline]] unsigned progress() {
    const unsigned events = ucp_worker_progress(handle);
    if (attention_) [[unlikely]]
      return events + run_deferred();
    return events;
  }

  // The start of a wait, which is all of most waits. False if wait_until() must take over.
  template <typename Condition>
  [[gnu::always_inline]] bool spin_until(Condition done) const {
    for (Effort effort;;) {
      const unsigned events = ucp_worker_progress(handle);
      if (attention_) [[unlikely]]
        break;
      if (done()) [[likely]]
        return true;
      if (effort.is_spent_after(events)) break;
    }
    return false;
  }
  // It spins while there is traffic, and then sleeps.
  ucs_status_t wait_until(const std::function<bool()>& done, Duration timeout);
  // For destructors: progress that runs nothing deferred.
  bool run_quietly_until(const std::function<bool()>& done, Duration timeout);
  // False if there is work, or the worker cannot sleep. Otherwise sleep() may follow, from any thread.
  bool arm();
  void sleep(Deadline deadline) const;
  void signal() const;

  void defer(Deferred& work);
  // False if the waiter's request has been made to finish instead, as the worker is closing.
  bool watch(Waiter& waiter, void* request, bool notifies);
  template <typename Function>
  struct Handler {
    WorkerCore& worker;
    Function function;
  };
  ucs_status_t set_handler(uint16_t id, std::shared_ptr<void> handler, ucp_am_recv_callback_t deliver);
  // What libucp calls for a Handler of this type.
  template <typename Function>
  static ucs_status_t on_message(void* arg, const void* header, size_t header_length, void* data, size_t length,
                                 const ucp_am_recv_param_t* param);
  // Drops the user's handlers and ends all that waits, since these may hold the worker.
  void close();

  // Callbacks cost time, so requests get one only once the program has shown that it wants to be told.
  Posting posting(Owner& owner, Kind kind) const { return {owner, kind, tag_posting.notifies()}; }

  ucp_worker_h handle = nullptr;
  ucp_request_param_t params{};
  // What every tagged receive needs, ready made.
  ucp_request_param_t tag_params{};
  ucp_tag_recv_info_t tag_info{};
  Posting tag_posting{*this, Kind::kTagReceive, false};
  size_t backlog = 0;  // Of all endpoints.

 private:
  ucs_status_t route(uint16_t id, ucp_am_recv_callback_t deliver, void* arg) const;
  void keep_exception();
  unsigned run_deferred();
  ucs_status_t pace(const std::function<bool()>& done, Duration timeout, bool quietly);

  bool attention_ = false;
  bool in_handler_ = false;
  bool closed_ = false;
  int event_fd_ = -1;
  Link due_, listening_, polled_;
  std::exception_ptr escaped_;
  std::unordered_map<uint16_t, std::shared_ptr<void>> handlers_;
  std::shared_ptr<ucp_context> context_;
};

class EndpointCore final : public Owner, Deferred {
 public:
  EndpointCore(WorkerCore& worker, ucp_ep_params_t params);
  ~EndpointCore() override;
  bool abort() override;
  void set_failure_handler(std::function<void(Status)> handler);

  ucp_ep_h handle = nullptr;  // Null once aborted.
  ucs_status_t status = UCS_OK;
  std::shared_ptr<size_t> backlog = std::make_shared<size_t>();  // Posted messages may outlive the endpoint.

 private:
  void run() override;

  Ref<WorkerCore> held_;
  std::function<void(Status)> on_failure_;
};

// Where an endpoint keeps its handle, which saves a step on the way to it. Empty, it gives null.
class HandleView {
 public:
  HandleView() = default;
  explicit HandleView(const EndpointCore& core) : place_(&core.handle) {}
  HandleView(HandleView&& other) noexcept : place_(std::exchange(other.place_, &kNone)) {}
  HandleView& operator=(HandleView other) noexcept { return place_ = other.place_, *this; }

  ucp_ep_h get() const { return *place_; }

 private:
  static constexpr ucp_ep* kNone = nullptr;

  const ucp_ep_h* place_ = &kNone;
};

class RemoteCore final : public Owner {
 public:
  explicit RemoteCore(EndpointCore& to) : Owner(to.worker()), endpoint(to) {}
  ~RemoteCore() override;
  bool abort() override { return endpoint->abort(); }

  Ref<EndpointCore> endpoint;
  ucp_rkey_h key = nullptr;
};

}  // namespace detail
}  // namespace sluice
#pragma GCC visibility pop
