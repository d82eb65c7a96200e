// The services that workers are built from: pools, callbacks, the lock, descriptors and their event loops.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <cstring>
#include <deque>
#include <random>

#include "ucs/async/acceptor.h"
#include "ucs/async/callback_queue.h"
#include "ucs/async/lobby.h"
#include "ucs/async/reactor.h"
#include "ucs/eventually.h"
#include "ucs/memory/pool.h"
#include "ucs/thread/biased_lock.h"
#include "ucs/util/error.h"

namespace unit_test {
namespace {

using ucs::Descriptor;

TEST(Pool, RecyclesWithinASizeClass) {
  ucs::Pool pool;
  void* block = pool.allocate(65);
  pool.release(block, 65);
  void* smaller = pool.allocate(64);
  EXPECT_NE(smaller, block);
  EXPECT_EQ(pool.allocate(128), block);
  pool.release(block, 128);
  pool.release(smaller, 64);
  EXPECT_EQ(ucs::Pool::footprint(1), 64U);
  EXPECT_EQ(ucs::Pool::footprint(65), 128U);
  EXPECT_EQ(ucs::Pool::footprint(200001), 200001U);
}

TEST(Pool, LiveBlocksNeverOverlap) {
  ucs::Pool pool;
  std::mt19937 random(1);
  std::vector<std::string_view> live(100);
  for (size_t round = 0; round < 3100; ++round) {
    const size_t index = round < 3000 ? random() % live.size() : round - 3000;
    std::string_view& block = live[index];
    if (!block.empty()) {
      ASSERT_TRUE(block == std::string(block.size(), static_cast<char>(index)));
      pool.release(const_cast<char*>(block.data()), block.size());
    }
    if (round >= 3000) continue;
    const size_t size = (size_t{2} << random() % 18) - 1 + random() % 3;
    block = {static_cast<char*>(std::memset(pool.allocate(size), static_cast<int>(index), size)), size};
  }
}

struct Job final : ucs::Callback {
  explicit Job(std::function<void()> work) : body(std::move(work)) {}
  void run() override { body(); }
  std::function<void()> body;
};

TEST(CallbackQueue, RunsEachOnceInOrderAndLeavesNewcomersForLater) {
  ucs::CallbackQueue queue;
  std::string log;
  auto doomed = std::make_unique<Job>([&] { log += 'x'; });
  Job second([&] { log += '2'; });
  Job first([&] {
    log += '1';
    doomed.reset();
    queue.schedule(first);
  });
  for (Job* job : {&first, doomed.get(), &second, &first}) queue.schedule(*job);
  EXPECT_EQ(queue.run(), 2U);
  EXPECT_EQ(log, "12");
  EXPECT_TRUE(first.scheduled());
  first.unschedule();
  EXPECT_TRUE(queue.empty());
}

TEST(CallbackQueue, KeepsTheRestAfterAnException) {
  ucs::CallbackQueue queue;
  Job thrower([] { throw std::bad_alloc(); });
  Job next([] {});
  queue.schedule(thrower);
  queue.schedule(next);
  EXPECT_THROW(queue.run(), std::bad_alloc);
  EXPECT_EQ(queue.run(), 1U);
}

// Long turns alone earn the favour, and the others then arrive while the favourite is inside. There are more
// threads than seats.
TEST(BiasedLockThreads, ExcludeEachOtherAndRecurseWhileTheFavourMoves) {
  constexpr unsigned kThreads = 10, kTurns = 30, kSolo = 1100;
  ucs::BiasedLock lock;
  uint64_t count = 0;
  std::atomic<unsigned> turn = 0, inside = 0, favoured = 0;
  const auto enter = [&](const auto& meanwhile) {
    auto* outer = lock.lock();
    EXPECT_EQ(inside.fetch_add(1, std::memory_order_relaxed), 0U);
    const uint64_t seen = count;
    meanwhile(outer);
    lock.unlock(lock.lock());
    count = seen + 1;
    inside.fetch_sub(1, std::memory_order_relaxed);
    lock.unlock(outer);
  };
  std::vector<std::jthread> threads;
  for (unsigned first = 0; first < kThreads; ++first) {
    threads.emplace_back([&, first] {
      for (unsigned mine = first; mine < kTurns; mine += kThreads) {
        for (unsigned now = turn; now != mine; now = turn) turn.wait(now);
        for (unsigned i = 0; i < kSolo; ++i) enter([](auto* /*seat*/) {});
        enter([&](auto* seat) {
          favoured += seat != nullptr ? 1 : 0;
          ++turn;
          turn.notify_all();
          std::this_thread::sleep_for(std::chrono::milliseconds(1));
        });
      }
      for (unsigned i = 0; i < kSolo; ++i) enter([](auto* /*seat*/) {});
    });
  }
  threads.clear();
  EXPECT_EQ(count, kTurns * (kSolo + 1) + kThreads * kSolo);
  if (favoured == 0) GTEST_SKIP() << "without membarrier, only the mutex was tested";
}

bool is_open(int fd) { return fcntl(fd, F_GETFD) >= 0; }

TEST(Descriptor, ClosesOnceAndOnlyWhatItOwns) {
  Descriptor first(eventfd(0, 0));
  const int fd = first.get();
  Descriptor second = std::exchange(first, {});
  EXPECT_TRUE(is_open(fd));
  second = {};
  EXPECT_FALSE(is_open(fd));
  EXPECT_THROW(Descriptor(-1, "opening"), std::runtime_error);
}

TEST(Descriptor, AForkedChildLosesItAndKeepsItsOwn) {
  Descriptor inherited(eventfd(0, 0));
  const int fd = inherited.get();
  const unsigned generation = ucs::fork_generation();
  const pid_t child = fork();
  if (child == 0) {
    if (is_open(fd) || ucs::fork_generation() == generation) _exit(1);
    dup2(STDERR_FILENO, fd);
    inherited = {};
    _exit(is_open(fd) ? 0 : 2);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(is_open(fd));
}

TEST(ReactorThreads, IsDueForEveryEventAndThenQuietAgain) {
  ucs::ServiceThread service;
  ucs::Reactor reactor(service);
  const ucs::Event event;
  unsigned handled = 0;
  const ucs::Watch watch(reactor.poller(), event.fd(), EPOLLIN, [&] { handled += event.take() ? 1 : 0; });
  EXPECT_FALSE(reactor.due() || reactor.ready());
  for (unsigned round = 1; round <= 300; ++round) {
    if (round % 7 == 0) reactor.keep_polling(round % 3);
    event.raise();
    EXPECT_TRUE(reactor.ready());
    ASSERT_TRUE(eventually([&] {
      if (reactor.due()) reactor.dispatch();
      return handled == round && (round % 2 == 0 || !reactor.due());
    }));
  }
}

class Sockets : public testing::Test {
 protected:
  void dispatch() {
    std::array<epoll_event, 8> room{};
    poller.dispatch(poller.wait(room, 0));
  }

  [[nodiscard]] bool until_dropped(const Descriptor& client) {
    return eventually([&] {
      dispatch();
      return readable(client.get());
    });
  }

  static Descriptor make_socket() { return {socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), "socket"}; }

  ucs::Poller poller;
};

TEST_F(Sockets, AHandlerMayDestroyWatchesThatAreReadyToo) {
  const std::array<ucs::Event, 2> events;
  std::deque<ucs::Watch> watches;
  int calls = 0;
  for (const ucs::Event& event : events) {
    event.raise();
    watches.emplace_back(poller, event.fd(), EPOLLIN, [&] {
      watches.clear();
      ++calls;
    });
  }
  dispatch();
  EXPECT_EQ(calls, 1);
}

TEST_F(Sockets, AnAcceptorOutOfDescriptorsRefusesOneConnectionAndRecovers) {
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t size = sizeof name;
  Descriptor bound = make_socket();
  ASSERT_EQ(bind(bound.get(), address, sizeof name.sun_family), 0);  // The kernel picks an abstract name.
  ASSERT_EQ(getsockname(bound.get(), address, &size), 0);
  std::vector<Descriptor> accepted;
  const ucs::Acceptor acceptor(poller, std::move(bound), [&](Descriptor one) { accepted.push_back(std::move(one)); });
  const Descriptor refused = make_socket(), welcome = make_socket();
  // UndefinedBehaviorSanitizer needs descriptors of its own the first time that it meets a type.
  dispatch();
  EXPECT_THAT(ucs::errno_text(EMFILE), testing::HasSubstr("RLIMIT_NOFILE"));
  ASSERT_EQ(connect(refused.get(), address, size), 0);

  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit lowered{static_cast<rlim_t>(Descriptor(eventfd(0, 0)).get()), before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &lowered), 0);
  dispatch();
  setrlimit(RLIMIT_NOFILE, &before);

  EXPECT_TRUE(accepted.empty());
  EXPECT_TRUE(readable(refused.get()));
  EXPECT_FALSE(readable(poller.fd())) << "the listener would spin";
  ASSERT_EQ(connect(welcome.get(), address, size), 0);
  dispatch();
  EXPECT_EQ(accepted.size(), 1U);
}

class Lobby : public Sockets {
 protected:
  // Returns the guest's own end. A guest gets in by saying 'y'.
  Descriptor admit(ucs::Lobby& lobby) {
    std::array<int, 2> ends{-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
    lobby.admit(Descriptor(ends[0]), [this](Descriptor& socket) {
      char word = 0;
      if (read(socket.get(), &word, 1) != 1 || word == '.') return false;
      if (word != 'y') throw std::runtime_error("a guest said something else");
      greeted.push_back(std::move(socket));
      return true;
    });
    return Descriptor(ends[1]);
  }

  static void say(const Descriptor& guest, char word) { ASSERT_EQ(write(guest.get(), &word, 1), 1); }

  std::vector<Descriptor> greeted;
};

TEST_F(Lobby, WaitsForTheWholeGreetingAndRefusesOnlyTheGuestThatThrew) {
  ucs::Lobby lobby(poller, 2 * kPatience);
  const Descriptor slow = admit(lobby), rude = admit(lobby);
  say(slow, '.');
  say(rude, 'n');
  EXPECT_TRUE(until_dropped(rude));
  EXPECT_TRUE(greeted.empty());
  say(slow, 'y');
  dispatch();
  EXPECT_EQ(greeted.size(), 1U);
  EXPECT_FALSE(readable(slow.get()));
}

TEST_F(Lobby, EvictsTheSilentButNotThoseThatSpokeWhileItWasAway) {
  ucs::Lobby lobby(poller, std::chrono::milliseconds(5));
  for (size_t round = 1; round <= 2; ++round) {
    const Descriptor silent = admit(lobby), punctual = admit(lobby);
    ASSERT_TRUE(readable(poller.fd(), kPatience));
    const Descriptor later = admit(lobby);
    say(punctual, 'y');
    EXPECT_TRUE(until_dropped(silent));
    EXPECT_TRUE(until_dropped(later));
    EXPECT_EQ(greeted.size(), round);
  }
}

}  // namespace
}  // namespace unit_test
