// However the pages behind an address change, a registration from the cache is of the present ones.
#include <fcntl.h>
#include <malloc.h>
#include <sys/shm.h>

#include <random>
#include <thread>

#include "test/gtest/ib/real_devices.h"
#include "test/gtest/ib_services/in_child.h"
#include "test/gtest/ib_services/region_holder.h"

namespace services_test {
namespace {

std::unique_ptr<PageHolder> make_holder() {
  if (test_verbs::on_real_devices()) return std::make_unique<RegionHolder>(test_verbs::port_name(0));
  return std::make_unique<RingHolder>();
}

// Writes something new to each page, and reads it back through a registration.
testing::AssertionResult is_fresh(ucs::RegistrationCache& cache, PageHolder& holder, char* address, size_t pages) {
  const ucs::Lease lease = cache.acquire(address, pages * kPage, 1);
  if (!lease) return testing::AssertionFailure() << "no registration: " << std::strerror(errno);
  for (size_t index = 0; index < pages; ++index) {
    char* byte = address + index * kPage;
    *byte = static_cast<char>(holder.peek(lease, byte) + 1);
    if (holder.peek(lease, byte) != *byte) return testing::AssertionFailure() << "page " << index << " is stale";
  }
  return testing::AssertionSuccess();
}

void attach_segment(char* address, size_t pages) {
  const int segment = shmget(IPC_PRIVATE, pages * kPage, 0600);
  EXPECT_EQ(shmat(segment, address, SHM_REMAP), address);
  shmctl(segment, IPC_RMID, nullptr);
}

struct Upheaval {
  const char* name;
  void (*apply)(const Island& memory, size_t first, size_t pages);
};

void PrintTo(const Upheaval& upheaval, std::ostream* out) { *out << upheaval.name; }

void move_pages(char* from, char* to, size_t pages, int flags = 0) {
  for (size_t i = 0; i < pages * kPage; i += kPage) {  // They may belong to several mappings.
    ASSERT_EQ(syscall(SYS_mremap, from + i, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED | flags, to + i),
              reinterpret_cast<long>(to + i));
  }
}

// None leaves a hole for longer than it must, since another thread's mapping could land there.
constexpr std::array kUpheavals{
    Upheaval{"Fixed", [](const Island& memory, size_t first, size_t pages) { memory.renew(first, pages); }},
    Upheaval{"RawUnmap",
             [](const Island& memory, size_t first, size_t pages) {
               syscall(SYS_munmap, memory.page(first), pages * kPage);
               memory.renew(first, pages);
             }},
    Upheaval{"DontNeed", [](const Island& memory, size_t first,
                            size_t pages) { madvise(memory.page(first), pages * kPage, MADV_DONTNEED); }},
    Upheaval{"FreeAndReclaim",
             [](const Island& memory, size_t first, size_t pages) {
               madvise(memory.page(first), pages * kPage, MADV_FREE);
               madvise(memory.page(first), pages * kPage, MADV_PAGEOUT);
             }},
    Upheaval{"MoveAway",
             [](const Island& memory, size_t first, size_t pages) {
               move_pages(memory.page(first), Island(pages).page(), pages, MREMAP_DONTUNMAP);
             }},
    Upheaval{"MoveOnto", [](const Island& memory, size_t first,
                            size_t pages) { move_pages(Island(pages).page(), memory.page(first), pages); }},
    Upheaval{"SegmentOnTop",
             [](const Island& memory, size_t first, size_t pages) { attach_segment(memory.page(first), pages); }},
    Upheaval{"SegmentComesAndGoes", [](const Island& memory, size_t first, size_t pages) {
               attach_segment(memory.page(first), pages);
               shmdt(memory.page(first));
               memory.renew(first, pages);
             }}};

class Staleness : public testing::TestWithParam<Upheaval> {
 protected:
  void SetUp() override {
    if (!kernel_watches_memory() || !holder_->works()) GTEST_SKIP() << "needs userfaultfd and io_uring";
    cache_.emplace(*holder_);
  }

  testing::AssertionResult fresh(size_t first, size_t pages) {
    return is_fresh(*cache_, *holder_, memory_.page(first), pages);
  }

  Island memory_{32};
  std::unique_ptr<PageHolder> holder_ = make_holder();
  std::optional<ucs::RegistrationCache> cache_;
};

TEST_F(Staleness, TheHolderReallyKeepsOldPages) {
  *memory_.page() = 'o';
  const ucs::Lease lease = cache_->acquire(memory_.page(), 1, 1);
  memory_.renew(0, 1);
  *memory_.page() = 'n';
  EXPECT_EQ(holder_->peek(lease, memory_.page()), 'o');
}

TEST_P(Staleness, NotAfter) {
  EXPECT_TRUE(fresh(0, 8) && fresh(0, 8));
  EXPECT_EQ(holder_->pins, 1);
  GetParam().apply(memory_, 3, 2);
  EXPECT_TRUE(fresh(0, 8));
}

TEST_P(Staleness, NotIfAnotherCacheWatchesTheNewPagesFirst) {
  EXPECT_TRUE(fresh(3, 2));
  GetParam().apply(memory_, 3, 2);
  ucs::RegistrationCache other(*holder_);
  EXPECT_TRUE(is_fresh(other, *holder_, memory_.page(3), 2));
  EXPECT_TRUE(fresh(3, 2));
}

INSTANTIATE_TEST_SUITE_P(, Staleness, testing::ValuesIn(kUpheavals), testing::PrintToStringParamName());

TEST_F(Staleness, NotAfterASharedFileLosesPages) {
  const ucs::Descriptor file(memfd_create("shared", MFD_CLOEXEC));
  const auto size = static_cast<off_t>(4 * kPage);
  ASSERT_EQ(ftruncate(file.get(), size), 0);
  for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
    memory_.renew(2, 4, sharing, file.get());
    EXPECT_TRUE(fresh(0, 6));
    ASSERT_EQ(ftruncate(file.get(), 0) + ftruncate(file.get(), size), 0);
    EXPECT_TRUE(fresh(0, 6));
    ASSERT_EQ(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, size), 0);
    EXPECT_TRUE(fresh(0, 6));
  }
}

TEST_F(Staleness, NotAfterAnotherProcessRemovesSharedPages) {
  memory_.renew(0, 4, MAP_SHARED | MAP_ANONYMOUS);
  EXPECT_TRUE(fresh(0, 4));
  in_child([&] { EXPECT_EQ(madvise(memory_.page(), 4 * kPage, MADV_REMOVE), 0); });
  EXPECT_TRUE(fresh(0, 4));
}

TEST_F(Staleness, NotAfterTheBreakMoves) {
  const auto size = static_cast<intptr_t>(4 * kPage);
  mallopt(M_TOP_PAD, 1 << 20);
  std::free(std::malloc(100'000));  // So that the allocator has no need to move it meanwhile.
  char* const end = static_cast<char*>(sbrk(size));
  char* const pages = end + (-reinterpret_cast<uintptr_t>(end) & (kPage - 1));
  EXPECT_TRUE(is_fresh(*cache_, *holder_, pages, 2));
  ASSERT_EQ(sbrk(-size), end + size);
  ASSERT_EQ(sbrk(size), end);
  EXPECT_TRUE(is_fresh(*cache_, *holder_, pages, 2));
}

TEST_F(Staleness, NotWhileAChildSharesThePagesAndTheChildCanCacheToo) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot start threads in the child of a process that has some";
#endif
  EXPECT_TRUE(fresh(0, 8));
  std::array<int, 2> gate{};
  ASSERT_EQ(pipe(gate.data()), 0);
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(read(gate[0], gate.data(), 1)));
  EXPECT_TRUE(fresh(0, 8));
  EXPECT_EQ(write(gate[1], "", 1), 1);
  waitpid(child, nullptr, 0);
  for (const int end : gate) close(end);

  in_child([&] {
    const auto holder = make_holder();
    ucs::RegistrationCache cache(*holder);
    EXPECT_TRUE(is_fresh(cache, *holder, memory_.page(), 8) && is_fresh(cache, *holder, memory_.page(), 8));
    EXPECT_EQ(holder->pins, 1);
    memory_.renew(0, 8);
    EXPECT_TRUE(is_fresh(cache, *holder, memory_.page(), 8));
  });
  EXPECT_TRUE(fresh(0, 8));
  EXPECT_EQ(holder_->pins, 1);
}

// The other thread is still inside the call that replaces the page.
TEST_F(Staleness, NotBeforeTheEventIsRead) {
  for (int round = 0; round < 300; ++round) {
    ASSERT_TRUE(fresh(0, 1));
    std::jthread other([&] {
      // ThreadSanitizer would take the library's mmap for a write, and knows nothing of the order that mincore gives.
      syscall(SYS_mmap, memory_.page(), kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0L);
    });
    for (unsigned char resident = 1; (resident & 1) != 0; sched_yield()) mincore(memory_.page(), kPage, &resident);
    ASSERT_TRUE(fresh(0, 1)) << "round " << round;
  }
}

TEST_F(Staleness, NotInRandomHistories) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    std::mt19937 random(seed);
    ucs::RegistrationCache other(*holder_);
    std::array<ucs::Lease, 4> held;
    memory_.renew(0, 32);
    for (int step = 0; step < 400; ++step) {
      const size_t pages = 1 + random() % 4;
      const size_t first = random() % (32 - pages);
      ucs::RegistrationCache& cache = random() % 2 == 0 ? *cache_ : other;
      const size_t action = random() % 64;
      if (action < kUpheavals.size()) {
        kUpheavals[action].apply(memory_, first, pages);
      } else if (action < 12) {
        held[action % held.size()] = cache.acquire(memory_.page(first), pages * kPage, 1 + random() % 3);
      } else if (action == 12) {
        cache.evict();
      } else {
        ASSERT_TRUE(is_fresh(cache, *holder_, memory_.page(first), pages)) << "seed " << seed << ", step " << step;
      }
    }
  }
}

// Freeing unmaps, trims and discards watched memory while the allocator holds its locks.
TEST_F(Staleness, NotWhileThreadsAllocateAndFree) {
  std::vector<std::jthread> threads;
  for (unsigned seed = 0; seed < 4; ++seed) {
    threads.emplace_back([seed] {
      std::mt19937 random(seed);
      const auto holder = make_holder();
      for (int life = 0; life < 4; ++life) {
        ucs::RegistrationCache cache(*holder);
        for (int step = 0; step < 50; ++step) {
          std::vector<char> buffer((2 + random() % 128) * kPage);
          ASSERT_TRUE(is_fresh(cache, *holder, &buffer[buffer.size() - 2 * kPage], 2)) << "seed " << seed;
          if (step % 8 == 0) malloc_trim(0);
        }
      }
    });
  }
}

}  // namespace
}  // namespace services_test
