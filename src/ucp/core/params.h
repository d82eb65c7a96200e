// Reading the C interface's parameter structs, whose fields count only if their bit is in field_mask.
// A caller built against older headers has a shorter struct, so a field is not even read without its bit.
#pragma once

#include <cstdint>
#include <type_traits>

namespace ucp {

template <typename Params>
bool has(const Params& params, uint64_t bit) {
  return (params.field_mask & bit) != 0;
}

template <typename Params, typename Field>
Field field_or(const Params& params, uint64_t bit, Field Params::*field, std::type_identity_t<Field> otherwise = {}) {
  return has(params, bit) ? params.*field : otherwise;
}

}  // namespace ucp
