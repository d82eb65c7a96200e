// The buffers of one receive queue, each with its work request ready made. A request's id is odd.
#pragma once

#include "ucs/memory/annotate.h"
#include "ucs/sys/cpu.h"
#include "uct/ib/verbs/pinning.h"

namespace uct::ib {

class ReceiveBuffers : ucs::Pinned {
 public:
  ReceiveBuffers(const Device& device, size_t count, size_t size)
      : memory_(device, count * ucs::round_up(size, ucs::kCacheLine)), slots_(count) {
    for (size_t i = 0; i < count; ++i) {
      const auto address = reinterpret_cast<uintptr_t>(memory_.data() + i * ucs::round_up(size, ucs::kCacheLine));
      slots_[i].part = {address, static_cast<uint32_t>(size), memory_.local_key()};
      slots_[i].request = {.wr_id = reinterpret_cast<uintptr_t>(&slots_[i]) + 1,
                           .next = nullptr,
                           .sg_list = &slots_[i].part,
                           .num_sge = 1};
    }
    give_back_all();
  }

  static bool is_receive(const ibv_wc& completion) { return (completion.wr_id & 1) != 0; }
  size_t count() const { return slots_.size(); }

  static ucs::Bytes contents(const ibv_wc& completion) {
    const auto* data = reinterpret_cast<const std::byte*>(slot_of(completion.wr_id).part.addr);
    ucs::mark_initialised(data, completion.byte_len);
    return {data, completion.byte_len};
  }

  void give_back(uint64_t id) {
    ibv_recv_wr& request = slot_of(id).request;
    request.next = std::exchange(unposted_, &request);
    ++unposted_count_;
  }
  // For a queue that holds none of them.
  void give_back_all() {
    take_unposted();
    for (const Slot& slot : slots_) give_back(slot.request.wr_id);
  }

  bool has_batch() const { return unposted_count_ >= kBatch; }
  ibv_recv_wr* take_unposted() {
    unposted_count_ = 0;
    return std::exchange(unposted_, nullptr);
  }

 private:
  static constexpr size_t kBatch = 16;

  struct Slot {
    ibv_recv_wr request;
    ibv_sge part;
  };

  static Slot& slot_of(uint64_t id) { return *reinterpret_cast<Slot*>(id - 1); }

  PinnedBuffer memory_;
  std::vector<Slot> slots_;
  ibv_recv_wr* unposted_ = nullptr;
  size_t unposted_count_ = 0;
};

}  // namespace uct::ib
