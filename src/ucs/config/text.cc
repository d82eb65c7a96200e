// Text helpers for reading settings.
#include "ucs/config/text.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <numeric>

namespace ucs::text {
namespace {

// UCX's complete documented file is about 200 KiB. The limit stops at once on a path such as /dev/zero.
constexpr size_t kMaxFileSize = size_t{4} << 20;

/// Drops a comment that begins the line or follows a space.
std::string_view strip_comment(std::string_view line) {
  for (size_t at = line.find_first_of("#;"); at != std::string_view::npos; at = line.find_first_of("#;", at + 1)) {
    if (at == 0 || line[at - 1] == ' ' || line[at - 1] == '\t') return line.substr(0, at);
  }
  return line;
}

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

std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  while (!(text = trim(text)).empty()) {
    words.push_back(text.substr(0, text.find_first_of(" \t")));
    text.remove_prefix(words.back().size());
  }
  return words;
}

File read_file(const std::string& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) {
    const int error = errno;
    return {.fault = std::strerror(error), .absent = error == ENOENT || access(path.c_str(), F_OK) != 0};
  }
  std::string content;
  std::array<char, 4096> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    content.append(block.data(), count);
    if (content.size() > kMaxFileSize) return {.fault = "it is too large for a configuration file"};
  }
  if (std::ferror(file.get()) != 0) return {.fault = std::strerror(errno)};
  if (content.find('\0') != std::string::npos) return {.fault = "it is not plain text; save it as UTF-8"};
  return {.content = std::move(content)};
}

std::vector<Statement> statements(std::string_view content) {
  std::vector<Statement> found;
  if (content.starts_with("\xEF\xBB\xBF")) content.remove_prefix(3);
  for (size_t number = 1; !content.empty(); ++number) {
    const std::string_view line = content.substr(0, content.find_first_of("\r\n"));
    content.remove_prefix(line.size());
    content.remove_prefix(content.starts_with("\r\n") ? 2 : std::min<size_t>(1, content.size()));
    if (const std::string_view text = trim(strip_comment(line)); !text.empty()) found.push_back({number, text});
  }
  return found;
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
