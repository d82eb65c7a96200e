// An owner for an object of a C library.
#pragma once

#include <memory>

namespace sluice::detail {

template <auto release>
struct Releaser {
  void operator()(auto* object) const { release(object); }
};

template <typename T, auto release>
using Owned = std::unique_ptr<T, Releaser<release>>;

}  // namespace sluice::detail
