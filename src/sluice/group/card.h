// What a member tells the others about itself.
#pragma once

#include <sluice/group.hpp>

namespace sluice::detail {

struct Card {
  static constexpr size_t kMostPacked = size_t{256} << 10;

  // This process's, with its topology. All three throw.
  static Card of_this_process(std::string worker_address, std::string info);
  static Card unpack(std::string_view packed);
  std::string packed() const;

  uint64_t incarnation = 0;  // Random, and not 0.
  std::string worker_address;
  Member member;
};

// From 1 to 2^63 - 1, and unpredictable.
uint64_t random_id();

}  // namespace sluice::detail
