// The little behaviour that settings have.
#include "ucs/config/settings.h"

#include <algorithm>

#include "ucs/log/sink.h"

namespace ucs {

bool NameList::allows(std::string_view name) const {
  return (std::find(names.begin(), names.end(), name) != names.end()) != negated;
}

void log::configure(const Settings& settings) noexcept {
  set_level(settings.log_level);
  set_file(settings.log_file);
}

}  // namespace ucs
