#include "ucs/memory/registration_cache.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "ucs/memory/watched_mappings.h"
#include "ucs/sys/mapping.h"
#include "ucs/util/bytes.h"

namespace ucs {
namespace {

// Of all the process's caches, since they share one limit and none can evict from another.
std::atomic<size_t> cached_bytes = 0;

bool may_pin_without_limit() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

size_t most_cached_bytes() {
  rlimit limit{.rlim_cur = RLIM_INFINITY, .rlim_max = 0};
  if (!may_pin_without_limit()) getrlimit(RLIMIT_MEMLOCK, &limit);
  return std::min<size_t>(limit.rlim_cur / 2, static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) / 4 * page_size());
}

}  // namespace

// Entries are never merged, so none covers more memory or grants more access than was once asked for. They may
// overlap, but of two with the same access neither contains the other, which puts their ends in the order of their
// beginnings.
class RegistrationCache::Table {
 public:
  Table(Registrar& registrar, bool enabled) : registrar_(registrar) {
    [[maybe_unused]] static const int once = pthread_atfork(nullptr, nullptr, [] { cached_bytes = 0; });
    if (!enabled) mappings_.emplace(nullptr);
  }
  ~Table() { evict(); }

  Lease acquire(AddressRange bytes, unsigned access);
  bool evict();
  void sweep();

 private:
  using Claim = WatchedMappings::Claim;

  struct Entry final : Registration, Link<> {
    Entry(Table& table, void* pinned) : Registration(pinned), table(table) {}
    ~Entry() { table.registrar_.unpin(pinned()); }
    void release() noexcept override { table.release(*this); }

    Table& table;
    AddressRange pages;
    unsigned access = 0;
    size_t leases = 0;
    std::unique_ptr<Claim> claim;  // Only while it is in the index.
  };
  using ByEnd = std::map<uintptr_t, Entry*>;

  Entry* find(AddressRange pages, unsigned access) const;
  Lease add(AddressRange bytes, AddressRange pages, unsigned access);
  Lease pin(AddressRange range, unsigned access);
  void release(Entry& entry) noexcept;
  void forget(Entry& entry) noexcept;
  template <typename Predicate>
  void forget_overlapping(AddressRange pages, Predicate predicate);
  void trim() noexcept;

  Registrar& registrar_;
  std::optional<std::shared_ptr<WatchedMappings>> mappings_;  // From the first use on.
  uint64_t changes_seen_ = 0;
  std::map<unsigned, ByEnd> by_access_;
  size_t entries_ = 0;
  const size_t most_bytes_ = most_cached_bytes();
  List<Entry> idle_;  // Least recently used first.
};

Lease RegistrationCache::Table::acquire(AddressRange bytes, unsigned access) {
  if (!mappings_) mappings_ = WatchedMappings::share();
  const AddressRange pages{bytes.begin & ~(page_size() - 1), round_up(bytes.end, page_size())};
  while (Entry* entry = find(pages, access)) {
    // In this order: the probe shows that no event is unread, and the sweep applies those that were read.
    const UnmapMonitor::Verdict verdict = entry->claim->verify();
    if (verdict == UnmapMonitor::Verdict::kUnknown) return pin(bytes, access);
    if (verdict == UnmapMonitor::Verdict::kUnwatched) {
      forget(*entry);
      continue;
    }
    const size_t entries_before = entries_;
    sweep();
    if (entries_ != entries_before && find(pages, access) != entry) continue;
    entry->unlink();
    ++entry->leases;
    return Lease(entry);
  }
  return add(bytes, pages, access);
}

RegistrationCache::Table::Entry* RegistrationCache::Table::find(AddressRange pages, unsigned access) const {
  for (const auto& [granted, entries] : by_access_) {
    if ((access & ~granted) != 0) continue;
    const auto first = entries.lower_bound(pages.end);
    if (first != entries.end() && first->second->pages.begin <= pages.begin) return first->second;
  }
  return nullptr;
}

Lease RegistrationCache::Table::add(AddressRange bytes, AddressRange pages, unsigned access) {
  // The watch comes before the pin, so that no change can fall between them unseen.
  std::unique_ptr<Claim> claim;
  if (*mappings_ && pages.size() <= most_bytes_) claim = std::make_unique<Claim>(**mappings_);
  const bool watched = claim && claim->stake(pages);
  sweep();
  if (!watched) return pin(bytes, access);

  forget_overlapping(pages, [&](const Entry& old) { return pages.contains(old.pages) && (old.access & ~access) == 0; });
  Lease lease = pin(pages, access);
  if (!lease) {
    const int error = errno;
    claim.reset();
    errno = error;
    return {};
  }
  auto& entry = static_cast<Entry&>(*lease);
  by_access_[access].emplace(pages.end, &entry);
  entry.pages = pages;
  entry.access = access;
  entry.claim = std::move(claim);
  ++entries_;
  cached_bytes += pages.size();
  trim();
  return lease;
}

Lease RegistrationCache::Table::pin(AddressRange range, unsigned access) {
  void* address = reinterpret_cast<void*>(range.begin);  // NOLINT(performance-no-int-to-ptr)
  void* pinned = registrar_.pin(address, range.size(), access);
  if (pinned == nullptr && errno == ENOMEM && evict()) pinned = registrar_.pin(address, range.size(), access);
  if (pinned == nullptr) return {};
  auto* entry = new (std::nothrow) Entry(*this, pinned);
  if (entry == nullptr) {
    registrar_.unpin(pinned);
    throw std::bad_alloc();
  }
  entry->leases = 1;
  return Lease(entry);
}

void RegistrationCache::Table::release(Entry& entry) noexcept {
  if (--entry.leases != 0) return;
  if (!entry.claim) return delete &entry;
  idle_.push_back(entry);
  trim();
}

void RegistrationCache::Table::forget(Entry& entry) noexcept {
  by_access_.find(entry.access)->second.erase(entry.pages.end);
  --entries_;
  cached_bytes -= entry.pages.size();
  entry.claim.reset();
  if (entry.leases == 0) delete &entry;
}

template <typename Predicate>
void RegistrationCache::Table::forget_overlapping(AddressRange pages, Predicate predicate) {
  for (auto& [access, entries] : by_access_) {
    for (auto next = entries.upper_bound(pages.begin);
         next != entries.end() && next->second->pages.begin < pages.end;) {
      Entry& entry = *next++->second;
      if (predicate(entry)) forget(entry);
    }
  }
}

void RegistrationCache::Table::sweep() {
  if (!mappings_ || !*mappings_) return;
  const UnmapMonitor& monitor = (*mappings_)->monitor();
  const uint64_t count = monitor.count_changes();
  for (; changes_seen_ != count && entries_ != 0; ++changes_seen_) {
    forget_overlapping(monitor.change(changes_seen_).value_or(AddressRange{0, UINTPTR_MAX}),
                       [](const Entry& /*any*/) { return true; });
  }
  changes_seen_ = count;
}

void RegistrationCache::Table::trim() noexcept {
  while (!idle_.empty() && (entries_ > kMostEntries || cached_bytes.load(std::memory_order_relaxed) > most_bytes_)) {
    forget(idle_.front());
  }
}

bool RegistrationCache::Table::evict() {
  const bool any = !idle_.empty();
  drain(idle_, [this](Entry& entry) { forget(entry); });
  return any;
}

RegistrationCache::RegistrationCache(Registrar& registrar, bool enabled)
    : table_(std::make_unique<Table>(registrar, enabled)) {}

RegistrationCache::~RegistrationCache() = default;

Lease RegistrationCache::acquire(const void* address, size_t length, unsigned access) try {
  const auto begin = reinterpret_cast<uintptr_t>(address);
  uintptr_t end = 0;
  if (length == 0 || __builtin_add_overflow(begin, length, &end) || end > UINTPTR_MAX - page_size()) {
    errno = EINVAL;
    return {};
  }
  return table_->acquire({begin, end}, access);
} catch (const std::bad_alloc&) {
  errno = ENOMEM;
  return {};
}

bool RegistrationCache::evict() { return table_->evict(); }

void RegistrationCache::sweep() { table_->sweep(); }

}  // namespace ucs
