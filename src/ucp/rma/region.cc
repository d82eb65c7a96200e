#include "ucp/rma/region.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <thread>

#include "ucp/core/params.h"
#include "ucs/log/log.h"
#include "ucs/sys/host.h"
#include "ucs/util/bytes.h"
#include "ucs/util/error.h"

namespace ucp {
namespace {

using MapParams = ucp_mem_map_params_t;

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

void validate(const MapParams& params, uintptr_t address, size_t length, unsigned flags) {
  const auto refuse = [](const char* why) { throw ucs::Error(UCS_ERR_INVALID_PARAM, "{}", why); };
  if (has(params, UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER)) {
    throw ucs::Error(UCS_ERR_UNSUPPORTED, "importing exported memory needs a DPU, which Sluice does not drive");
  }
  if (!has(params, UCP_MEM_MAP_PARAM_FIELD_LENGTH)) refuse("UCP_MEM_MAP_PARAM_FIELD_LENGTH is required");
  if (address + length < address) refuse("the range runs past the end of the address space");
  const bool allocate = (flags & UCP_MEM_MAP_ALLOCATE) != 0;
  if ((flags & UCP_MEM_MAP_FIXED) != 0 && (!allocate || address == 0 || address % ucs::page_size() != 0)) {
    refuse("UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE and a page-aligned address");
  }
  if (!allocate && address == 0 && length != 0) refuse("the address is NULL, and UCP_MEM_MAP_ALLOCATE is not set");
}

// Shared memory is not charged until it is touched, and then it is too late to refuse.
void require_plausible(size_t length) {
  struct sysinfo host {};
  sysinfo(&host);
  const size_t most = (host.totalram + host.totalswap) * host.mem_unit;
  if (length > most)
    throw ucs::Error(UCS_ERR_NO_MEMORY, "cannot allocate {} bytes on a host that has {}", length, most);
}

// Each shareable allocation keeps a descriptor open, and most must be left to the application.
size_t most_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur / 4;
}

}  // namespace

RegionTable::RegionTable(const std::vector<uct::Selected>& components)
    : components_(components), serial_(ucs::random_word()) {
  static_assert(block_of(kSlots - 1 + kFirstBlock) < std::tuple_size_v<decltype(blocks_)>);
}

RegionTable::~RegionTable() {
  for (auto& block : blocks_) delete[] block.load();
}

Region& RegionTable::map(const MapParams& params) {
  void* address = field_or(params, UCP_MEM_MAP_PARAM_FIELD_ADDRESS, &MapParams::address);
  const size_t length = field_or(params, UCP_MEM_MAP_PARAM_FIELD_LENGTH, &MapParams::length);
  const unsigned flags = field_or(params, UCP_MEM_MAP_PARAM_FIELD_FLAGS, &MapParams::flags);
  validate(params, reinterpret_cast<uintptr_t>(address), length, flags);

  const std::lock_guard lock(mutex_);
  const uint64_t token = next_token();
  auto& region = const_cast<Region&>(*slot_for(token));
  if ((flags & UCP_MEM_MAP_ALLOCATE) != 0 && length != 0) {
    allocate(region, address, length, flags, token);
    address = region.allocation.get();
  }
  region.extent = {reinterpret_cast<uintptr_t>(address), length,
                   field_or(params, UCP_MEM_MAP_PARAM_FIELD_PROT, &MapParams::prot, Extent::kRead | Extent::kWrite)};
  region.table = this;
  free_slots_.pop_back();
  region.token.store(token, std::memory_order_release);
  return region;
}

// For the last of the free slots.
uint64_t RegionTable::next_token() {
  if (free_slots_.empty()) {
    if (slots_made_ >= kSlots) throw ucs::Error(UCS_ERR_EXCEEDS_LIMIT, "a context holds at most {} mappings", kSlots);
    const uint64_t position = slots_made_ + kFirstBlock;
    if (std::has_single_bit(position)) {
      free_slots_.reserve(2 * position);
      blocks_[block_of(position)].store(new Region[position], std::memory_order_release);
    }
    free_slots_.push_back(slots_made_++);
  }
  serial_ += 2;
  return free_slots_.back() << kSerialBits | (serial_ | 1) % (uint64_t{1} << kSerialBits);
}

void RegionTable::allocate(Region& region, void* address, size_t length, unsigned flags, uint64_t token) {
  require_plausible(length);
  const int placement = (flags & UCP_MEM_MAP_FIXED) != 0 ? MAP_FIXED : 0;
  ucs::Descriptor file;
  try {
    if (files_ < most_files()) file = ucs::make_sealed_file("sluice-memory", ucs::page_size() + length);
  } catch (const ucs::Error& error) {
    ucs::log::diag("{}; peers will reach this allocation by messages", error.what());
  }
  struct stat facts {};
  if (!file || pwrite(file.get(), &token, sizeof token, 0) != sizeof token || fstat(file.get(), &facts) != 0) {
    region.allocation = {address, length, kReadWrite, placement | MAP_PRIVATE | MAP_ANONYMOUS};
    return;
  }
  region.allocation = {address, length, kReadWrite, placement | MAP_SHARED, file.get(), ucs::page_size()};
  region.file = std::move(file);
  region.inode = facts.st_ino;
  ++files_;
}

const uct::MemoryKey& RegionTable::expose(Region& region) {
  const std::lock_guard lock(mutex_);
  const Extent& extent = region.extent;
  const bool readable = (extent.rights & Extent::kRead) != 0, writable = (extent.rights & Extent::kWrite) != 0;
  if (region.exposed || extent.length == 0 || !(readable || writable)) return region.key;
  region.exposed.emplace();
  for (const auto& [component, devices] : components_) {
    if (component->expose == nullptr || *region.exposed) continue;
    *region.exposed = component->expose(devices, ucs::bytes_at(reinterpret_cast<void*>(extent.base), extent.length),
                                        readable, writable, region.key);
  }
  return region.key;
}

void RegionTable::unmap(Region& region) {
  const std::lock_guard lock(mutex_);
  const uint64_t token = region.token.load();
  if (token == 0 || slot_for(token) != &region) {
    throw ucs::Error(UCS_ERR_INVALID_PARAM, "the handle is not a current mapping of this context");
  }
  region.token.store(0);
  for (const RegionGate* gate : gates_) {
    while (gate->inside_.load() == &region) std::this_thread::yield();
  }
  free_memory(region);
  free_slots_.push_back(token >> kSerialBits);
}

void RegionTable::free_memory(Region& region) {
  region.exposed.reset();
  region.key = {};
  region.allocation = {};
  if (!region.file) return;
  // Frees the pages though peers still map them, and wipes the token, by which they see that their key is stale.
  fallocate(region.file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
            static_cast<off_t>(ucs::page_size() + ucs::round_up(region.extent.length, ucs::page_size())));
  region.file = {};
  --files_;
}

RegionGate::RegionGate(RegionTable& table) : table_(table) {
  const std::lock_guard lock(table_.mutex_);
  table_.gates_.push_back(this);
}

RegionGate::~RegionGate() {
  const std::lock_guard lock(table_.mutex_);
  std::erase(table_.gates_, this);
}

}  // namespace ucp
