// What a group needs from the place where its members meet. A store serves one attempt to join, and destroying it
// leaves the group. Its calls throw, and after join() any thread may make them.
#pragma once

#include "sluice/group/roster.h"

namespace sluice::detail {

class Store {
 public:
  virtual ~Store() = default;

  // Takes a seat, and keeps the roster up to date from then on. Returns once the group has formed.
  // An error for which is_passing() holds calls for another attempt.
  virtual void join(std::string_view card, const Patience& patience) = 0;

  // Returns the key's value, which is an earlier one if there was any and `overwrite` is false.
  virtual std::string put(std::string_view key, std::string_view value, bool overwrite, const Patience& patience) = 0;
  virtual std::optional<std::string> get(std::string_view key, bool wait, const Patience& patience) = 0;

  // How often the barrier has opened. A lost member's arrival no longer counts.
  virtual uint64_t rounds_passed(std::string_view barrier, const Patience& patience) = 0;
  // Returns once more rounds than `round` have passed.
  virtual void arrive(std::string_view barrier, uint64_t round, const Patience& patience) = 0;
};

inline bool is_passing(ucs_status_t code) {
  return code == UCS_ERR_UNREACHABLE || code == UCS_ERR_CONNECTION_RESET || code == UCS_ERR_ENDPOINT_TIMEOUT ||
         code == UCS_ERR_BUSY;
}

// The rules of admission that both stores apply. They throw.
void check_session(uint64_t claimed, uint64_t current);
void check_seat(std::optional<unsigned> rank, std::optional<unsigned> claimed_size, uint64_t size);

// Fills in what the environment gives, and throws if the result is unusable.
GroupOptions completed(GroupOptions options);

std::unique_ptr<Store> make_coordinator_store(const GroupOptions& options, Roster& roster);
std::unique_ptr<Store> make_etcd_store(const GroupOptions& options, Roster& roster);

}  // namespace sluice::detail
