// Processor hints and barriers.
#pragma once

#include <atomic>
#include <cstddef>

namespace ucs {

inline constexpr size_t kCacheLine = 64;

// Prefetchers fetch lines in pairs, so words with different writers stay this far apart.
inline constexpr size_t kApart = 2 * kCacheLine;

// Inside a spin loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Orders earlier stores before later loads.
inline void full_fence() {
#ifdef __SANITIZE_THREAD__
  // ThreadSanitizer refuses fences. A locked operation is as strong on the processors where it is run.
  static thread_local std::atomic<int> word;
  word.fetch_add(1);
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

// Starts taking a cache line from whichever core holds it.
inline void prefetch_for_write(const void* address) {
#if defined(__x86_64__)
  // The builtin gives a read prefetch unless the build is tied to newer processors; older ones ignore this.
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace ucs
