// Text helpers for reading settings.
#include "ucs/config/text.h"

#include <algorithm>
#include <numeric>

namespace ucs::text {
namespace {

/// Maps the 26 letters that start at `from` to those that start at `to`.
std::string shift_letters(std::string_view text, char from, char to) {
  std::string result(text);
  for (char& c : result) {
    if (c >= from && c < from + 26) c = static_cast<char>(c - from + to);
  }
  return result;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string to_lower(std::string_view text) { return shift_letters(text, 'A', 'a'); }

std::string to_upper(std::string_view text) { return shift_letters(text, 'a', 'A'); }

std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find(',', begin), text.size());
    const std::string_view part = trim(text.substr(begin, end - begin));
    if (!part.empty()) parts.push_back(part);
    begin = end + 1;
  }
  return parts;
}

std::string join(std::span<const std::string_view> words, std::string_view separator) {
  std::string result;
  for (const std::string_view word : words) {
    if (!result.empty()) result += separator;
    result += word;
  }
  return result;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  // Three rows of the usual table suffice: a swap looks two rows back.
  std::vector<size_t> older(to.size() + 1);
  std::vector<size_t> previous(older);
  std::vector<size_t> row(older);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace ucs::text
