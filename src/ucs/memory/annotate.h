// Tells Valgrind and AddressSanitizer about memory that a pool holds or that another process wrote.
// In an ordinary build these do nothing.
#pragma once

#include <cstddef>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif
#ifdef SLUICE_VALGRIND
#include <valgrind/memcheck.h>
#endif

namespace ucs {

inline void mark_unusable([[maybe_unused]] const void* address, [[maybe_unused]] size_t size) {
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(address, size);
#endif
#ifdef SLUICE_VALGRIND
  VALGRIND_MAKE_MEM_NOACCESS(address, size);
#endif
}

inline void mark_uninitialised([[maybe_unused]] const void* address, [[maybe_unused]] size_t size) {
#ifdef __SANITIZE_ADDRESS__
  ASAN_UNPOISON_MEMORY_REGION(address, size);
#endif
#ifdef SLUICE_VALGRIND
  VALGRIND_MAKE_MEM_UNDEFINED(address, size);
#endif
}

inline void mark_initialised([[maybe_unused]] const void* address, [[maybe_unused]] size_t size) {
#ifdef SLUICE_VALGRIND
  VALGRIND_MAKE_MEM_DEFINED(address, size);
#endif
}

}  // namespace ucs
