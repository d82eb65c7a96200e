// Memory that peers may access: a context's table of it, and the gate through which a worker enters it
// on a peer's behalf.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "ucp/api/ucp.h"
#include "ucs/sys/mapping.h"
#include "ucs/util/list.h"
#include "uct/registry.h"

struct ucp_mem {};

namespace ucp {

class RegionGate;
class RegionTable;

// A range of addresses, and what peers may do in it.
struct Extent {
  static constexpr uint64_t kRead = UCP_MEM_MAP_PROT_REMOTE_READ;
  static constexpr uint64_t kWrite = UCP_MEM_MAP_PROT_REMOTE_WRITE;

  uint64_t base = 0;
  uint64_t length = 0;
  uint64_t rights = 0;

  bool holds(uint64_t address, uint64_t size) const {
    const uint64_t offset = address - base;
    return offset <= length && size <= length - offset;
  }
  ucs_status_t check(uint64_t address, uint64_t size, uint64_t needed) const {
    if (!holds(address, size)) return UCS_ERR_INVALID_ADDR;
    return (rights & needed) == needed ? UCS_OK : UCS_ERR_REJECTED;
  }
};

struct Region : ucp_mem {
  // Names this mapping to peers, and is not used again. Zero while the slot is free.
  std::atomic<uint64_t> token = 0;
  Extent extent;
  ucs::Mapping allocation;
  // Behind an allocation that same-host peers can map: one page that starts with the token, then the memory.
  ucs::Descriptor file;
  uint64_t inode = 0;
  RegionTable* table = nullptr;
  // Its registration with the adapters, once that has been tried.
  std::optional<ucs::Lease> exposed;
  uct::MemoryKey key{};
};

class RegionTable : ucs::Pinned {
 public:
  explicit RegionTable(const std::vector<uct::Selected>& components);
  ~RegionTable();

  // Thread-safe. They throw if the parameters are bad.
  Region& map(const ucp_mem_map_params_t& params);
  void unmap(Region& region);
  // Opens it to direct lanes, if that can be done, until it is unmapped.
  const uct::MemoryKey& expose(Region& region);

  // The slot that a token would be in, or null. Takes no lock: slots never move.
  const Region* slot_for(uint64_t token) const {
    const uint64_t position = (token >> kSerialBits) + kFirstBlock;
    const Region* block = blocks_[block_of(position)].load(std::memory_order_acquire);
    return block != nullptr ? block + (position - std::bit_floor(position)) : nullptr;
  }

 private:
  friend class RegionGate;

  static constexpr unsigned kSerialBits = 40;
  static constexpr uint64_t kSlots = uint64_t{1} << (64 - kSerialBits);
  static constexpr uint64_t kFirstBlock = 16;  // Each block has twice the slots of the one before.
  static constexpr size_t block_of(uint64_t position) { return std::bit_width(position / kFirstBlock) - 1; }

  uint64_t next_token();
  void allocate(Region& region, void* address, size_t length, unsigned flags, uint64_t token);
  void free_memory(Region& region);

  std::array<std::atomic<Region*>, 21> blocks_{};
  const std::vector<uct::Selected>& components_;
  std::mutex mutex_;  // Guards the rest.
  uint64_t slots_made_ = 0;
  std::vector<uint64_t> free_slots_;
  uint64_t serial_;
  size_t files_ = 0;
  std::vector<const RegionGate*> gates_;
};

// One for each worker. Between enter() and leave(), the region stays mapped, whatever other threads do. Nothing in
// between may wait or run a callback.
class RegionGate : ucs::Pinned {
 public:
  explicit RegionGate(RegionTable& table);
  ~RegionGate();

  struct Visit {
    ucs_status_t check(uint64_t token, uint64_t address, uint64_t size, uint64_t rights) const {
      return token == found && token != 0 ? region->extent.check(address, size, rights) : UCS_ERR_INVALID_ADDR;
    }

    const Region* region;
    uint64_t found;  // Its token.
  };

  Visit enter(uint64_t token) {
    const Region* region = table_.slot_for(token);
    // Sequentially consistent, like unmap's two steps in the other order: one of us sees the other.
    inside_.store(region);
    return {region, region != nullptr ? region->token.load() : 0};
  }
  void leave() { inside_.store(nullptr, std::memory_order_release); }

  class Entry : public Visit, ucs::Pinned {
   public:
    Entry(RegionGate& gate, uint64_t token) : Visit(gate.enter(token)), gate_(gate) {}
    ~Entry() { gate_.leave(); }

   private:
    RegionGate& gate_;
  };

 private:
  friend class RegionTable;

  RegionTable& table_;
  std::atomic<const Region*> inside_ = nullptr;
};

}  // namespace ucp
