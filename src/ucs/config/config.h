// Settings as a program reads, changes and prints them. No call throws; each failure is logged once, here.
#pragma once

#include <cstdio>

#include "ucs/config/settings.h"
#include "ucs/type/status.h"

namespace ucs {

/// Holds the defaults until it is read into. Reading, and changing a log setting, also configure the process's log.
class Config {
 public:
  /// Applies, each over the last: defaults, the ucx.conf files, `filename`, UCX_*, and <env_prefix>_UCX_*.
  /// Either argument may be null. On failure `out` is unchanged.
  [[nodiscard]] static ucs_status_t read(const char* env_prefix, const char* filename, Config& out) noexcept;

  /// Changes one setting, named with or without "UCX_". Clients set options of UCX's that we lack and give up on an
  /// error, so only a bad value for one of ours fails.
  [[nodiscard]] ucs_status_t modify(std::string_view name, std::string_view value) noexcept;

  /// Writes what reads back as a configuration file. `title` may be null. Only names that contain `filter` are written.
  void print(FILE* stream, const char* title, ucs_config_print_flags_t flags,
             std::string_view filter = {}) const noexcept;

  const Settings& settings() const { return settings_; }

 private:
  Settings settings_;
};

}  // namespace ucs
