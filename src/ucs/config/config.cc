// Joins the sources of settings to their table.
#include "ucs/config/config.h"

#include <algorithm>
#include <atomic>

#include "ucs/config/options.h"
#include "ucs/config/source.h"
#include "ucs/config/text.h"
#include "ucs/config/value.h"
#include "ucs/log/log.h"

namespace ucs {
namespace {

ucs_status_t apply(const Option& option, const Assignment& assignment, Settings& settings) {
  try {
    option.parse(text::trim(assignment.value), settings);
    return UCS_OK;
  } catch (const value::BadValue& bad) {
    return fail(UCS_ERR_INVALID_PARAM, "invalid value '{}' for {}: {}", assignment.value, assignment.origin,
                bad.what());
  }
}

bool is_log_option(const Option& option) { return option.name.starts_with("LOG_"); }

/// Deals with an assignment to a name that is not in the table.
void review_unknown(const Assignment& assignment, const Settings& settings, std::vector<std::string>& complaints) {
  if (is_foreign_option(assignment.name)) {
    log::debug("{} is an option of UCX that has no effect in Sluice", assignment.origin);
  } else if (settings.warn_unused_env_vars) {
    const std::string nearest = nearest_options(assignment.name);
    complaints.push_back(fmt::format(
        "ignoring {}: there is no such setting; {}", assignment.origin,
        nearest.empty() ? "UCX_WARN_UNUSED_ENV_VARS=n silences this warning" : "did you mean " + nearest + "?"));
  }
}

/// A process often reads the same sources for several contexts, but should complain about them once.
void warn_unless_repeated(const std::vector<std::string>& complaints) {
  static std::atomic<size_t> last_hash{0};
  size_t hash = 0;
  for (const std::string& complaint : complaints) hash += std::hash<std::string>{}(complaint);
  if (last_hash.exchange(hash) == hash) return;
  for (const std::string& complaint : complaints) log::warn("{}", complaint);
}

}  // namespace

ucs_status_t Config::read(const char* env_prefix, const char* filename, Config& out) noexcept try {
  std::vector<std::string> complaints;
  const std::vector<Assignment> assignments =
      collect_assignments(env_prefix != nullptr ? env_prefix : "", filename != nullptr ? filename : "", complaints);

  // Only the assignment that wins is parsed, so a user can override a bad value in a file that is not theirs.
  Settings settings;
  for (const Option& option : options()) {
    const auto winner = std::find_if(assignments.rbegin(), assignments.rend(),
                                     [&](const Assignment& assignment) { return assignment.name == option.name; });
    const ucs_status_t status = winner == assignments.rend() ? UCS_OK : apply(option, *winner, settings);
    if (status != UCS_OK) return status;
    if (option.name == "LOG_FILE") log::configure(settings);  // The last of the log's rows.
  }

  for (const Assignment& assignment : assignments) {
    if (find_option(assignment.name) == nullptr) review_unknown(assignment, settings, complaints);
  }
  warn_unless_repeated(complaints);
  out.settings_ = std::move(settings);
  return UCS_OK;
} catch (const std::exception& e) {
  return fail(UCS_ERR_NO_MEMORY, "cannot read the configuration: {}", e.what());
}

ucs_status_t Config::modify(std::string_view name, std::string_view value) noexcept try {
  std::string bare = text::to_upper(text::trim(name));
  if (bare.starts_with("UCX_")) bare.erase(0, std::string_view("UCX_").size());
  const Assignment assignment{bare, std::string(value), fmt::format("{} in ucp_config_modify", name)};

  const Option* option = find_option(bare);
  if (option == nullptr) {
    std::vector<std::string> complaints;
    review_unknown(assignment, settings_, complaints);
    for (const std::string& complaint : complaints) log::warn("{}", complaint);
    return UCS_OK;
  }
  const ucs_status_t status = apply(*option, assignment, settings_);
  if (status == UCS_OK && is_log_option(*option)) log::configure(settings_);
  return status;
} catch (const std::exception& e) {
  return fail(UCS_ERR_NO_MEMORY, "cannot change the setting {}: {}", name, e.what());
}

void Config::print(FILE* stream, const char* title, ucs_config_print_flags_t flags,
                   std::string_view filter) const noexcept try {
  std::string out;
  if ((flags & UCS_CONFIG_PRINT_HEADER) != 0) out += fmt::format("#\n# {}\n#\n", title != nullptr ? title : "Settings");
  if ((flags & UCS_CONFIG_PRINT_CONFIG) != 0) {
    for (const Option& option : options()) {
      if (fmt::format("UCX_{}", option.name).find(filter) == std::string::npos) continue;
      if ((flags & UCS_CONFIG_PRINT_DOC) != 0) out += fmt::format("\n# {}\n# syntax: {}\n", option.doc, option.syntax);
      const std::string value = option.format(settings_);
      const bool commented = (flags & UCS_CONFIG_PRINT_COMMENT_DEFAULT) != 0 && value == option.format(Settings{});
      out += fmt::format("{}UCX_{}={}\n", commented ? "# " : "", option.name, value);
    }
  }
  std::fputs(out.c_str(), stream);
} catch (const std::exception& e) {
  log::error("cannot print the configuration: {}", e.what());
}

}  // namespace ucs
