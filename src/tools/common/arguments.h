// Command lines. CLI11 is slow to compile, so only arguments.cc includes it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "tools/common/error.h"

namespace tools {

// Declare each option, then parse. Names are such as "-n", "--count" or "-n,--count"; one without a dash is positional.
class Arguments {
 public:
  // It may throw UsageError, to which the option's name is added.
  using Store = std::function<void(const std::string&)>;

  // Has -h, --help and --version.
  Arguments(const std::string& command, const std::string& description, const std::string& footer = "");
  // Has no options of its own, for words that come from elsewhere than the command line.
  Arguments();
  ~Arguments();

  // The heading in the help of the options that follow. An empty one hides them.
  void group(const std::string& title);
  void flag(const std::string& names, bool& target, const std::string& help);
  // Stores the last value given, or with each() every one.
  void value(const std::string& names, const std::string& what, const std::string& help, const Store& store);
  void each(const std::string& names, const std::string& what, const std::string& help, const Store& store);

  // Returns false if it printed the help or the version instead. Throws UsageError.
  bool parse(const Words& words);

  // After parsing: the options of a group that were given, as words that would give them again.
  Words given_in(const std::string& title) const;
  bool given(const std::string& name) const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

// Each of these throws UsageError, saying what was expected.
uint64_t to_number(std::string_view text, uint64_t min, uint64_t max);
double to_real(std::string_view text, double min, double max);
// With K, M or G for powers of 1024, up to kMaxSize.
size_t to_size(std::string_view text);
// The position of the name, whatever its letter case.
size_t to_choice(std::string_view text, const std::vector<std::string_view>& names);

// Far beyond any real use, and small enough that products cannot overflow.
inline constexpr uint64_t kMaxSize = uint64_t{1} << 40;

// Quoted, if a shell would not take it as it is.
std::string shell_word(const std::string& word);

// Keeps the empty parts.
Words split(const std::string& text, char separator);

}  // namespace tools
