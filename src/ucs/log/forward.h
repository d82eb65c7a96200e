// The one private symbol between Sluice's libraries: libucs defines it, and the others refer to it weakly. It is null
// when libucs is absent or is UCX's own, so libucp loads either way.
#pragma once

#include "ucs/config/types.h"

/// Offers a line to the handlers of ucs_log_push_handler. Returns true if one of them consumed it.
extern "C" [[gnu::weak, gnu::visibility("default")]] bool sluice_log_forward(ucs_log_level_t level,
                                                                             ucs_log_level_t threshold,
                                                                             const char* message) noexcept;
