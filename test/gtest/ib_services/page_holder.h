// Registrars that show what a cache does, and memory to try it on.
#pragma once

#include <gtest/gtest.h>
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cstring>
#include <numeric>
#include <set>

#include "ucs/memory/registration_cache.h"
#include "ucs/memory/watched_mappings.h"
#include "ucs/sys/mapping.h"

namespace services_test {

inline const size_t kPage = ucs::page_size();

struct Pin {
  char* address;
  size_t length;
  unsigned access;
  int slot;
};

// Pins nothing, and remembers everything.
class Ledger : public ucs::Registrar {
 public:
  virtual ~Ledger() { EXPECT_EQ(live.size(), 0); }

  void* pin(void* address, size_t length, unsigned access) override {
    errno = live.size() >= room ? ENOMEM : refusal;
    if (errno != 0) return nullptr;
    auto made = std::make_unique<Pin>(Pin{static_cast<char*>(address), length, access, 0});
    if (!hold(*made)) return nullptr;
    ++pins;
    return *live.insert(made.release()).first;
  }
  void unpin(void* pinned) noexcept override {
    EXPECT_EQ(live.erase(static_cast<Pin*>(pinned)), 1);
    let_go(*std::unique_ptr<Pin>(static_cast<Pin*>(pinned)));
  }

  std::set<Pin*> live;
  size_t pins = 0;
  size_t room = SIZE_MAX;
  int refusal = 0;

 private:
  virtual bool hold(Pin& /*pin*/) { return true; }
  virtual void let_go(Pin& /*pin*/) {}
};

// Really keeps the pages that it was given.
class PageHolder : public Ledger {
 public:
  virtual bool works() const = 0;
  // What an adapter would read there.
  virtual char peek(const ucs::Lease& lease, const char* address) = 0;
};

// Through io_uring, whose registered buffers the kernel pins in the same way as memory regions.
class RingHolder final : public PageHolder {
 public:
  RingHolder() {
    if (!ring_) return;
    const int flags = MAP_SHARED | MAP_POPULATE;
    queues_ = ucs::Mapping(nullptr, kPage, PROT_READ | PROT_WRITE, flags, ring_.get(), IORING_OFF_SQ_RING);
    request_ = ucs::Mapping(nullptr, kPage, PROT_READ | PROT_WRITE, flags, ring_.get(), IORING_OFF_SQES);
    const std::vector<iovec> empty(kSlots);
    works_ = syscall(SYS_io_uring_register, ring_.get(), IORING_REGISTER_BUFFERS, empty.data(), kSlots) == 0;
    room = kSlots;
    std::iota(free_.begin(), free_.end(), 0);
  }

  bool works() const override { return works_; }

  char peek(const ucs::Lease& lease, const char* address) override {
    io_uring_sqe& request = *request_.get<io_uring_sqe>() = {};
    request.opcode = IORING_OP_WRITE_FIXED;
    request.fd = copy_.get();
    request.addr = reinterpret_cast<uintptr_t>(address);
    request.len = 1;
    request.buf_index = static_cast<Pin*>(lease->pinned())->slot;
    ++*field<unsigned>(params_.sq_off.tail);
    while (*field<unsigned>(params_.cq_off.head) == *field<unsigned>(params_.cq_off.tail)) {
      syscall(SYS_io_uring_enter, ring_.get(), 1, 1, IORING_ENTER_GETEVENTS, nullptr, 0);
    }
    const unsigned done = (*field<unsigned>(params_.cq_off.head))++;
    EXPECT_EQ(field<io_uring_cqe>(params_.cq_off.cqes)[done % params_.cq_entries].res, 1);
    char byte = 0;
    EXPECT_EQ(pread(copy_.get(), &byte, 1, 0), 1);
    return byte;
  }

 private:
  static constexpr int kSlots = 64;

  bool hold(Pin& pin) override {
    pin.slot = free_.back();
    if (!set_slot(pin.slot, {pin.address, pin.length})) return false;
    free_.pop_back();
    return true;
  }
  void let_go(Pin& pin) override {
    free_.push_back(pin.slot);
    set_slot(pin.slot, {});
  }

  template <typename T>
  T* field(size_t offset) const {
    return reinterpret_cast<T*>(queues_.get() + offset);
  }

  bool set_slot(int slot, iovec memory) const {
    io_uring_rsrc_update2 update{};
    update.offset = slot;
    update.data = reinterpret_cast<uintptr_t>(&memory);
    update.nr = 1;
    return syscall(SYS_io_uring_register, ring_.get(), IORING_REGISTER_BUFFERS_UPDATE, &update, sizeof update) == 1;
  }

  io_uring_params params_{};
  ucs::Descriptor ring_{static_cast<int>(syscall(SYS_io_uring_setup, 1, &params_))};
  ucs::Descriptor copy_{memfd_create("peek", MFD_CLOEXEC)};
  ucs::Mapping queues_, request_;
  std::vector<int> free_ = std::vector<int>(kSlots);
  bool works_ = false;
};

// A private anonymous mapping that cannot merge with a neighbour.
class Island {
 public:
  explicit Island(size_t pages)
      : size_(pages * kPage), sea_(nullptr, size_ + 2 * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) {
    renew(0, pages);
  }

  char* page(size_t index = 0) const { return sea_.get<char>() + (index + 1) * kPage; }
  size_t size() const { return size_; }
  void renew(size_t first, size_t pages, int flags = MAP_PRIVATE | MAP_ANONYMOUS, int fd = -1) const {
    ASSERT_EQ(mmap(page(first), pages * kPage, PROT_READ | PROT_WRITE, flags | MAP_FIXED | MAP_NORESERVE, fd, 0),
              page(first));
  }

 private:
  size_t size_;
  ucs::Mapping sea_;
};

inline bool kernel_watches_memory() { return ucs::WatchedMappings::share() != nullptr; }

}  // namespace services_test
