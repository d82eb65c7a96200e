// Text helpers for reading settings. They know ASCII only, since the host program's locale must not change a meaning.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ucs::text {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
std::string to_upper(std::string_view text);

/// The trimmed parts between commas, without the empty ones.
std::vector<std::string_view> split_list(std::string_view text);

/// The parts between spaces and tabs.
std::vector<std::string_view> split_words(std::string_view text);

struct File {
  std::string content{};
  std::string fault{};  ///< Why it could not be read, or empty.
  bool absent = false;  ///< Or in a directory that this user may not look into.
};

/// For a small file of text.
File read_file(const std::string& path);

struct Statement {
  size_t line;
  std::string_view text;
};

/// A file's lines, trimmed, without the empty ones and without comments.
std::vector<Statement> statements(std::string_view content);

std::string join(std::span<const std::string_view> words, std::string_view separator);

/// The number of insertions, deletions, replacements and swaps of neighbours that turn one word into the other.
size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace ucs::text
