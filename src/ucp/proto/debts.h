// What a same-host peer has been asked to send. If it stays silent, this side reads the data itself, and the peer then
// owes data that is no longer wanted. Those transfers were the oldest of their flow, so whatever comes next is theirs.
#pragma once

#include <list>
#include <utility>

#include "ucp/proto/wire.h"

namespace ucp {

class Debts {
 public:
  // The peer has spoken, or has only now been given cause to.
  void renew_patience() { heard_ = true; }

  // Finishes the oldest transfers in `waiting` by reading the peer's memory, and counts them. With `only_if_silent`, it
  // does so only if nothing has been heard since the last call. Runs callbacks, which may leave `lane` null.
  template <typename Transfers>
  unsigned finish_unaided(Transfers& waiting, uct::Lane* const& lane, bool only_if_silent) {
    if (only_if_silent && std::exchange(heard_, false)) return 0;
    unsigned finished = 0;
    for (; !waiting.empty() && lane != nullptr; ++finished) {
      auto& transfer = waiting.front();
      std::list<size_t> debt{transfer.landing().size()};  // Allocated first, since a read cannot be taken back.
      if (!transfer.read_unaided(*lane)) break;
      unwanted_.splice(unwanted_.end(), debt);
      transfer.conclude_unaided();
    }
    return finished;
  }

  bool any_unwanted() const { return !unwanted_.empty(); }
  void drop(size_t size) {
    wire::expect(size <= unwanted_.front());
    if ((unwanted_.front() -= size) == 0) end_oldest();
  }
  void end_oldest() { unwanted_.pop_front(); }
  void forgive() { unwanted_.clear(); }

 private:
  std::list<size_t> unwanted_;
  bool heard_ = false;
};

}  // namespace ucp
