#include "tools/common/json.h"

#include <nlohmann/json.hpp>

namespace tools {

std::string to_json(const std::vector<JsonField>& fields) {
  auto object = nlohmann::ordered_json::object();
  for (const JsonField& field : fields) {
    std::visit([&](const auto& value) { object[field.name] = value; }, field.value);
  }
  return object.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace tools
