// Shows a worker or an endpoint to its context's Monitor. As its owner's last member, it never shows half of one.
#pragma once

#include "uct/lane.h"

namespace ucp {

class Endpoint;
class Worker;

class Seat : ucs::Pinned {
 public:
  explicit Seat(Worker& worker, Endpoint* endpoint = nullptr);
  ~Seat();

  // Once this returns, the Monitor has done with the lane before.
  void show_lane(const uct::Lane* lane);

 private:
  friend class Monitor;

  Worker& worker_;
  Endpoint* endpoint_;
  const uct::Lane* lane_ = nullptr;
  size_t place_ = 0;
};

}  // namespace ucp
