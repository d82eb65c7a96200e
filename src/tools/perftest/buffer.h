// Mapped memory for messages, contiguous or in pieces.
//
// Timed messages all use slot 0. With --verify there is a slot for each operation in flight, so that each can have
// its own contents.
#pragma once

#include <string>
#include <vector>

#include "tools/perftest/params.h"
#include "tools/perftest/payload.h"
#include "ucs/sys/mapping.h"

namespace tools::perftest {

class Buffer {
 public:
  // Without a context, the memory is ordinary.
  Buffer(ucp_context_h context, const Params& params, bool iov);
  Buffer(const Buffer&) = delete;
  ~Buffer();

  // The buffer, count and parameters with which to pass a slot to UCP.
  void* argument(size_t slot) { return iov_ ? &pieces_[slot * count_] : static_cast<void*>(start(slot)); }
  size_t count() const { return count_; }
  const ucp_request_param_t& param() const { return param_; }

  std::byte* start(size_t slot) const { return base_ + slot * slot_size_; }
  Bytes whole() const { return {base_, length_}; }
  std::string pack_key() const { return key_of(context_, memory_); }

  // Copies a whole message into a slot.
  void store(size_t slot, Bytes message);

  // Fails the process unless the slot holds message number `sequence`.
  void verify(size_t slot, const Payload& payload, uint64_t sequence) const;

 private:
  std::span<const ucp_dt_iov_t> pieces(size_t slot) const;

  ucp_context_h context_;
  ucp_mem_h memory_ = nullptr;
  ucs::Mapping ordinary_;
  size_t length_ = 0;
  bool iov_;
  size_t count_;
  size_t slot_size_ = 0;
  std::byte* base_ = nullptr;
  std::vector<ucp_dt_iov_t> pieces_;  // Of every slot in turn; one each if contiguous.
  ucp_request_param_t param_{};
};

}  // namespace tools::perftest
