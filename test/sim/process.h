// A process with one worker, and its requests. Everything is posted through the C interface.
#pragma once

#include <list>
#include <optional>

#include "test/sim/payload.h"
#include "ucp/core/worker.h"

namespace sim {

class Process;
class Side;

// A request, which checks that it completes exactly once.
struct Op : ucs::Pinned {
  Op(Process& poster, const char* name) : process(poster), what(name) {}

  bool is_over() const { return status != UCS_INPROGRESS; }
  bool succeeded() const { return status == UCS_OK; }

  Process& process;
  const char* what;
  size_t number = 0;
  Payload payload;
  std::function<void(Op&)> then;  // While the buffer is still as the library left it.

  void* request = nullptr;  // Null unless the user holds it.
  ucs_status_t status = UCS_INPROGRESS;
  ucp_tag_recv_info_t info{};
  bool posting = true;    // The call has not returned.
  bool polled = false;    // It has no callback.
  bool released = false;  // Before it completed.
  bool cancelled = false;
  bool is_open_ended = false;         // A receive, whose data may never be sent.
  bool unmatched_is_dropped = false;  // A tag receive, which the worker's end forgets.
  bool outlived_its_user = false;
};

struct Blueprint {
  std::vector<Medium> media;
  size_t budget;
  size_t region_size;
};

class Process : ucs::Pinned {
 public:
  using Call = std::function<void*(ucp_request_param_t&)>;

  Process(size_t host, const Blueprint& blueprint);
  ~Process();

  size_t host() const { return host_; }
  Machine& machine() const { return Network::current().machines[host_]; }
  // Its user may still make calls.
  bool is_alive() const { return alive_; }
  ucp::Worker& worker() const { return *worker_; }

  // Runs a call of the library, in which allocations may fail.
  template <typename Body>
  auto call(Body body) {
    const Running library(&starved);
    return body();
  }

  Op& prepare(const char* what, size_t size = 0, Payload::Layout layout = Payload::Layout::kContiguous);
  // `call` gets parameters with a callback for that style of request, and the buffer's datatype.
  void post(Op& op, ucp::Request::Style style, const Call& call);
  // Cancels a request, or lets go of it.
  void abandon_one();
  // One that is yet to complete, and must.
  const Op* unfinished() const;
  size_t pending() const { return pending_.size(); }
  // Makes sure that the next call gets a request, where a user would have to try again.
  void secure_request() { ucp_request_free(ucp_request_alloc(worker_)); }

  unsigned progress();
  void destroy();

  std::vector<std::byte> address, region, packed_key;
  std::vector<Side*> sides;
  std::function<void()> in_callback;  // What else the user does there.
  bool starved = false;               // An allocation has failed.
  unsigned doubtful_flushes = 0;      // Of the worker, that have reported a loss or may be about to.
  Time stalled_until{};

 private:
  static void on_callback(void* request, ucs_status_t status, Op& op);
  static void conclude(Op& op, ucs_status_t status);

  size_t host_;
  ucp::Context* context_;
  ucp::Worker* worker_;
  ucp_mem_h memory_ = nullptr;
  std::list<Op> ops_;
  std::vector<Op*> pending_;
  bool alive_ = true;
};

}  // namespace sim
