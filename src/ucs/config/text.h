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

std::string join(std::span<const std::string_view> words, std::string_view separator);

/// The number of insertions, deletions, replacements and swaps of neighbours that turn one word into the other.
size_t edit_distance(std::string_view from, std::string_view to);

}  // namespace ucs::text
