// Status codes in words.
#pragma once

#include "ucs/type/status.h"

namespace ucs {

/// The text that ucs_status_string gives. For a code without a name it lasts until the thread asks for another such.
const char* status_text(ucs_status_t status) noexcept;

}  // namespace ucs
