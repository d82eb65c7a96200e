#include "ucp/dt/buffer.h"

#include <algorithm>
#include <utility>

#include "ucs/util/error.h"

namespace ucp {
namespace {

size_t iov_size(const ucp_dt_iov_t* entries, size_t count) {
  if (entries == nullptr && count != 0) throw ucs::Error(UCS_ERR_INVALID_PARAM, "the iov list is NULL");
  size_t size = 0;
  for (const ucp_dt_iov_t& entry : std::span(entries, count)) {
    if ((entry.buffer == nullptr && entry.length != 0) || __builtin_add_overflow(size, entry.length, &size)) {
      throw ucs::Error(UCS_ERR_INVALID_PARAM, "iov entry {} has a NULL buffer or an impossible length",
                       &entry - entries);
    }
  }
  return size;
}

}  // namespace

void Buffer::open_slowly(UserData user, Use use) {
  void* data = const_cast<void*>(user.data);
  const GenericType* generic = GenericType::of(user.datatype);
  if (class_of(user.datatype) == UCP_DATATYPE_IOV) {
    size_ = iov_size(static_cast<const ucp_dt_iov_t*>(data), user.count);
    cursor_ = data;
    within_entry_ = 0;
  } else if (class_of(user.datatype) == UCP_DATATYPE_GENERIC && generic != nullptr) {
    cursor_ = use == Use::kPack ? generic->ops.start_pack(generic->context, data, user.count)
                                : generic->ops.start_unpack(generic->context, data, user.count);
    size_ = generic->ops.packed_size(cursor_);
  } else if (class_of(user.datatype) == UCP_DATATYPE_CONTIG) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "the buffer is NULL, or its count of {} is impossible", user.count);
  } else {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "datatype {:#x} is not contiguous, iov or generic", user.datatype);
  }
  datatype_ = user.datatype;
}

// The call may destroy the datatype.
void Buffer::finish_generic() { GenericType::of(std::exchange(datatype_, kBytes))->ops.finish(cursor_); }

std::span<std::byte> Buffer::iov_window() {
  if (is_generic() || left() == 0) return {};
  auto* entry = static_cast<ucp_dt_iov_t*>(cursor_);
  for (; within_entry_ == entry->length; ++entry) within_entry_ = 0;
  cursor_ = entry;
  return {static_cast<std::byte*>(entry->buffer) + within_entry_, entry->length - within_entry_};
}

size_t Buffer::pack_slowly(std::span<std::byte> to) {
  if (is_generic()) {
    const size_t packed = GenericType::of(datatype_)->ops.pack(cursor_, done_, to.data(), to.size());
    done_ += std::min(packed, to.size());
    return std::min(packed, to.size());
  }
  for (auto rest = to; !rest.empty();) {
    const auto from = window();
    const size_t size = std::min(from.size(), rest.size());
    ucs::copy(rest.data(), from.first(size));
    skip(size);
    rest = rest.subspan(size);
  }
  return to.size();
}

ucs_status_t Buffer::unpack_slowly(ucs::Bytes from) {
  if (is_generic() && !from.empty()) {
    const size_t offset = std::exchange(done_, done_ + from.size());
    return GenericType::of(datatype_)->ops.unpack(cursor_, offset, from.data(), from.size());
  }
  while (!from.empty()) {
    const auto to = window();
    const size_t size = std::min(to.size(), from.size());
    ucs::copy(to.data(), from.first(size));
    skip(size);
    from = from.subspan(size);
  }
  return UCS_OK;
}

}  // namespace ucp
