// What the registration cache keeps, and what it costs the rest of the process.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "test/gtest/ib_services/in_child.h"
#include "test/gtest/ib_services/page_holder.h"
#include "test/gtest/ucs/eventually.h"
#include "test/stress/sandbox.h"

namespace services_test {
namespace {

constexpr unsigned kRead = 1, kWrite = 2;

// Holds a watch of the application's own.
ucs::Descriptor watch_as_application(const char* address, size_t length) {
  ucs::Descriptor events(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY)));
  uffdio_api api{.api = UFFD_API, .features = 0, .ioctls = 0};
  uffdio_register request{{reinterpret_cast<uintptr_t>(address), length}, UFFDIO_REGISTER_MODE_WP, 0};
  if (ioctl(events.get(), UFFDIO_API, &api) != 0 || ioctl(events.get(), UFFDIO_REGISTER, &request) != 0) return {};
  return events;
}

bool is_watched(const char* address, size_t length) { return !watch_as_application(address, length); }

size_t monitor_threads() {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"), [](const auto& task) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    return name == "sluice-memory";
  });
}

class Caching : public testing::Test {
 protected:
  void SetUp() override {
    if (!kernel_watches_memory()) GTEST_SKIP() << "needs userfaultfd";
  }

  // Whether it was there already.
  bool hit(size_t first, size_t pages, unsigned access = kRead) {
    const size_t before = ledger_.pins;
    const ucs::Lease lease = cache_->acquire(memory_.page(first), pages * kPage, access);
    const Pin& pin = *static_cast<Pin*>(lease->pinned());
    EXPECT_LE(pin.address, memory_.page(first));
    EXPECT_GE(pin.address + pin.length, memory_.page(first + pages));
    EXPECT_EQ(pin.access & access, access);
    return ledger_.pins == before;
  }

  Island memory_{64};
  Ledger ledger_;
  std::optional<ucs::RegistrationCache> cache_{std::in_place, ledger_};
};

TEST_F(Caching, OverlapsAreKeptAndWhatIsCoveredIsDropped) {
  EXPECT_FALSE(hit(0, 4));
  EXPECT_FALSE(hit(3, 4));
  EXPECT_TRUE(hit(0, 4) && hit(3, 4) && hit(1, 2) && hit(4, 1));
  EXPECT_FALSE(hit(0, 8));
  EXPECT_EQ(ledger_.live.size(), 1);
}

TEST_F(Caching, MoreAccessIsRegisteredOnlyWhereItIsAskedFor) {
  EXPECT_FALSE(hit(0, 8, kRead));
  EXPECT_FALSE(hit(2, 2, kRead | kWrite));
  EXPECT_TRUE(hit(2, 1, kWrite) && hit(0, 8, kRead));
  EXPECT_FALSE(hit(5, 1, kWrite));
  EXPECT_FALSE(hit(0, 8, kRead | kWrite));
  EXPECT_EQ(ledger_.live.size(), 1);
}

TEST_F(Caching, ReadOnlyMemoryIsKept) {
  mprotect(memory_.page(), memory_.size(), PROT_READ);
  EXPECT_FALSE(hit(0, 8));
  EXPECT_TRUE(hit(0, 8));
}

TEST_F(Caching, ARangeMaySpanMappings) {
  madvise(memory_.page(1), 2 * kPage, MADV_DONTDUMP);
  EXPECT_FALSE(hit(0, 8));
  EXPECT_TRUE(hit(0, 8));
  memory_.renew(2, 1);
  EXPECT_FALSE(hit(0, 8));
  EXPECT_TRUE(hit(0, 8));
}

TEST_F(Caching, AChangeDropsOnlyWhatItTouches) {
  hit(0, 4), hit(4, 4), hit(8, 4);
  madvise(memory_.page(7), kPage, MADV_DONTNEED);
  cache_->sweep();
  EXPECT_EQ(ledger_.live.size(), 2);
  EXPECT_TRUE(hit(0, 4) && hit(8, 4));
}

TEST_F(Caching, AChangeIsNotLostAmongThousands) {
  hit(0, 4);
  madvise(memory_.page(0), kPage, MADV_DONTNEED);
  for (int i = 0; i < 1100; ++i) madvise(memory_.page(9), kPage, MADV_DONTNEED);
  EXPECT_FALSE(hit(0, 4));
}

TEST_F(Caching, ALeaseOutlastsEvictionAndUnmapping) {
  ucs::Lease lease = cache_->acquire(memory_.page(), kPage, kRead);
  EXPECT_FALSE(cache_->evict());
  memory_.renew(0, 1);
  EXPECT_FALSE(hit(0, 1));
  EXPECT_TRUE(ledger_.live.contains(static_cast<Pin*>(lease->pinned())));
  lease.reset();
  EXPECT_EQ(ledger_.live.size(), 1);
}

TEST_F(Caching, LackOfMemoryEvictsAndOtherErrorsDoNot) {
  ledger_.room = 2;
  hit(0, 1), hit(1, 1);
  ledger_.refusal = EFAULT;
  ledger_.room = 3;
  EXPECT_FALSE(cache_->acquire(memory_.page(2), 1, kRead));
  EXPECT_EQ(errno, EFAULT);
  EXPECT_EQ(ledger_.live.size(), 2);

  ledger_.refusal = 0;
  ledger_.room = 1;
  const ucs::Lease only = cache_->acquire(memory_.page(2), 1, kRead);
  EXPECT_TRUE(only);
  EXPECT_FALSE(cache_->acquire(memory_.page(3), 1, kRead));
  EXPECT_EQ(errno, ENOMEM);
}

TEST_F(Caching, EmptyAndWrappingRangesAreRefused) {
  for (const size_t length : {size_t{0}, SIZE_MAX}) {
    EXPECT_FALSE(cache_->acquire(memory_.page(), length, kRead));
    EXPECT_EQ(errno, EINVAL);
  }
}

TEST_F(Caching, TheLeastRecentlyUsedEntryMakesWay) {
  constexpr size_t kMost = ucs::RegistrationCache::kMostEntries;
  const Island many(kMost + 1);
  for (size_t i = 0; i <= kMost; ++i) {
    cache_->acquire(many.page(i), 1, kRead);
    cache_->acquire(many.page(0), 1, kRead);
  }
  EXPECT_EQ(ledger_.pins, kMost + 1);
  EXPECT_LE(ledger_.live.size(), kMost);
  EXPECT_TRUE(std::ranges::none_of(ledger_.live, [&](const Pin* pin) { return pin->address == many.page(1); }));
}

TEST_F(Caching, AllCachesTogetherKeepHalfOfTheLockedMemoryLimit) {
  in_child([&] {
    const rlimit limit{16 * kPage, 16 * kPage};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
    ASSERT_TRUE(getuid() != 0 || setuid(65534) == 0);
    cache_.emplace(ledger_);
    ucs::RegistrationCache other(ledger_);
    other.acquire(memory_.page(60), 4 * kPage, kRead);
    for (size_t i = 0; i < 8; ++i) hit(2 * i, 2);
    EXPECT_EQ(ledger_.live.size(), 3);
    EXPECT_FALSE(hit(20, 9) || hit(20, 9));
    EXPECT_TRUE(hit(14, 2));
#ifndef __SANITIZE_THREAD__  // It cannot start threads in the child of a process that has some.
    in_child([&] {
      ucs::RegistrationCache childs_own(ledger_);
      childs_own.acquire(memory_.page(), 8 * kPage, kRead);
      EXPECT_TRUE(childs_own.evict()) << "the parent's entries count against the child";
    });
#endif
  });
}

TEST_F(Caching, MemoryUnderAnotherUserfaultfdIsNeitherCachedNorDisturbed) {
  ucs::RegistrationCache other(ledger_);
  other.acquire(memory_.page(), kPage, kRead);
  memory_.renew(0, 64);
  const ucs::Descriptor application = watch_as_application(memory_.page(), memory_.size());
  ASSERT_TRUE(application);
  EXPECT_FALSE(hit(0, 4) || hit(0, 4));
  other.evict();
  EXPECT_TRUE(is_watched(memory_.page(), memory_.size()));
}

TEST_F(Caching, AWatchEndsWithTheLastEntryOfAnyCache) {
  ucs::RegistrationCache other(ledger_);
  other.acquire(memory_.page(9), kPage, kRead);
  hit(0, 4);
  cache_->evict();
  EXPECT_TRUE(is_watched(memory_.page(9), kPage));
  other.evict();
  EXPECT_FALSE(is_watched(memory_.page(), memory_.size()));
}

TEST_F(Caching, TheApplicationCanStillResizeItsMapping) {
  mprotect(memory_.page(16), 48 * kPage, PROT_NONE);
  hit(4, 2);
  munmap(memory_.page(16), 16 * kPage);
  ASSERT_EQ(mremap(memory_.page(), 16 * kPage, 32 * kPage, 0), memory_.page());
  cache_->evict();
  munmap(memory_.page(32), 32 * kPage);
  EXPECT_EQ(mremap(memory_.page(), 32 * kPage, 64 * kPage, 0), memory_.page());
}

TEST_F(Caching, AMappingThatMovesAndGrowsAcrossItsOldPlaceStaysWhole) {
  mprotect(memory_.page(), 16 * kPage, PROT_NONE);
  mprotect(memory_.page(32), 32 * kPage, PROT_NONE);
  hit(20, 2);
  ASSERT_EQ(mremap(memory_.page(16), 16 * kPage, 16 * kPage, MREMAP_MAYMOVE | MREMAP_FIXED, memory_.page()),
            memory_.page());
  ASSERT_EQ(mremap(memory_.page(), 16 * kPage, 32 * kPage, 0), memory_.page());
  cache_->sweep();
  munmap(memory_.page(32), 32 * kPage);
  EXPECT_EQ(mremap(memory_.page(), 32 * kPage, 64 * kPage, 0), memory_.page());
}

TEST_F(Caching, ADisabledCacheKeepsAndWatchesNothing) {
  cache_.emplace(ledger_, false);
  EXPECT_FALSE(hit(0, 4) || hit(0, 4));
  const ucs::Lease lease = cache_->acquire(memory_.page(), 1, kRead);
  EXPECT_FALSE(is_watched(memory_.page(), memory_.size()));
}

TEST_F(Caching, OneThreadServesAllCachesFromFirstUseToLast) {
  const auto none = [] { return monitor_threads() == 0; };
  ASSERT_TRUE(unit_test::eventually(none));
  std::optional<ucs::RegistrationCache> other(std::in_place, ledger_);
  EXPECT_TRUE(none());
  hit(0, 1);
  other->acquire(memory_.page(), 1, kRead);
  cache_.reset();
  EXPECT_EQ(monitor_threads(), 1);
  other.reset();
  EXPECT_TRUE(unit_test::eventually(none));
}

TEST(CachingWithoutUserfaultfd, EachUseIsRegisteredExactly) {
  in_child([] {
    const Island memory(2);
    api_test::forbid_system_call(SYS_userfaultfd);
    Ledger ledger;
    ucs::RegistrationCache cache(ledger);
    EXPECT_EQ(static_cast<Pin*>(cache.acquire(memory.page() + 5, 100, kRead)->pinned())->length, 100);
    EXPECT_EQ(ledger.live.size(), 0);
  });
}

}  // namespace
}  // namespace services_test
