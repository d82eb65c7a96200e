// One member's view of its group. A store feeds it, and it turns the changes into events. Any thread may use it.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "sluice/group/card.h"
#include "sluice/group/patience.h"

namespace sluice::detail {

struct Seat {
  unsigned rank = 0, size = 0;
  uint64_t session = 0;
};

class Roster {
 public:
  // For the store. The seat comes first, and once. An empty card is a vacancy.
  void take_seat(const Seat& seat);
  void update(uint64_t rank, std::string_view card);
  // The first end counts.
  void end(GroupEvent::Kind kind, const Status& cause);
  // The store says that every member has joined. Vacancies from then on are events.
  void form();
  // Until then, or until `or_full` and every rank is held. Throws.
  void await_formed(const Patience& patience, bool or_full = false);
  bool formed() const;
  bool leaving() const;

  // Ends the events.
  void begin_leaving();
  // Waits for an event, and returns none once this member is leaving.
  std::optional<GroupEvent> next_event();

  const Seat& seat() const { return seat_; }
  Status ending() const;
  // An error while a member is lost.
  Status absence() const;
  std::vector<Member> members() const;
  // The incarnation and worker address of a living member. The address is left out if the incarnation is `known`.
  Result<std::pair<uint64_t, std::string>> contact(unsigned rank, uint64_t known) const;

 private:
  std::string vacant_ranks() const;
  void report(GroupEvent event);

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Seat seat_;
  std::vector<Card> cards_;
  size_t alive_ = 0;
  bool formed_ = false, leaving_ = false;
  Status ending_;
  std::deque<GroupEvent> events_;
};

}  // namespace sluice::detail
