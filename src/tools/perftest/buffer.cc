// Allocates and lays out message buffers.
#include "tools/perftest/buffer.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "tools/common/error.h"

namespace tools::perftest {
namespace {

// Touching more than the machine has would end in the kernel's out-of-memory killer, with no message.
void check_fits_in_memory(const Params& params, size_t slots, size_t slot_size) {
  const auto memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t buffers = size_t{2} * params.threads * slots;
  if (slot_size > memory / buffers) {
    fail(fmt::format("{} buffers of {} bytes do not fit in this host's memory; lower -s{}", buffers, slot_size,
                     slots > 1 ? " or -O" : ""));
  }
}

}  // namespace

Buffer::Buffer(ucp_context_h context, const Params& params, bool iov)
    : context_(context), iov_(iov), count_(iov ? params.pieces.size() : params.size()) {
  const std::vector<size_t> sizes = iov ? params.pieces : std::vector{params.size()};
  const size_t stride = iov ? params.piece_stride : 0;
  const size_t slots = params.slots();
  slot_size_ = stride == 0 ? params.size() : stride * sizes.size();
  check_fits_in_memory(params, slots, slot_size_);

  length_ = std::max<size_t>(slots * slot_size_, 1);
  if (context != nullptr) {
    memory_ = allocate(context, length_, params.map_nonblock ? UCP_MEM_MAP_NONBLOCK : 0);
    base_ = start_of(memory_);
  } else {
    ordinary_ = ucs::Mapping(nullptr, length_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    base_ = ordinary_.get<std::byte>();
  }
  // Untouched pages would all be the kernel's one zero page, which is faster to read than real data.
  std::memset(base_, 0, length_);

  for (size_t slot = 0; slot < slots; ++slot) {
    std::byte* next = start(slot);
    for (const size_t size : sizes) {
      pieces_.push_back({next, size});
      next += stride == 0 ? size : stride;
    }
  }
  if (iov) {
    param_.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE;
    param_.datatype = ucp_dt_make_iov();
  }
  if (params.pass_memh) {
    param_.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    param_.memh = memory_;
  }
}

Buffer::~Buffer() {
  if (memory_ != nullptr) ucp_mem_unmap(context_, memory_);
}

void Buffer::store(size_t slot, Bytes message) {
  for (const ucp_dt_iov_t& piece : pieces(slot)) {
    std::copy_n(message.begin(), piece.length, static_cast<std::byte*>(piece.buffer));
    message = message.subspan(piece.length);
  }
}

void Buffer::verify(size_t slot, const Payload& payload, uint64_t sequence) const {
  size_t offset = 0;
  for (const ucp_dt_iov_t& piece : pieces(slot)) {
    payload.verify(sequence, offset, {static_cast<const std::byte*>(piece.buffer), piece.length});
    offset += piece.length;
  }
}

std::span<const ucp_dt_iov_t> Buffer::pieces(size_t slot) const {
  const size_t each = iov_ ? count_ : 1;
  return {&pieces_[slot * each], each};
}

}  // namespace tools::perftest
