// An RC lane's gets and puts, which it cuts into parts for its channels. They are reported in the order of their start.
#pragma once

#include <list>

#include "uct/ib/rc/channel.h"
#include "uct/ib/registrations.h"

namespace uct::ib {

struct Transfer {
  Completion* completion;
  ucs::Lease lease;  // Without one, a get passes through chunks.
  std::span<std::byte> local;
  uint64_t remote_address;
  MemoryKey key;
  bool is_get;
  size_t issued = 0, done = 0;
};

class Transfers {
 public:
  // From this size, a second rail pays.
  static constexpr size_t kLeastStriped = size_t{128} << 10;

  // Channels that are open. The first is the lane's own.
  using Channels = std::span<Channel* const>;

  void add(Transfer transfer);
  // Queues as many parts as there is room for, and tells whether there were any. It keeps some back if more channels
  // may come.
  bool issue(Channels channels, ChunkPool& chunks, bool more_may_come);
  // Tells whether the oldest transfer is now done. A part that failed is issued again.
  bool on_part_ended(const Work& work, bool succeeded);

  bool empty() const { return active_.empty(); }
  bool has_unissued() const { return next_ != active_.end() || !failed_parts_.empty(); }
  bool oldest_is_done() const { return !empty() && active_.front().done == active_.front().local.size(); }
  // Unless it is done, no channel has a part of it, and no more will be issued.
  Transfer take_oldest();
  void release_idle_chunk() { landing_.release(); }

 private:
  struct Part {
    Transfer* transfer;
    size_t offset, size;
  };

  size_t queue(Part part, Channels channels, ChunkPool& chunks, bool more_may_come);

  std::list<Transfer> active_, spare_;
  std::list<Transfer>::iterator next_ = active_.end();  // The first that is not wholly issued.
  std::vector<Part> failed_parts_;
  ChunkCursor landing_;
};

}  // namespace uct::ib
