// Names that clients may keep pointers to for the life of the process.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

namespace ucs {

// No lock, which a fork could leave taken. Threads that race only store a name twice.
inline const char* lasting_text(std::string_view name) {
  struct Name {
    std::string text;
    const Name* next;
  };
  static std::atomic<const Name*> names = nullptr;
  for (const Name* known = names; known != nullptr; known = known->next) {
    if (known->text == name) return known->text.c_str();
  }
  auto* added = new Name{std::string(name), names};
  while (!names.compare_exchange_weak(added->next, added)) {
  }
  return added->text.c_str();
}

}  // namespace ucs
