// Answers `sluice top` and `sluice tune` from a context's service thread, whatever the workers are doing.
// It takes no worker's lock. Its own is held for one page of rows, and wanted only by those who connect or close.
#pragma once

#include <mutex>

#include "ucp/monitor/advisor.h"
#include "ucs/async/service_thread.h"

namespace ucs::monitor {
struct Row;
}

namespace ucp {

class Seat;

class Monitor : ucs::Pinned {
 public:
  // If it can have no socket, the context works on unseen.
  Monitor(ucs::ServiceThread& service, Advisor& advisor);
  ~Monitor();

 private:
  friend class Seat;

  void answer();
  static ucs::monitor::Row row_of(const Seat& seat);

  ucs::ServiceThread& service_;
  Advisor& advisor_;
  std::mutex mutex_;
  std::vector<Seat*> seats_;
  ucs::Descriptor socket_;
  std::optional<ucs::Watch> watch_;
};

}  // namespace ucp
