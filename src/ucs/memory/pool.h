// Recycles blocks by power-of-two size, so that steady traffic never reaches the allocator.
// Each size keeps a bounded stock, so a flood's memory goes back to the system. Not thread-safe.
#pragma once

#include <array>
#include <bit>
#include <new>

#include "ucs/memory/annotate.h"
#include "ucs/util/list.h"

namespace ucs {

class Pool : Pinned {
 public:
  Pool() = default;
  ~Pool() {
    for (Stock& stock : stocks_) {
      while (stock.top != nullptr) ::operator delete(stock.pop());
    }
  }

  // What a block of `size` bytes really occupies.
  static size_t footprint(size_t size) { return size > kLargest ? size : size_t{1} << order_of(size); }

  // `size` is not zero. Throws std::bad_alloc.
  [[gnu::always_inline]] void* allocate(size_t size) {
    if (size > kLargest) return ::operator new(size);
    Stock& stock = stocks_[order_of(size) - kSmallestOrder];
    if (stock.top == nullptr) return ::operator new(footprint(size));
    void* block = stock.pop();
    mark_uninitialised(block, size);
    return block;
  }

  // Whether allocate() is sure to succeed, for a size that is recycled.
  bool has_spare(size_t size) const { return stocks_[order_of(size) - kSmallestOrder].top != nullptr; }

  [[gnu::always_inline]] void release(void* block, size_t size) {
    if (size <= kLargest) {
      Stock& stock = stocks_[order_of(size) - kSmallestOrder];
      if (stock.count < kStockBlocks || stock.count * footprint(size) < kStockBytes) {
        stock.top = new (block) Spare{stock.top};
        ++stock.count;
        mark_unusable(stock.top + 1, footprint(size) - sizeof(Spare));
        return;
      }
    }
    ::operator delete(block);
  }

 private:
  static constexpr unsigned kSmallestOrder = 6;
  static constexpr unsigned kLargestOrder = 17;
  static constexpr size_t kLargest = size_t{1} << kLargestOrder;
  // Each size keeps whichever is more.
  static constexpr size_t kStockBytes = size_t{2} << 20;
  static constexpr size_t kStockBlocks = 64;

  struct Spare {
    Spare* next;
  };

  struct Stock {
    Spare* top = nullptr;
    size_t count = 0;

    void* pop() {
      Spare* block = top;
      top = block->next;
      --count;
      return block;
    }
  };

  static unsigned order_of(size_t size) { return std::bit_width((size - 1) | ((size_t{1} << kSmallestOrder) - 1)); }

  std::array<Stock, kLargestOrder - kSmallestOrder + 1> stocks_;
};

}  // namespace ucs
