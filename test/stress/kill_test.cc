// Peers that are killed or stopped at a random instant. Their own timer sends the signal, so it comes whatever either
// side is doing. --gtest_random_seed chooses the instants and the messages.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <filesystem>
#include <random>

#include "sandbox.h"
#include "traffic.h"
#include "ucp/support/sleep.h"

namespace api_test {
namespace {

void signal_after(int number, long nanoseconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = number;
  timer_t timer{};
  checked(timer_create(CLOCK_MONOTONIC, &event, &timer), "timer_create");
  const itimerspec when{.it_interval = {}, .it_value = {0, nanoseconds}};
  checked(timer_settime(timer, 0, &when, nullptr), "timer_settime");
}

// The signal that has stopped or ended a child, or zero while it runs. Throws if it exited.
int fate_of(pid_t child) {
  siginfo_t fate{};
  checked(waitid(P_PID, child, &fate, WSTOPPED | WEXITED | WNOHANG | WNOWAIT), "waitid");
  if (fate.si_code == CLD_EXITED) throw std::runtime_error("the victim failed before its signal came");
  return fate.si_status;
}

// What this process has open, in words.
std::string holdings() {
  std::string text;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed_meanwhile;
    text += std::filesystem::read_symlink(entry, closed_meanwhile).string() + ", ";
  }
  return text + std::to_string(memory_mappings()) + " shared mappings";
}

// A worker that outlives its victims, and keeps a conversation with a bystander going meanwhile.
class Survivor {
 public:
  explicit Survivor(const Config& basis) : config(basis.with_errors().with("RNDV_THRESH", kRendezvousFrom)) { ask(1); }

  ~Survivor() {
    bystander_.kill();
    answer_.cancel(node.worker);
  }

  // Takes the conversation as far as it goes without waiting.
  void chat() {
    if (!answer_.done()) return;
    if (answer_.status() != UCS_OK || echoed_ != said_) throw std::runtime_error("the bystander was not served");
    ask(said_ + 1);
  }
  void expect_bystander_is_served() {
    const uint64_t before = said_;
    progress_until([&] {
      chat();
      return said_ > before + 1;
    });
  }

  // Takes what a victim sent and nobody received.
  void discard_strays() const {
    Bytes room;
    ucp_tag_recv_info_t info{};
    while (ucp_tag_message_h stray = ucp_tag_probe_nb(node.worker, 0, kChat, 1, &info)) {
      room.resize(info.length);
      EXPECT_LE(receive(node.worker, room, stray).wait(), UCS_OK);
    }
  }

  const Config config;

 private:
  static constexpr ucp_tag_t kChat = ucp_tag_t{1} << 63;

  void echo(const Channel& parent) const {
    const Node own(config.with_wakeup(), parent);
    for (uint64_t word = 0;;) {
      const Op heard = receive(own.worker, word, kChat);
      sleep_until({own.worker}, [&] { return heard.done(); });
      send(own.ep, word, kChat).finish();
    }
  }
  void ask(uint64_t word) {
    said_ = word;
    answer_ = receive(node.worker, echoed_, kChat);
    send(node.ep, said_, kChat).finish();
  }

  Child bystander_{[this](const Channel& parent) { echo(parent); }};

 public:
  Node node{config, bystander_};

 private:
  uint64_t said_ = 0, echoed_ = 0;
  Op answer_;
};

// A round gets the survivor, a seed and the nanoseconds until the signal.
using Round = std::function<void(Survivor&, uint32_t, long)>;

void run_rounds(const Config& config, const Round& round) {
  const auto body = [&] {
    Survivor survivor(config);
    const int seed = GTEST_FLAG_GET(random_seed);
    std::mt19937 random(seed);
    survivor.expect_bystander_is_served();
    const size_t descriptors = open_descriptors(), mappings = memory_mappings();
    const std::string before = holdings();
    const int rounds = long_run() ? 1000 : kAddressSanitizer ? 5 : 20;
    for (int number = 0; number < rounds && !testing::Test::HasFailure(); ++number) {
      SCOPED_TRACE(testing::Message() << "round " << number << " of --gtest_random_seed=" << seed);
      const uint32_t rounds_seed = random() >> 1;
      report_exceptions([&] {
        round(survivor, rounds_seed, 1 + static_cast<long>(random() % 1'500'000));
        survivor.discard_strays();
      });
    }
    const auto all_released = [&] { return open_descriptors() <= descriptors && memory_mappings() <= mappings; };
    EXPECT_NO_THROW(progress_until(all_released)) << "before: " << before << "\nnow: " << holdings();
    EXPECT_EQ(survivor.node.ep.failures, 0);
  };
  if (Container::obstacle().empty()) return Container().run(body);
  body();
  GTEST_SKIP() << "all but the search for leftover files was run: " << Container::obstacle();
}

class Signalled : public testing::TestWithParam<std::tuple<Transport, Activity>> {
 protected:
  using Aftermath = std::function<void(Survivor&, Endpoint&, Traffic&, Child&, pid_t)>;

  // Exchanges until the endpoint fails or the victim stops.
  static void strike(int signal, const Aftermath& aftermath) {
    const Activity& activity = std::get<Activity>(GetParam());
    const Config config(std::get<Transport>(GetParam()));
    run_rounds(std::get<Activity>(GetParam()).sleeps ? config.with_wakeup() : config,
               [&](Survivor& survivor, uint32_t seed, long delay) {
                 Child victim([&](const Channel& parent) {
                   parent.write_word(getpid());
                   const Node node(survivor.config, parent);
                   Traffic traffic(node.worker, node.ep, parent, activity, seed);
                   ASSERT_TRUE(traffic.exchange());
                   signal_after(signal, delay);
                   while (traffic.exchange()) {
                   }
                   node.ep.wait_for_failure();
                   traffic.wind_up();
                 });
                 const auto pid = static_cast<pid_t>(victim.read_word());
                 Endpoint ep(survivor.node.worker, victim.exchange(survivor.node.worker));
                 Traffic traffic(survivor.node.worker, ep, victim, activity, seed);
                 while (traffic.exchange([&] { return signal == SIGSTOP && fate_of(pid) != 0; })) survivor.chat();
                 progress_until([&] { return fate_of(pid) == signal; });
                 survivor.expect_bystander_is_served();
                 aftermath(survivor, ep, traffic, victim, pid);
                 EXPECT_FALSE(traffic.disturbed()) << "a buffer was written to after it had been given back";
               });
  }
};

TEST_P(Signalled, KilledPeerFailsOnlyItsOwnRequestsAndLeavesNothing) {
  strike(SIGKILL, [](Survivor& /*survivor*/, Endpoint& ep, Traffic& traffic, Child& /*victim*/, pid_t /*pid*/) {
    ep.wait_for_failure();
    traffic.wind_up();
  });
}

TEST_P(Signalled, ForcedCloseTowardAStoppedPeerGivesBuffersBackForGood) {
  strike(SIGSTOP, [](Survivor& survivor, Endpoint& ep, Traffic& traffic, Child& victim, pid_t pid) {
    EXPECT_EQ(ep.failures, 0) << "a stopped peer is not dead";
    close(ep, UCP_EP_CLOSE_FLAG_FORCE).finish();
    traffic.wind_up();
    flush(survivor.node.worker).finish();
    checked(kill(pid, SIGCONT), "kill");
    victim.join();
  });
}

INSTANTIATE_TEST_SUITE_P(Stress, Signalled,
                         testing::Combine(remote_transports(),
                                          testing::Values(kEager, kRendezvous, kPull, kJointCopy, kPut, kFlush)),
                         [](const auto& row) {
                           return name_of(std::get<Transport>(row.param)) + std::string("_") +
                                  std::get<Activity>(row.param).name;
                         });

using StartUp = TransportTest;

TEST_P(StartUp, PeerKilledAtAnyPointOfItLeavesNothing) {
  run_rounds(Config(GetParam()), [](Survivor& survivor, uint32_t /*seed*/, long delay) {
    const Bytes address = survivor.node.worker.address();
    const Child victim([&](const Channel& parent) {
      parent.write_word(getpid());
      signal_after(SIGKILL, delay);
      const Worker worker(survivor.config);
      const Region region(worker, allocation(kMiB));
      const Endpoint ep(worker, address);
      send_pattern(ep, 100, 1);
      parent.await();
    });
    const auto pid = static_cast<pid_t>(victim.read_word());
    progress_until([&] { return fate_of(pid) == SIGKILL; });
    survivor.expect_bystander_is_served();
  });
}

INSTANTIATE_TEST_SUITE_P(Stress, StartUp, remote_transports(), transport_suffix);

}  // namespace
}  // namespace api_test
