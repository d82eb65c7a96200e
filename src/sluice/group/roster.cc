#include "sluice/group/roster.h"

#include "sluice/core/failure.h"

namespace sluice::detail {
namespace {

Status lost(unsigned rank) { return failure(UCS_ERR_CONNECTION_RESET, "rank {} has died or left", rank); }

}  // namespace

void Roster::take_seat(const Seat& seat) {
  const std::lock_guard held(mutex_);
  seat_ = seat;
  cards_.resize(seat.size);
}

void Roster::update(uint64_t rank, std::string_view card) {
  Result<Card> read = card.empty() ? Card() : attempt([&] { return Card::unpack(card); });
  if (!read.ok()) {
    return end(GroupEvent::Kind::kStoreLost,
               failure(UCS_ERR_UNSUPPORTED, "the slot of rank {} is unreadable: {}", rank, read.status().message()));
  }
  const std::lock_guard held(mutex_);
  if (rank >= cards_.size() || !ending_.ok()) return;
  Card& known = cards_[rank];
  if (known.member.alive && known.incarnation == read->incarnation) return;
  if (std::exchange(known.member.alive, false)) {
    --alive_;
    report({GroupEvent::Kind::kMemberLost, static_cast<unsigned>(rank), lost(rank)});
  }
  if (card.empty()) return;
  known = std::move(read).value();
  known.member.alive = true;
  report({GroupEvent::Kind::kMemberReplaced, static_cast<unsigned>(rank), {}});
  if (++alive_ == cards_.size()) changed_.notify_all();
}

void Roster::form() {
  const std::lock_guard held(mutex_);
  if (std::exchange(formed_, true)) return;
  for (unsigned rank = 0; rank < cards_.size(); ++rank) {
    if (!cards_[rank].member.alive) report({GroupEvent::Kind::kMemberLost, rank, lost(rank)});
  }
  changed_.notify_all();
}

void Roster::end(GroupEvent::Kind kind, const Status& cause) {
  const std::lock_guard held(mutex_);
  if (!ending_.ok()) return;
  ending_ = cause;
  report({kind, seat_.rank, cause});
  changed_.notify_all();
}

void Roster::report(GroupEvent event) {
  if (!formed_ || leaving_) return;
  events_.push_back(std::move(event));
  changed_.notify_all();
}

void Roster::await_formed(const Patience& patience, bool or_full) {
  std::unique_lock held(mutex_);
  const auto reached = [&] { return formed_ || (or_full && alive_ == cards_.size()); };
  while (!changed_.wait_for(held, patience.slice(), [&] { return reached() || !ending_.ok(); })) {
    const std::string obstacle = alive_ == cards_.size() ? "every rank is held, but not every holder answers"
                                                         : fmt::format("{} of {} members have joined; no word of {}",
                                                                       alive_, cards_.size(), vacant_ranks());
    held.unlock();
    patience.check(obstacle);
    held.lock();
  }
  if (reached()) return;
  // Whatever else has happened, another attempt may fare better.
  fail(ending_.code() == UCS_ERR_UNSUPPORTED ? UCS_ERR_UNSUPPORTED : UCS_ERR_CONNECTION_RESET, "{}", ending_.message());
}

std::string Roster::vacant_ranks() const {
  constexpr size_t kLongest = 60;
  std::string list;
  for (size_t rank = 0; rank < cards_.size(); ++rank) {
    if (cards_[rank].member.alive) continue;
    if (list.size() > kLongest) return list + " and more";
    list += fmt::format("{} {}", list.empty() ? "rank" : ",", rank);
  }
  return list;
}

bool Roster::formed() const {
  const std::lock_guard held(mutex_);
  return formed_;
}

bool Roster::leaving() const {
  const std::lock_guard held(mutex_);
  return leaving_;
}

void Roster::begin_leaving() {
  const std::lock_guard held(mutex_);
  leaving_ = true;
  changed_.notify_all();
}

std::optional<GroupEvent> Roster::next_event() {
  std::unique_lock held(mutex_);
  changed_.wait(held, [this] { return leaving_ || !events_.empty(); });
  if (leaving_) return std::nullopt;
  GroupEvent event = std::move(events_.front());
  events_.pop_front();
  return event;
}

Status Roster::ending() const {
  const std::lock_guard held(mutex_);
  return ending_;
}

Status Roster::absence() const {
  const std::lock_guard held(mutex_);
  return alive_ == cards_.size() ? Status()
                                 : failure(UCS_ERR_CONNECTION_RESET, "the group has lost {}", vacant_ranks());
}

std::vector<Member> Roster::members() const {
  const std::lock_guard held(mutex_);
  std::vector<Member> members;
  std::unordered_map<std::string_view, unsigned> on_host;
  for (const Card& card : cards_) {
    Member& member = members.emplace_back(card.member);
    member.rank = members.size() - 1;
    member.local_rank = on_host[card.member.host]++;
  }
  return members;
}

Result<std::pair<uint64_t, std::string>> Roster::contact(unsigned rank, uint64_t known) const {
  const std::lock_guard held(mutex_);
  if (rank >= cards_.size()) return failure(UCS_ERR_OUT_OF_RANGE, "a group of {} has no rank {}", cards_.size(), rank);
  const Card& card = cards_[rank];
  if (!card.member.alive) return lost(rank);
  return std::pair(card.incarnation, card.incarnation == known ? std::string() : card.worker_address);
}

}  // namespace sluice::detail
