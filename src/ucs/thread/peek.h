// Reading a word that one other thread keeps with plain instructions, for figures that need agree with nothing else.
#pragma once

namespace ucs {

// An aligned word is stored whole on every supported processor, so the value is one that it has had. Making the
// writer's side atomic would turn each of its additions to memory into three instructions.
template <typename T>
[[gnu::no_sanitize_thread, gnu::noinline]] T peek(const T& word) {
  static_assert(sizeof(T) <= sizeof(void*));  // NOLINT(bugprone-sizeof-expression): T may be a pointer.
  return static_cast<const volatile T&>(word);
}

}  // namespace ucs
