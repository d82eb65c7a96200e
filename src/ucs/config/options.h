// The names of settings: the table of ours, and what to make of any other.
#pragma once

#include <span>

#include "ucs/config/settings.h"

namespace ucs {

/// One setting as a user sees it. Names are in upper case and lack the leading "UCX_".
struct Option {
  std::string_view name;
  std::string_view syntax;
  std::string_view doc;
  /// Throws value::BadValue, and then leaves the settings as they were.
  void (*parse)(std::string_view text, Settings& settings);
  std::string (*format)(const Settings& settings);
};

std::span<const Option> options();

/// Null if the name is not in the table.
const Option* find_option(std::string_view name);

/// Whether a name outside the table is one of UCX's, which has no effect here, rather than a mistake.
bool is_foreign_option(std::string_view name);

/// The variables in the table that are most like the name, as "UCX_A or UCX_B". Empty if none is similar.
std::string nearest_options(std::string_view name);

}  // namespace ucs
