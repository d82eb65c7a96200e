// Owned memory mappings, and the nameless sealed files that processes share through them.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <utility>

#include "ucs/sys/descriptor.h"

namespace ucs {

size_t page_size();

// A memory file that nobody can resize, so that no mapping of it can raise a bus error.
Descriptor make_sealed_file(const char* label, size_t size);

class Mapping {
 public:
  Mapping() = default;
  // As mmap, but throws.
  Mapping(void* address, size_t size, int protection, int flags, int fd = -1, size_t offset = 0);
  Mapping(Mapping&& other) noexcept : data_(std::exchange(other.data_, nullptr)), size_(other.size_) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  // Maps the first `size` bytes of a file that may come from a peer: it must be sealed and long enough.
  // A forked child gets the mapping only if it is `inheritable`, and must otherwise never destroy this object.
  static Mapping of_sealed_file(const Descriptor& file, size_t size, int protection = PROT_READ | PROT_WRITE,
                                bool inheritable = false);

  template <typename T = std::byte>
  T* get() const {
    return static_cast<T*>(data_);
  }
  explicit operator bool() const { return data_ != nullptr; }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace ucs
