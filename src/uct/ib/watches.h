// What wakes an Engine.
#pragma once

#include <deque>

#include "uct/ib/engine.h"

namespace uct::ib {

// Made and destroyed under the service thread's lock.
struct Engine::Watches {
  explicit Watches(Engine& watched);
  ~Watches();

  Engine& engine;
  ucs::Timer timer;
  std::deque<ucs::Watch> events;
  std::deque<ucs::WatchedDescriptor> devices;
};

}  // namespace uct::ib
