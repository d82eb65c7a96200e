// Data that a peer was asked for and still owes, though this side has since read it without the peer.
// Those transfers were the oldest of their flow, so whatever comes next in it is theirs.
#pragma once

#include <list>

#include "ucp/proto/wire.h"

namespace ucp {

class UnwantedData {
 public:
  bool any() const { return !sizes_.empty(); }

  // Counts on `size` more bytes if `read` succeeds, and returns what it returned.
  template <typename Read>
  bool add_if(size_t size, Read read) {
    std::list<size_t> entry{size};  // Allocated first, since a read cannot be taken back.
    if (!read()) return false;
    sizes_.splice(sizes_.end(), entry);
    return true;
  }

  void drop(size_t size) {
    wire::expect(size <= sizes_.front());
    if ((sizes_.front() -= size) == 0) end_oldest();
  }
  void end_oldest() { sizes_.pop_front(); }
  void clear() { sizes_.clear(); }

 private:
  std::list<size_t> sizes_;
};

}  // namespace ucp
