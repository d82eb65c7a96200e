// Owned file descriptors. A forked child loses all of them at once, so that it can neither take the
// parent's events nor keep a dead parent's connections open.
#pragma once

#include <string_view>
#include <utility>

namespace ucs {

// How many times this process's line of descent has forked. Objects made under another number were
// inherited: they belong to the parent and must be left alone.
unsigned fork_generation();

// Holds that number, and which descriptors are owned. A module adopts its host's before it keeps any Descriptor, so
// that either copy of this code may close what the other has opened.
struct DescriptorRegistry;
DescriptorRegistry& descriptor_registry();
void adopt_descriptor_registry(DescriptorRegistry& registry);

class Descriptor {
 public:
  Descriptor() = default;
  // Takes `fd` over. A negative one gives an empty Descriptor and leaves errno as it is.
  explicit Descriptor(int fd);
  // Takes over the result of a system call, or throws an Error that names `what`.
  Descriptor(int fd, std::string_view what);
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

}  // namespace ucs
