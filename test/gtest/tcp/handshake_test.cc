// Who gets a lane, and what the others learn. Every socket here leads to a port that the test itself opened.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include "station.h"

namespace uct::tcp {
namespace {

using namespace std::chrono_literals;
using State = ucs::MessageReader::State;
using testing::HasSubstr;

const Paths& paths_of(Node& node) { return static_cast<TcpTransport&>(node.transport()).paths(); }

ucs::SocketAddress port_of(Node& node) { return paths_of(node).candidates(node.transport().address()).addresses.at(0); }

// A socket that the test speaks on by hand.
class Wire {
 public:
  explicit Wire(ucs::Descriptor socket) : socket_(std::move(socket)) {}
  explicit Wire(Node& callee) : socket_(ucs::start_connecting(port_of(callee), {}, 60s)) {}

  template <typename Message>
  Message read() {
    ucs::MessageReader reader;
    drive({}, [&] { return reader.read(socket_.get(), sizeof(Message)) == State::kWhole; });
    return ucs::load<Message>(reader.bytes().data());
  }
  void write(ucs::Bytes bytes) const { ASSERT_TRUE(ucs::send_whole(socket_.get(), bytes)); }

  // Waits for the other side to hang up, and counts the bytes that came first.
  size_t rest() {
    ucs::MessageReader reader;
    drive({}, [&] { return reader.read(socket_.get(), 4096) == State::kEnded; });
    return reader.bytes().size();
  }

 private:
  ucs::Descriptor socket_;
};

// Sits where a worker's address leads, and is not that worker.
class Impostor {
 public:
  explicit Impostor(Node& caller)
      : socket_(ucs::listen_at({port_of(caller).ip(), 0})),
        lane(caller.connect(kWorker, 0,
                            paths_of(caller).describe(ucs::SocketAddress::local_of(socket_.get()).port()))) {}

  Wire pick_up() const {
    int accepted = -1;
    drive({}, [&] { return (accepted = accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK)) >= 0; });
    return Wire(ucs::Descriptor(accepted));
  }

  static constexpr WorkerId kWorker{77, 0x0123'4567'89ab'cdef};

 private:
  ucs::Descriptor socket_;

 public:
  End& lane;
};

void expect_unreachable(Node& caller, const End& lane, const std::string& reason) {
  drive({&caller}, [&] { return lane.failure.has_value(); });
  EXPECT_EQ(lane.failure, UCS_ERR_UNREACHABLE);
  EXPECT_THAT(lane.failure_reason, testing::AllOf(HasSubstr("127.0.0.1:"), HasSubstr(reason)));
}

void expect_served(Node& callee) {
  Node caller = station();
  const size_t before = callee.adopted.size();
  const End& lane = caller.connect(callee, 0);
  drive({&caller}, [&] { return lane.lane->send(2, 0, {}); });
  drive({&callee}, [&] { return callee.adopted.size() > before && !callee.adopted.back()->received.empty(); });
  EXPECT_EQ(callee.adopted.size(), before + 1);
}

TEST(TcpHandshake, AnotherWorkerIsToldNothing) {
  Node caller = station();
  const Impostor impostor(caller);
  Wire wire = impostor.pick_up();
  wire.write(ucs::bytes_of(Challenge{.callee = Impostor::kWorker.uid + 1}));
  EXPECT_EQ(wire.rest(), 0U);
  expect_unreachable(caller, impostor.lane, "another worker");
}

TEST(TcpHandshake, AnotherVersionIsNamed) {
  Node caller = station();
  const Impostor impostor(caller);
  Wire wire = impostor.pick_up();
  wire.write(ucs::bytes_of(Challenge{.protocol = kProtocol + (uint64_t{1} << 56), .callee = Impostor::kWorker.uid}));
  expect_unreachable(caller, impostor.lane, "version");
}

TEST(TcpHandshake, KnowingTheUidGainsNeitherTheSecretNorTheLane) {
  Node caller = station();
  const Impostor impostor(caller);
  Wire wire = impostor.pick_up();
  wire.write(ucs::bytes_of(Challenge{.callee = Impostor::kWorker.uid}));
  const auto greeting = wire.read<Greeting>();
  EXPECT_EQ(memmem(&greeting, sizeof greeting, &Impostor::kWorker.secret, sizeof(uint64_t)), nullptr);
  wire.write(ucs::bytes_of(Answer{Verdict::kAccepted, greeting.proof}));
  expect_unreachable(caller, impostor.lane, "secret");
}

TEST(TcpHandshake, SilentListenerIsGivenUp) {
  Node caller = station(20ms);
  const Impostor impostor(caller);
  expect_unreachable(caller, impostor.lane, "nothing answers");
}

TEST(TcpHandshake, WrongSecretIsRefused) {
  Node caller = station();
  Node callee = station();
  expect_unreachable(caller, caller.connect({callee.id().uid, ~callee.id().secret}, 0, callee.transport().address()),
                     "secret");
  expect_served(callee);
  EXPECT_EQ(callee.adopted.size(), 1U);
}

TEST(TcpHandshake, GreetingIsGoodOnlyOnce) {
  Node callee = station();
  Wire first(callee);
  Greeting greeting{.caller = 5};
  greeting.proof = prove(callee.id().secret, first.read<Challenge>(), greeting, Verdict::kNone);
  first.write(ucs::bytes_of(greeting));
  EXPECT_EQ(first.read<Answer>().verdict, Verdict::kAccepted);

  Wire second(callee);
  second.read<Challenge>();
  second.write(ucs::bytes_of(greeting));
  EXPECT_EQ(second.rest(), 0U);
}

TEST(TcpHandshake, StrangersAreDroppedWhileTheApplicationIsAway) {
  Node callee = station(300ms);
  std::deque<Wire> strangers;
  for (const size_t size : {size_t{0}, sizeof(Greeting) / 2, sizeof(Greeting), size_t{4096}}) {
    strangers.emplace_back(callee).read<Challenge>();
    strangers.back().write(pattern(1, size));
  }
  for (Wire& stranger : strangers) EXPECT_EQ(stranger.rest(), 0U);
  expect_served(callee);
  EXPECT_EQ(callee.adopted.size(), 1U);
}

TEST(TcpHandshake, CrowdOfStrangersCannotTakeAllDescriptors) {
  constexpr size_t kLimit = 200;
  Node callee = station(ucs::kTimeInf);
  rlimit original{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &original), 0);
  const rlimit low{kLimit, original.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  std::deque<Wire> strangers;
  while (strangers.size() <= kLimit / 4) strangers.emplace_back(callee).read<Challenge>();
  EXPECT_EQ(strangers.front().rest(), 0U);
  expect_served(callee);
  setrlimit(RLIMIT_NOFILE, &original);
}

// Whichever uid is the lesser, the peer's greeting is refused while this side's is out, and taken afterwards.
TEST(TcpHandshake, CrossedGreetingsAreSettled) {
  Node caller = station();
  const Impostor peer(caller);
  const auto call_back = [&](Wire& wire) {
    Greeting greeting{.caller = Impostor::kWorker.uid};
    greeting.proof = prove(caller.id().secret, wire.read<Challenge>(), greeting, Verdict::kNone);
    wire.write(ucs::bytes_of(greeting));
    return wire.read<Answer>().verdict;
  };
  Wire theirs = peer.pick_up();
  const Challenge challenge{.callee = Impostor::kWorker.uid};
  theirs.write(ucs::bytes_of(challenge));
  const auto greeting = theirs.read<Greeting>();
  Wire crossing(caller);
  EXPECT_EQ(call_back(crossing), Verdict::kCrossed);

  theirs.write(ucs::bytes_of(
      Answer{Verdict::kCrossed, prove(Impostor::kWorker.secret, challenge, greeting, Verdict::kCrossed)}));
  EXPECT_EQ(theirs.rest(), 0U);
  Wire again(caller);
  EXPECT_EQ(call_back(again), Verdict::kAccepted);
  drive({&caller}, [&] { return peer.lane.lane->send(2, 42, {}); });
  EXPECT_EQ(uint64_t{again.read<Header>().word}, 42U);
  EXPECT_TRUE(caller.adopted.empty());
}

TEST(TcpHandshake, CallsFromBothSidesShareOneSocket) {
  constexpr uint64_t kPairs = 100;
  Node one = station();
  Node other = station();
  std::map<Node*, std::vector<End*>> ends{{&one, {}}, {&other, {}}};
  const auto dial = [&](Node& from, Node& to) {
    for (uint64_t pair = 0; pair < kPairs; ++pair) ends.at(&from).push_back(&from.connect(to, pair));
  };
  std::thread dialler([&] { dial(other, one); });
  dial(one, other);
  dialler.join();
  for (uint64_t pair = 0; pair < kPairs; ++pair) {
    for (Node* side : {&one, &other}) drive({side}, [&] { return ends[side][pair]->lane->send(2, pair, {}); });
    for (Node* side : {&one, &other}) {
      drive({side}, [&] { return !ends[side][pair]->received.empty(); });
      EXPECT_EQ(ends[side][pair]->received[0].word, pair);
    }
  }
  EXPECT_TRUE(one.adopted.empty() && other.adopted.empty());
}

}  // namespace
}  // namespace uct::tcp
