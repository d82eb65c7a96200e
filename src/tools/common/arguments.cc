#include "tools/common/arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cstring>

#include "ucp/api/ucp_version.h"
#include "ucs/config/text.h"

namespace tools {
namespace {

// Always decimal: CLI11's own conversion reads 010 as octal and wraps -1 round.
bool read_whole(std::string_view text, auto& value) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} && end == text.data() + text.size();
}

}  // namespace

struct Arguments::Parser {
  CLI::Option* add(const std::string& names, const std::string& what, const std::string& help, const Store& store) {
    const auto store_all = [=](const CLI::results_t& values) {
      try {
        for (const std::string& value : values) store(value);
      } catch (const UsageError& error) {
        throw UsageError(fmt::format("{}: {}", names, error.what()));
      }
      return true;
    };
    return app.add_option(names, store_all, help)->type_name(what)->group(group);
  }

  CLI::App app;
  std::string group = "Options";
};

Arguments::Arguments() : parser_(std::make_unique<Parser>()) { parser_->app.set_help_flag(); }

Arguments::Arguments(const std::string& command, const std::string& description, const std::string& footer)
    : parser_(std::make_unique<Parser>()) {
  parser_->app.name(command)->description(description)->footer(footer);
  parser_->app.set_version_flag("--version", fmt::format("{} (Sluice {}), for UCP {}.{}", command, PACKAGE_VERSION,
                                                         UCP_API_MAJOR, UCP_API_MINOR));
}

Arguments::~Arguments() = default;

void Arguments::group(const std::string& title) { parser_->group = title; }

void Arguments::flag(const std::string& names, bool& target, const std::string& help) {
  parser_->app.add_flag(names, target, help)->group(parser_->group);
}

void Arguments::value(const std::string& names, const std::string& what, const std::string& help, const Store& store) {
  CLI::Option* option = parser_->add(names, what, help, store);
  if (!option->get_positional()) option->take_last();
}

void Arguments::each(const std::string& names, const std::string& what, const std::string& help, const Store& store) {
  parser_->add(names, what, help, store)->take_all();
}

bool Arguments::parse(const Words& words) {
  try {
    parser_->app.parse(Words(words.rbegin(), words.rend()));
    return true;
  } catch (const CLI::Success& request) {
    parser_->app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
}

Words Arguments::given_in(const std::string& title) const {
  Words words;
  for (const CLI::Option* option : parser_->app.get_options()) {
    if (option->get_group() != title || option->count() == 0) continue;
    words.push_back(option->get_name());
    if (option->get_expected_min() > 0) words.push_back(option->results().back());
  }
  return words;
}

bool Arguments::given(const std::string& name) const { return parser_->app.count(name) > 0; }

uint64_t to_number(std::string_view text, uint64_t min, uint64_t max) {
  uint64_t value = 0;
  if (!read_whole(text, value) || value < min || value > max) {
    throw UsageError(fmt::format("'{}' is not a whole number from {} to {}", text, min, max));
  }
  return value;
}

double to_real(std::string_view text, double min, double max) {
  double value = 0;
  if (!read_whole(text, value) || !(value >= min && value <= max)) {
    throw UsageError(fmt::format("'{}' is not a number from {:g} to {:g}", text, min, max));
  }
  return value;
}

size_t to_size(std::string_view text) {
  const size_t unit = text.size() < 2 ? std::string_view::npos : std::string_view("kKmMgG").find(text.back());
  const size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit / 2 + 1);
  try {
    return to_number(text.substr(0, text.size() - (shift == 0 ? 0 : 1)), 0, kMaxSize >> shift) << shift;
  } catch (const UsageError&) {
    throw UsageError(fmt::format("'{}' is not a size of up to 1024G, such as 100, 64K or 2M", text));
  }
}

size_t to_choice(std::string_view text, const std::vector<std::string_view>& names) {
  const auto found = std::find(names.begin(), names.end(), ucs::text::to_lower(text));
  if (found == names.end()) throw UsageError(fmt::format("'{}' is not one of: {}", text, fmt::join(names, ", ")));
  return found - names.begin();
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || std::strchr("_-+.,/:", c) != nullptr;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return fmt::format("'{}'", fmt::join(split(word, '\''), "'\\''"));
}

Words split(const std::string& text, char separator) {
  Words parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

}  // namespace tools
