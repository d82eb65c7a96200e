// A context's counters and hints, through the socket that `sluice top` and `sluice tune` use.
#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "support/am_inbox.h"
#include "support/region.h"
#include "ucs/monitor/wire.h"

namespace api_test {
namespace {

namespace monitor = ucs::monitor;

// Speaks to every context that this process has when it is made.
class Observer {
 public:
  Observer() {
    const std::string prefix = "@sluice-monitor/" + std::to_string(geteuid()) + "/" + std::to_string(getpid()) + "/";
    for (int readings = 0; readings < 2; ++readings) {  // One may skip a line.
      std::ifstream sockets("/proc/net/unix");
      for (std::string line; std::getline(sockets, line);) {
        if (const size_t at = line.find(prefix); at != std::string::npos) names_.insert('\0' + line.substr(at + 1));
      }
    }
    const sockaddr any{AF_UNIX, {}};
    checked(bind(socket_, &any, sizeof any.sa_family), "bind");
  }

  void send_to_all(const std::string& bytes) const {
    for (const std::string& name : names_) send_to(name, bytes);
  }

  // By worker and endpoint.
  auto rows(const std::string& hints = "") const {
    std::map<std::pair<uint64_t, uint64_t>, monitor::Row> all;
    std::vector<std::byte> room(monitor::kMaxDatagram);
    for (const std::string& name : names_) {
      monitor::Answer answer;
      for (monitor::Question question; question.below != 0; question.below = answer.below) {
        send_to(name, std::string(reinterpret_cast<const char*>(&question), sizeof question) + hints);
        if (!readable(socket_, deadline_ms())) throw std::runtime_error("a context does not answer");
        ucs::Bytes bytes = std::span(room).first(checked(recv(socket_, room.data(), room.size(), 0), "recv"));
        EXPECT_TRUE(ucs::take(bytes, answer));
        for (monitor::Row row; ucs::take(bytes, row);) all[{row.worker, row.endpoint}] = row;
      }
    }
    return all;
  }

  uint64_t total(monitor::Figure figure) const {
    uint64_t sum = 0;
    for (const auto& [key, row] : rows())
      sum += row.figures.at(figure) != monitor::kUnknown ? row.figures.at(figure) : 0;
    return sum;
  }

  void advise(const std::string& hints, std::time_t seconds = 9999) {
    if (machine_.empty()) {  // A refusal names it.
      StderrCapture log;
      rows(heading("other", seconds));
      const std::string refusal = log.take();
      machine_ = refusal.substr(refusal.find("(other, not ") + 12, 16);
    }
    rows(heading(machine_, seconds) + hints);
  }

 private:
  static std::string heading(const std::string& machine, std::time_t seconds) {
    const std::time_t end = std::time(nullptr) + seconds;
    std::tm parts{};
    char expires[32];
    std::strftime(expires, sizeof expires, "%FT%TZ\n", gmtime_r(&end, &parts));
    return "sluice-hints 1\nmachine " + machine + "\nwritten 2000-01-01T00:00:00Z\nexpires " + expires;
  }

  void send_to(const std::string& name, const std::string& bytes) const {
    sockaddr_un address{AF_UNIX, {}};
    const socklen_t size = offsetof(sockaddr_un, sun_path) + name.copy(address.sun_path, sizeof address.sun_path);
    checked(sendto(socket_, bytes.data(), bytes.size(), 0, reinterpret_cast<sockaddr*>(&address), size), "sendto");
  }

  Fd socket_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  std::set<std::string> names_;
  std::string machine_;
};

using Monitor = TransportTest;
constexpr ucp_request_param_t kNoParameters{};

TEST_P(Monitor, CountsEveryMessageAndAccessOnce) {
  Pair pair(GetParam());
  const Endpoint back(pair.receiver, pair.sender.address());
  AmInbox inbox(pair.receiver, 1);
  Bytes heap(200 * kKiB);
  const Window mapped(pair, allocation(heap.size())), unmapped(pair, existing(heap));
  const Bytes header(5);
  uint64_t count = 0, bytes = 0, word = 0;
  for (const size_t size : {size_t{8}, size_t{8}, size_t{40}, size_t{300}, 5 * kKiB, 20 * kKiB, heap.size()}) {
    const Bytes data = pattern(size);
    Bytes tagged(size), streamed(size);
    Ops ops;
    ops.push_back(receive(pair.receiver, tagged, 77));
    ops.push_back(send_sync(pair.ep, data, 77));
    expect_delivery(pair.ep, pair.receiver, size);
    ops.push_back(am_send(pair.ep, 1, {}, data));
    ops.push_back(am_send(pair.ep, 1, header, data, {.flags = UCP_AM_SEND_FLAG_EAGER}));
    ops.push_back(stream_send(pair.ep, data));
    ops.push_back(stream_receive(back, streamed));
    inbox.take();
    inbox.take();
    finish(ops);
    for (const Window* window : {&mapped, &unmapped}) {
      put(pair.ep, data, window->address(), window->key).finish();
      get(pair.ep, tagged, window->address(), window->key).finish();
      atomic(pair.ep, UCP_ATOMIC_OP_ADD, Data(&count, 8), window->address(), window->key, &word).finish();
    }
    ++count;
    bytes += size;
  }
  flush(pair.ep).finish();
  const Observer observer;
  for (const auto first : {monitor::kSent, monitor::kReceived}) {
    EXPECT_EQ(observer.total(first), 5 * count);
    EXPECT_EQ(observer.total(static_cast<monitor::Figure>(first + 1)), 5 * bytes + count * header.size());
  }
  EXPECT_EQ(observer.total(monitor::kAccesses), 6 * count);
  EXPECT_EQ(observer.total(monitor::kAccessBytes), 4 * bytes + 16 * count);
  std::array<uint32_t, ucs::hints::kClasses> profile{};
  for (const auto& [key, row] : observer.rows())
    std::ranges::transform(profile, row.sent_by_class, profile.begin(), std::plus());
  EXPECT_THAT(profile, testing::ElementsAre(0, 5, 0, 0, 5, 0, 0, 0, 0, 0, 0));
}

TEST_P(Monitor, CountsABurstOfShortMessages) {
  Pair pair(GetParam());
  std::vector<uint64_t> words(scaled(GetParam() == Transport::kShm ? 13000 : 500));
  for (const uint64_t& word : words) EXPECT_EQ(wait(ucp_tag_send_nbx(pair.ep, &word, 8, 1, &kNoParameters)), UCS_OK);
  for (uint64_t& word : words)
    EXPECT_EQ(wait(ucp_tag_recv_nbx(pair.receiver, &word, 8, 1, kExact, &kNoParameters)), UCS_OK);
  // And with receives that wait, and have no callback.
  std::vector<void*> posted;
  posted.reserve(words.size());
  for (uint64_t& word : words) posted.push_back(ucp_tag_recv_nbx(pair.receiver, &word, 8, 1, kExact, &kNoParameters));
  for (size_t i = 0; i < words.size(); ++i)
    EXPECT_EQ(wait(ucp_tag_send_nbx(pair.ep, "abc", 3, 1, &kNoParameters)), UCS_OK);
  for (void* request : posted) EXPECT_EQ(wait(request), UCS_OK);
  const Observer observer;
  for (const auto first : {monitor::kSent, monitor::kReceived}) {
    EXPECT_EQ(observer.total(first), 2 * words.size());
    EXPECT_EQ(observer.total(static_cast<monitor::Figure>(first + 1)), 11 * words.size());
  }
}

TEST_P(Monitor, ShowsQueuesAndDiscards) {
  Pair pair(Config(GetParam()).with_errors());
  const Observer observer;
  const Bytes large(kMiB), small(1000);
  Bytes room(kMiB);
  const Op offered = send(pair.ep, large, 1);
  send(pair.ep, small, 2).finish();
  wait_for_arrival(pair.receiver, 2);
  EXPECT_EQ(observer.total(monitor::kUnfinished), 1);
  EXPECT_EQ(observer.total(monitor::kRequests), 1);
  EXPECT_GE(observer.total(monitor::kUnexpectedBytes), small.size());
  receive(pair.receiver, room, 2).finish();
  receive(pair.receiver, room, 1).finish();
  offered.finish();
  for (const auto figure : {monitor::kUnfinished, monitor::kRequests, monitor::kUnexpectedBytes, monitor::kDiscards})
    EXPECT_EQ(observer.total(figure), 0);

  Op closing;  // A lane that is closed inside a callback outlasts it.
  const auto close_and_look = [&] {
    closing = close(pair.ep, UCP_EP_CLOSE_FLAG_FORCE);
    EXPECT_EQ(observer.total(monitor::kDiscards), 1);
  };
  const Op last = send_sync(pair.ep, small, 3, {.then = close_and_look});
  receive(pair.receiver, room, 3).finish();
  last.finish();
  closing.finish();
  progress_until([&] { return observer.total(monitor::kDiscards) == 0; });
}

TEST_P(Monitor, MissesNoLastingEndpointWhileOthersComeAndGo) {
  Pair pair(Config(GetParam()).with_errors());
  const Worker idle(GetParam());
  std::deque<Endpoint> passing, lasting;
  for (int i = 0; i < 100; ++i) {
    passing.emplace_back(idle, pair.receiver.address());
    lasting.emplace_back(idle, pair.receiver.address());
  }
  const Observer observer;
  observer.send_to_all("");
  observer.send_to_all("short");
  observer.send_to_all(std::string(monitor::kMaxDatagram + 1, 'x'));
  std::atomic<bool> done = false;
  std::jthread asker([&] {
    report_exceptions([&] {
      for (bool last = false; !last; last = done) {
        const auto rows = observer.rows();
        const auto is_lasting = [](const auto& entry) {
          return entry.first.second > 40 && entry.first.second % 2 == 0;
        };
        EXPECT_EQ(std::ranges::count_if(rows, is_lasting), 80);
      }
    });
  });
  report_exceptions([&] {
    for (int i = 0; i < 20; ++i) {
      expect_delivery(Endpoint(pair.sender, pair.receiver.address()), pair.receiver, 40 * kKiB);
      for (int j = 0; j < 5; ++j) passing.pop_front();
    }
  });
  done = true;
}

TEST_P(Monitor, HintsChooseTheProtocolUntilTheyExpire) {
  Pair pair(GetParam());
  AmInbox inbox(pair.receiver, 1);
  const auto goes_by_rendezvous = [&](size_t size) {
    const Bytes data(size);
    const Op sent = am_send(pair.ep, 1, {}, data);
    const bool rendezvous = inbox.take().rendezvous();
    sent.finish();
    return rendezvous;
  };
  const std::string lane = pair.ep.transports().at(0);
  EXPECT_TRUE(goes_by_rendezvous(kMiB));
  Observer observer;
  observer.advise(lane + "/other 8K 8M rendezvous\n" + lane + " 512K 1M eager\n" + lane + " 8K 4M rendezvous\n");
  EXPECT_FALSE(goes_by_rendezvous(kMiB));
  EXPECT_TRUE(goes_by_rendezvous(kMiB + 1));
  EXPECT_TRUE(goes_by_rendezvous(8 * kKiB + 1));
  EXPECT_FALSE(goes_by_rendezvous(8 * kKiB));
  if (GetParam() != Transport::kShm) return;
  StderrCapture log;
  // On a busy machine they may be stale on arrival.
  for (std::time_t seconds = 1; seconds == 1 || !log.take().empty(); seconds *= 2)
    observer.advise(lane + " 512K 1M eager\n", seconds);
  progress_until([&] { return goes_by_rendezvous(kMiB); });
}

// The seed is printed, and SLUICE_TEST_SEED replays or varies it.
TEST_P(Monitor, HintsThatChangeInMidTrafficLoseAndReorderNothing) {
  std::mt19937_64 random(test_seed());
  const ScopedEnv budget("UCX_MAX_UNEXPECTED", "2M");
  Pair pair(GetParam());
  const Endpoint back(pair.receiver, pair.sender.address());
  AmInbox inbox(pair.receiver, 1);
  Observer observer;
  const std::string lane = pair.ep.transports().at(0);
  const auto change_hints = [&] {
    constexpr std::array kOrders{"eager", "rendezvous", "eager pull", "pull", "read eager"};
    std::string hints;
    for (size_t over = 8 * kKiB; over < 512 * kKiB; over *= 2) {
      const std::string range = " " + std::to_string(over) + " " + std::to_string(2 * over) + " ";
      if (random() % 4 != 0) hints += lane + range + kOrders.at(random() % (lane == "shm" ? 5 : 2)) + "\n";
    }
    observer.advise(hints);
  };
  enum Kind { kTagged, kStreamed, kActive, kKinds };
  for (size_t batch = 0; batch < scaled(4); ++batch) {
    std::array<std::deque<Bytes>, kKinds> sent, received;
    Ops ops;
    const auto post_receive = [&](size_t kind) {
      if (kind == kActive || received.at(kind).size() == sent.at(kind).size()) return false;
      const Bytes& room = received.at(kind).emplace_back(sent.at(kind)[received.at(kind).size()].size());
      ops.push_back(kind == kTagged ? receive(pair.receiver, room, 0, kAnyTag) : stream_receive(back, room));
      return true;
    };
    for (int step = 0; step < 60; ++step) {
      const size_t kind = random() % kKinds, size = 1 + random() % (8 * kKiB << random() % 7);
      const Bytes& data = sent.at(kind).emplace_back(pattern(size, random()));
      ops.push_back(kind == kTagged     ? (random() % 5 == 0 ? send_sync : send)(pair.ep, data, 0, {})
                    : kind == kStreamed ? stream_send(pair.ep, data)
                                        : am_send(pair.ep, 1, {}, data));
      if (random() % 3 == 0) change_hints();
      if (random() % 2 == 0) post_receive(random() % kKinds);
      if (random() % 2 == 0) ucp_worker_progress(random() % 2 == 0 ? pair.sender : pair.receiver);
    }
    while (post_receive(kTagged) || post_receive(kStreamed)) change_hints();
    while (received[kActive].size() < sent[kActive].size()) received[kActive].push_back(inbox.take().payload);
    finish(ops);
    for (size_t kind = 0; kind < kKinds; ++kind) {
      for (size_t i = 0; i < sent.at(kind).size(); ++i) ASSERT_TRUE(same(received.at(kind)[i], sent.at(kind)[i]));
    }
  }
  EXPECT_TRUE(inbox.messages.empty());
}

INSTANTIATE_TEST_SUITE_P(Api, Monitor, with_rdma({Transport::kShm, Transport::kTcp}), transport_suffix);

}  // namespace
}  // namespace api_test
