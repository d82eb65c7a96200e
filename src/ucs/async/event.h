// A flag that any thread can raise and that is readable as a descriptor while raised.
#pragma once

#include <sys/eventfd.h>

#include "ucs/sys/descriptor.h"

namespace ucs {

class Event {
 public:
  int fd() const { return descriptor_.get(); }

  void raise() const { eventfd_write(fd(), 1); }

  // Lowers the flag and tells whether it was raised.
  bool take() const {
    eventfd_t count = 0;
    return eventfd_read(fd(), &count) == 0;
  }

 private:
  Descriptor descriptor_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "cannot create an event descriptor"};
};

}  // namespace ucs
