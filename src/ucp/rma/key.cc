#include "ucp/rma/key.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ucp/wireup/sealed.h"
#include "ucs/log/log.h"
#include "ucs/util/error.h"

namespace ucp {
namespace {

constexpr BlobKind kKey{{'\xf5', 'S', 'k'}, 1, "remote key"};

// Followed by the words of a uct::MemoryKey, but for zeros at its end.
struct Packed {
  uint64_t token;
  uint64_t token_address;
  Extent extent;
  // Where a process on the same host finds the file behind an allocation. The descriptor is -1 if there is none.
  uint64_t inode;
  int32_t process;
  int32_t descriptor;
};

// Through /proc, so that the owner need do nothing.
ucs::Mapping map_owners_file(const Packed& key) {
  // That number may be anything by now. A path descriptor opens nothing, so it is safe for a look.
  const ucs::Descriptor path(
      open(fmt::format("/proc/{}/fd/{}", key.process, key.descriptor).c_str(), O_PATH | O_CLOEXEC),
      "cannot find the owner's file");
  struct stat facts {};
  if (fstat(path.get(), &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_ino != key.inode) {
    throw ucs::Error(UCS_ERR_UNREACHABLE, "the owner's file is not visible");
  }
  const bool writable = (key.extent.rights & Extent::kWrite) != 0;
  const ucs::Descriptor file(
      open(fmt::format("/proc/thread-self/fd/{}", path.get()).c_str(), (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC),
      "cannot open the owner's file");
  return ucs::Mapping::of_sealed_file(file, ucs::page_size() + key.extent.length,
                                      writable ? PROT_READ | PROT_WRITE : PROT_READ, /*inheritable=*/true);
}

}  // namespace

std::vector<std::byte> pack_key(Region& region) {
  const Packed key{region.token.load(),
                   reinterpret_cast<uintptr_t>(&region.token),
                   region.extent,
                   region.file ? region.inode : 0,
                   region.file ? getpid() : 0,
                   region.file.get()};
  std::span<const uint32_t> words = region.table->expose(region);
  while (!words.empty() && words.back() == 0) words = words.first(words.size() - 1);
  std::vector<std::byte> body;
  ucs::append(body, ucs::bytes_of(key));
  ucs::append(body, std::as_bytes(words));
  return seal(kKey, body);
}

RemoteKey::RemoteKey(const void* packed, bool same_host) {
  ucs::Bytes body = unseal(kKey, packed);
  Packed key{};
  if (!ucs::take(body, key)) throw ucs::Error(UCS_ERR_INVALID_ADDR, "the remote key is too short");
  token_ = key.token;
  token_address_ = key.token_address;
  extent_ = key.extent;
  if (!same_host) ucs::copy(registration_.data(), body.first(std::min(body.size(), sizeof registration_)));
  if (!same_host || key.descriptor < 0 || extent_.length > SIZE_MAX / 2) return;
  try {
    auto mapping = std::make_shared<ucs::Mapping>(map_owners_file(key));
    if (mapping->get<std::atomic<uint64_t>>()->load() != token_) return;
    mapping_ = std::move(mapping);
    owners_token_ = mapping_->get<std::atomic<uint64_t>>();
    readable_ = (extent_.rights & Extent::kRead) != 0 ? extent_.length : 0;
    writable_ = (extent_.rights & Extent::kWrite) != 0 ? extent_.length : 0;
    word_places_ = writable_ - std::min(writable_, sizeof(uint64_t) - 1);
    displacement_ = reinterpret_cast<uintptr_t>(mapping_->get()) + ucs::page_size() - extent_.base;
  } catch (const ucs::Error& error) {
    ucs::log::diag("cannot map the memory of process {} ({}); it will be reached by messages", key.process,
                   error.what());
  }
}

void RemoteKey::require(uint64_t address, uint64_t size, uint64_t rights) const {
  const ucs_status_t status = check(address, size, rights);
  if (status == UCS_OK) return;
  if (status == UCS_ERR_REJECTED) throw ucs::Error(status, "the region's protection does not allow this access");
  if (extent_.holds(address, size)) throw ucs::Error(status, "the key is stale: its owner has unmapped the region");
  throw ucs::Error(status, "{} bytes at {:#x} are outside the key's region of {} bytes at {:#x}", size, address,
                   extent_.length, extent_.base);
}

}  // namespace ucp
