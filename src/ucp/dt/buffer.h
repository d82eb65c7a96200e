// A user's buffer of any datatype, seen as a run of bytes with a cursor.
#pragma once

#include <span>

#include "ucp/api/ucp.h"
#include "ucs/util/bytes.h"

namespace ucp {

// What a generic ucp_datatype_t points to.
struct alignas(UCP_DATATYPE_CLASS_MASK + 1) GenericType {
  ucp_generic_dt_ops_t ops;
  void* context;

  static GenericType* of(ucp_datatype_t datatype) {
    return reinterpret_cast<GenericType*>(datatype & ~ucp_datatype_t{UCP_DATATYPE_CLASS_MASK});
  }
};

inline constexpr ucp_datatype_t kBytes = ucp_dt_make_contig(1);

inline ucp_dt_type class_of(ucp_datatype_t datatype) {
  return static_cast<ucp_dt_type>(datatype & UCP_DATATYPE_CLASS_MASK);
}

// The arguments that name a buffer.
struct UserData {
  const void* data;
  size_t count;
  ucp_datatype_t datatype = kBytes;

  // True for a valid contiguous buffer.
  bool contiguous(size_t& size) const {
    return class_of(datatype) == UCP_DATATYPE_CONTIG &&
           !__builtin_mul_overflow(count, datatype >> UCP_DATATYPE_SHIFT, &size) && (data != nullptr || size == 0);
  }
};

class Buffer {
 public:
  enum class Use : uint8_t { kPack, kUnpack };

  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { close(); }

  // Starts a generic datatype. Throws if the arguments are bad.
  void open(UserData user, Use use) {
    done_ = 0;
    if (user.contiguous(size_)) [[likely]] {
      cursor_ = const_cast<void*>(user.data);
      datatype_ = user.datatype;
    } else {
      open_slowly(user, use);
    }
  }

  // On a buffer that is closed.
  void open_bytes(void* data, size_t size) {
    datatype_ = kBytes;
    cursor_ = data;
    size_ = size;
    done_ = 0;
  }

  // Finishes a generic datatype, once. The sizes stay readable.
  void close() {
    if (is_generic()) [[unlikely]]
      finish_generic();
  }

  size_t size() const { return size_; }
  size_t done() const { return done_; }
  size_t left() const { return size_ - done_; }
  bool is_contiguous() const { return class_of(datatype_) == UCP_DATATYPE_CONTIG; }
  bool is_generic() const { return class_of(datatype_) == UCP_DATATYPE_GENERIC; }
  size_t element_size() const { return is_contiguous() ? datatype_ >> UCP_DATATYPE_SHIFT : 1; }

  // Of a contiguous buffer.
  void* data() const { return cursor_; }
  // The memory at the cursor, as far as it is unbroken. Empty for a generic datatype.
  std::span<std::byte> window() {
    return is_contiguous() ? std::span(static_cast<std::byte*>(cursor_) + done_, left()) : iov_window();
  }
  // Moves the cursor within window().
  void skip(size_t size) {
    done_ += size;
    if (!is_contiguous()) within_entry_ += size;
  }

  // Fills `to`, which is no longer than left(). A generic datatype is called once, and may fall short.
  [[gnu::always_inline]] size_t pack(std::span<std::byte> to) {
    if (!is_contiguous()) return pack_slowly(to);
    ucs::copy(to.data(), ucs::bytes_at(static_cast<std::byte*>(cursor_) + done_, to.size()));
    done_ += to.size();
    return to.size();
  }

  // `from` is no longer than left(). A generic datatype is called once.
  [[gnu::always_inline]] ucs_status_t unpack(ucs::Bytes from) {
    if (!is_contiguous()) [[unlikely]]
      return unpack_slowly(from);
    ucs::copy(static_cast<std::byte*>(cursor_) + done_, from);
    done_ += from.size();
    return UCS_OK;
  }

 private:
  void open_slowly(UserData user, Use use);
  void finish_generic();
  std::span<std::byte> iov_window();
  size_t pack_slowly(std::span<std::byte> to);
  ucs_status_t unpack_slowly(ucs::Bytes from);

  ucp_datatype_t datatype_ = kBytes;
  size_t done_;
  void* cursor_;  // The first byte, the current iov entry, or a generic datatype's state.
  size_t size_ = 0;
  size_t within_entry_;
};

}  // namespace ucp
