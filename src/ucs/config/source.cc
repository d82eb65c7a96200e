// The sources of settings. This runs in every ucp_config_read, so the usual case costs a few failed opens and one
// pass over the environment.
#include "ucs/config/source.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "ucs/config/options.h"
#include "ucs/config/text.h"

namespace ucs {
namespace {

constexpr std::string_view kPlainPrefix = "UCX_";

/// In rising order of precedence.
std::vector<std::string> standard_files() {
  static constexpr std::string_view kName = "/ucx.conf";
  std::vector<std::string> paths{"/etc/ucx"};
  if (Dl_info library{}; dladdr(&kName, &library) != 0) {
    const std::string_view path = library.dli_fname;
    if (const size_t slash = path.rfind('/'); slash != std::string_view::npos) {
      paths.push_back(std::string(path.substr(0, slash)) + "/../etc/ucx");
    }
  }
  for (const char* variable : {"HOME", "UCX_CONFIG_DIR"}) {
    if (const char* directory = std::getenv(variable)) paths.emplace_back(directory);
  }
  paths.emplace_back(".");
  for (std::string& path : paths) path += kName;
  return paths;
}

std::string_view strip_quotes(std::string_view value) {
  const bool quoted = value.size() >= 2 && value.front() == value.back() && (value[0] == '"' || value[0] == '\'');
  return quoted ? value.substr(1, value.size() - 2) : value;
}

class Collector {
 public:
  Collector(std::string_view prefix, std::vector<std::string>& complaints)
      : own_prefix_(prefix.empty() ? "" : std::string(prefix) + "_UCX_"), complaints_(complaints) {}

  void add_file(const std::string& path) {
    const text::File file = text::read_file(path);
    if (!file.fault.empty() && !file.absent) complaints_.push_back(fmt::format("ignoring {}: {}", path, file.fault));
    conditional_ = false;
    for (const auto& [line, statement] : text::statements(file.content))
      add_line(statement, fmt::format("{}:{}", path, line));
    finish_source();
  }

  void add_environment() {
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
      const std::string_view variable = *entry;
      const size_t equals = variable.find('=');
      if (equals != std::string_view::npos)
        add(variable.substr(0, equals), variable.substr(equals + 1), "the environment");
    }
    finish_source();
  }

  std::vector<Assignment> take() { return std::move(assignments_); }

 private:
  void add_line(std::string_view line, const std::string& place) {
    if (line.starts_with('[') && line.ends_with(']')) {
      conditional_ = false;
      return;
    }
    if (line.starts_with("export ")) line.remove_prefix(std::string_view("export ").size());
    const size_t equals = line.find('=');
    const std::string name = text::to_upper(text::trim(line.substr(0, equals)));
    if (equals == std::string_view::npos) {
      complaints_.push_back(fmt::format("ignoring {}: expected UCX_NAME=value, found '{}'", place, line));
    } else if (name.starts_with("CPU ") || name.starts_with("PRODUCT ")) {
      conditional_ = true;
    } else if (!name.starts_with(kPlainPrefix) && name.find("_UCX_") == std::string::npos) {
      complaints_.push_back(fmt::format("ignoring {}: the name '{}' does not begin with UCX_", place, name));
    } else if (!conditional_) {
      add(name, strip_quotes(text::trim(line.substr(equals + 1))), place);
    } else if (find_option(std::string_view(name).substr(kPlainPrefix.size())) != nullptr) {
      complaints_.push_back(fmt::format("ignoring {}: sections for one kind of machine are not supported", place));
    }
  }

  void add(std::string_view name, std::string_view value, std::string_view place) {
    const bool own = !own_prefix_.empty() && name.starts_with(own_prefix_);
    if (!own && !name.starts_with(kPlainPrefix)) return;
    (own ? own_ : assignments_)
        .push_back({text::to_upper(name.substr(own ? own_prefix_.size() : kPlainPrefix.size())), std::string(value),
                    fmt::format("{} in {}", name, place)});
  }

  /// Within one source, a name with the program's prefix beats the plain one.
  void finish_source() {
    std::move(own_.begin(), own_.end(), std::back_inserter(assignments_));
    own_.clear();
  }

  std::string own_prefix_;
  std::vector<std::string>& complaints_;
  std::vector<Assignment> assignments_;
  std::vector<Assignment> own_;
  // In UCX's own file, sections that name a CPU or product hold tuning for that hardware only.
  bool conditional_ = false;
};

}  // namespace

std::vector<Assignment> collect_assignments(std::string_view prefix, const std::string& filename,
                                            std::vector<std::string>& complaints) {
  Collector collector(prefix, complaints);
  for (const std::string& path : standard_files()) collector.add_file(path);
  if (!filename.empty()) collector.add_file(filename);
  collector.add_environment();
  return collector.take();
}

}  // namespace ucs
