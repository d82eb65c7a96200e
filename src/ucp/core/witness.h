// How `sluice run` learns whether its program used the library: it names a file, to which each process adds its marks.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

namespace ucp {

inline constexpr const char* kWitnessVariable = "SLUICE_WITNESS";

enum class Use : char { kContext = 'c', kEndpoint = 'e' };

template <Use kUse>
void bear_witness() {
  static std::atomic<bool> told = false;
  const char* path = told.exchange(true) ? nullptr : secure_getenv(kWitnessVariable);
  // On another host the file is absent, or is somebody else's.
  const int file = path != nullptr ? open(path, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
  if (file < 0) return;
  const Use mark = kUse;
  [[maybe_unused]] const ssize_t written = write(file, &mark, 1);
  close(file);
}

}  // namespace ucp
