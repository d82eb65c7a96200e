#include "uct/ib/verbs/chunk_pool.h"

#include "ucs/log/log.h"

namespace uct::ib {
namespace {

constexpr size_t kMostSlabs = 128;

}  // namespace

ChunkPool::ChunkPool(const Device& device) : device_(device), chunks_per_slab_(must_be_frugal() ? 8 : 32) { grow(); }

void ChunkPool::grow() {
  const PinnedBuffer& slab = slabs_.emplace_back(device_, chunks_per_slab_ * Chunk::kSize);
  for (size_t i = 0; i < chunks_per_slab_; ++i) {
    free_ = &chunks_.emplace_back(Chunk{slab.data() + i * Chunk::kSize, slab.local_key(), 0, this, free_});
  }
}

bool ChunkPool::try_to_grow() {
  if (refused_ || slabs_.size() == kMostSlabs) return false;
  try {
    grow();
  } catch (const std::exception& error) {
    refused_ = true;
    ucs::log::diag("sends wait for buffers: {}", error.what());
  }
  return free_ != nullptr;
}

[[gnu::noinline]] std::byte* ChunkCursor::start_chunk(ChunkPool& pool) {
  release();
  chunk_ = pool.take();
  if (!chunk_) return nullptr;
  end_ = chunk_->data + Chunk::kSize;
  return next_ = chunk_->data;
}

}  // namespace uct::ib
