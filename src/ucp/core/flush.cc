#include "ucp/core/flush.h"

#include "ucp/core/endpoint.h"
#include "ucp/core/worker.h"
#include "ucp/rma/question.h"
#include "ucs/sys/cpu.h"

namespace ucp {
namespace {

// Asks the peer to confirm the one-sided operations before it, if there are any, and flushes the lane.
class Flush : public Question, uct::Completion {
 public:
  explicit Flush(Endpoint& endpoint) : Question(endpoint) {}
  ~Flush() override {
    if (!under_way_) return;
    --endpoint().flushes_under_way;
    endpoint().on_exchange_over();
  }

  ucs_status_t advance(uct::Lane& lane) override {
    if (!under_way_ && must_wait()) return UCS_ERR_BUSY;
    if (!std::exchange(under_way_, true)) ++endpoint().flushes_under_way;
    // The answer proves that everything before the question has arrived.
    if (!endpoint().rma().confirmed_through(sequence())) return ask(lane, wire::kFlush, 0, {});
    may_fail_over_ = lane.traits().salvageable;
    const ucs_status_t status = lane.flush(uct::FlushMode::kLocal, *this);
    if (status == UCS_INPROGRESS) endpoint().track(*this);
    // The lane has broken, and the endpoint is about to learn whether that is the end.
    return may_fail_over_ && UCS_STATUS_IS_ERR(status) && status != UCS_ERR_NO_RESOURCE ? UCS_ERR_BUSY : status;
  }

  // A broken lane may send it back to the outbox, where later work must not hold it up.
  bool ignores_hold() const override { return under_way_; }
  bool only_confirms() const override { return true; }
  void finish(ucs_status_t status) override { Task::finish(conclude(status)); }

  // The final status, given the operation's own.
  virtual ucs_status_t conclude(ucs_status_t status) {
    const ucs_status_t fault = endpoint().rma().take_fault();
    return status != UCS_OK ? status : fault;
  }

 protected:
  virtual bool must_wait() const {
    return endpoint().awaits_server() || endpoint().offers_to_flush != 0 || endpoint().rma().direct_under_way();
  }

 private:
  // After an error it ends with the endpoint's other work, behind what was posted before it.
  void on_complete(ucs_status_t status) override {
    if (status == UCS_OK || endpoint().peer_left_content()) return finish(UCS_OK);
    if (may_fail_over_) return endpoint().outbox().resubmit_last(*this);
    endpoint().fail(status, "its lane could not be flushed");
  }

  bool under_way_ = false;
  bool may_fail_over_ = false;
};

class Close final : public Flush {
 public:
  using Flush::Flush;

  bool must_wait() const override { return endpoint().mid_exchange() || Flush::must_wait(); }

  ucs_status_t conclude(ucs_status_t status) override {
    status = Flush::conclude(status);
    endpoint().release();
    return status;
  }
};

// Owns itself.
class WorkerFlush final : public ucs::Callback {
 public:
  WorkerFlush(Worker& worker, Request& request) : worker_(worker), request_(request) {}

  void expect_part() { ++parts_; }

  void end_part(ucs_status_t status) {
    // An endpoint that the user closed by force is simply no longer there.
    if (status_ == UCS_OK && status != UCS_ERR_CANCELED) status_ = status;
    if (--parts_ == 0) worker_.defer(*this);
  }

  void run() override {
    if (worker_.discards().count() != 0) return worker_.discards().when_none(*this);
    Request& request = request_;
    const ucs_status_t status = status_;
    delete this;
    request.complete(status);
  }

 private:
  Worker& worker_;
  Request& request_;
  size_t parts_ = 0;
  ucs_status_t status_ = UCS_OK;
};

class FlushPart final : public Flush {
 public:
  FlushPart(Endpoint& endpoint, WorkerFlush& whole) : Flush(endpoint), whole_(whole) { whole_.expect_part(); }

  ucs_status_t conclude(ucs_status_t status) override {
    // The peer of an endpoint that no user holds may hang up at any time.
    const bool hung_up = status == UCS_ERR_CONNECTION_RESET && !endpoint().ended_while_held();
    whole_.end_part(Flush::conclude(hung_up ? UCS_OK : status));
    return status;
  }

 private:
  WorkerFlush& whole_;
};

// Waking costs one slow send, which a busy endpoint that is always found flushed pays only this seldom.
constexpr uint8_t kIdleFlushesBeforeRest = 16;

void rest(Endpoint& endpoint) {
  endpoint.idle_flushes = 0;
  if (endpoint.outbox().has_replies()) return;
  endpoint.outbox().rest();
  endpoint.ucs::Link<InUse>::unlink();
}

ucs_status_t start(Endpoint& endpoint, Flush& flush, Request* request) {
  endpoint.connect();
  ucs_status_t status = endpoint.outbox().submit(flush);
  if (status != UCS_INPROGRESS) {
    status = flush.conclude(status);
    flush.destroy();
  } else if (request != nullptr) {
    flush.report_to(*request);
  }
  return status;
}

}  // namespace

ucs_status_t flush_if_idle(Endpoint& endpoint) {
  ucs::full_fence();  // For puts into mapped memory.
  // Clients flush to learn whether they were accepted.
  if (endpoint.needs_flush() || endpoint.awaits_server()) return UCS_INPROGRESS;
  const ucs_status_t fault = endpoint.rma().take_fault();
  return fault != UCS_OK ? fault : endpoint.idle_flush_status();
}

ucs_status_t flush_endpoint(Endpoint& endpoint, Request& request) {
  const ucs_status_t status = flush_if_idle(endpoint);
  return status == UCS_INPROGRESS ? start(endpoint, Task::make<Flush>(endpoint), &request) : status;
}

ucs_status_t flush_worker(Worker& worker, Request& request) {
  ucs::full_fence();
  WorkerFlush* whole = nullptr;
  const auto need_whole = [&] {
    if (whole != nullptr) return;
    whole = new WorkerFlush(worker, request);
    whole->expect_part();  // This call's own, so that it cannot end before the last part has begun.
  };
  ucs_status_t status = UCS_OK;
  try {
    auto& in_use = worker.endpoints().in_use();
    for (auto next = in_use.begin(); next != in_use.end();) {
      Endpoint& endpoint = *next++;
      if (endpoint.needs_flush()) {
        endpoint.idle_flushes = 0;
        need_whole();
        start(endpoint, Task::make<FlushPart>(endpoint, *whole), nullptr);
      } else if (status == UCS_OK) {
        status = endpoint.rma().take_fault();
        if (++endpoint.idle_flushes >= kIdleFlushesBeforeRest) rest(endpoint);
      }
    }
    if (worker.discards().count() != 0) need_whole();
  } catch (...) {
    status = ucs::report_exception("worker flush");
  }
  if (whole == nullptr) return status;
  whole->end_part(status);
  return UCS_INPROGRESS;
}

ucs_status_t flush_and_close(Endpoint& endpoint, Request& request) {
  ucs::full_fence();
  if (endpoint.needs_flush() || endpoint.mid_exchange()) {
    Flush& close = Task::make<Close>(endpoint);
    endpoint.begin_closing();
    return start(endpoint, close, &request);
  }
  const ucs_status_t fault = endpoint.rma().take_fault();
  endpoint.release();
  return fault;
}

}  // namespace ucp
