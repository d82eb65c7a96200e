// Facts about this host and process.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace ucs {

// Equal for processes under the same running kernel. Zero if /proc does not tell.
uint64_t boot_id();

// Identifies this process's namespace of a kind such as "net" or "pid". Zero if /proc does not tell.
uint64_t namespace_id(const char* kind);

// Whether /proc numbers processes as this process does.
bool procfs_is_ours();

// False only if the thread was certainly gone, or at rest outside that system call, at some instant of this call.
// Needs procfs_is_ours().
bool thread_may_be_inside(pid_t thread, long system_call);

// From the kernel's generator; fit for secrets.
uint64_t random_word();

}  // namespace ucs
