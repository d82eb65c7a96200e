// The whole of a terminal's screen, which is as it was again once this object is gone.
#pragma once

#include <termios.h>

#include <chrono>

#include "tools/common/error.h"
#include "ucs/sys/descriptor.h"
#include "ucs/util/list.h"

namespace tools::top {

class Terminal : ucs::Pinned {
 public:
  enum class Event : uint8_t { kTime, kRedraw, kQuit };

  // Whether standard input and output are one that can move its cursor.
  static bool present();

  Terminal();
  ~Terminal() { leave(); }

  size_t height() const;
  // Cuts off what does not fit. The lines are printable ASCII.
  void draw(const Words& lines) const;
  Event wait_until(std::chrono::steady_clock::time_point deadline);

 private:
  void enter() const;
  void leave() const;

  termios original_{};
  ucs::Descriptor signals_;
};

}  // namespace tools::top
