// JSON output. nlohmann-json is slow to compile, so only json.cc includes it.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace tools {

struct JsonField {
  std::string name;
  std::variant<std::string, uint64_t, double, bool, std::vector<std::string>> value;
};

// One object on one line, with its fields in this order. Bytes that are not UTF-8 are replaced.
std::string to_json(const std::vector<JsonField>& fields);

}  // namespace tools
