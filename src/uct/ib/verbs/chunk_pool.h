// Registered memory for what lanes send. A chunk returns to its pool when nothing refers to it. Not thread-safe.
#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <deque>

#include "uct/ib/verbs/pinning.h"

namespace uct::ib {

class ChunkPool;

struct Chunk {
  static constexpr size_t kSize = 16896;

  std::byte* data;
  uint32_t key;
  uint32_t references;
  ChunkPool* pool;
  Chunk* next_free;
};

using ChunkRef = boost::intrusive_ptr<Chunk>;

// Some bytes of a chunk.
struct Slice {
  ChunkRef chunk;
  std::byte* data = nullptr;
  uint32_t size = 0;

  // For one that has no chunk.
  [[gnu::always_inline]] void fill(const ChunkRef& from, std::byte* first, size_t length) {
    if (chunk || !from) __builtin_unreachable();
    chunk = from;
    data = first;
    size = length;
  }
  ucs::Bytes bytes() const { return {data, size}; }
  bool is_followed_by(const ChunkRef& other, const std::byte* next) const {
    return data + size == next && chunk == other;
  }
};

class ChunkPool : ucs::Pinned {
 public:
  // Throws if there is no memory even for the first few.
  explicit ChunkPool(const Device& device);

  bool has_chunk() { return free_ != nullptr || try_to_grow(); }
  // Null if there is none for now.
  ChunkRef take() { return has_chunk() ? std::exchange(free_, free_->next_free) : nullptr; }
  // After a refusal it does not ask the kernel again until this is called.
  void allow_growth() { refused_ = false; }

 private:
  friend void intrusive_ptr_release(Chunk* chunk);

  void grow();
  bool try_to_grow();

  const Device& device_;
  size_t chunks_per_slab_;
  std::vector<PinnedBuffer> slabs_;
  std::deque<Chunk> chunks_;
  Chunk* free_ = nullptr;
  bool refused_ = false;
};

inline void intrusive_ptr_add_ref(Chunk* chunk) { ++chunk->references; }
inline void intrusive_ptr_release(Chunk* chunk) {
  if (--chunk->references == 0) chunk->next_free = std::exchange(chunk->pool->free_, chunk);
}

// Fills chunks from front to back.
class ChunkCursor {
 public:
  // Where the next `size` bytes go, or null if the pool has no chunk.
  [[gnu::always_inline]] std::byte* fit(size_t size, ChunkPool& pool) {
    return size <= left() ? next_ : start_chunk(pool);
  }
  void advance(size_t size) { next_ += size; }
  void release() { *this = {}; }

  const ChunkRef& chunk() const { return chunk_; }
  std::byte* next() const { return next_; }
  size_t left() const { return end_ - next_; }

 private:
  std::byte* start_chunk(ChunkPool& pool);

  ChunkRef chunk_;
  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
};

}  // namespace uct::ib
