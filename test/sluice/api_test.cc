// The C++ interface.
#include "test/sluice/support.h"

namespace sluice::test {
namespace {

template <typename... Owners>
constexpr bool kMoveOnly = ((std::is_nothrow_move_constructible_v<Owners> &&
                             !std::is_copy_constructible_v<Owners>)&&...);
static_assert(kMoveOnly<Context, Worker, Endpoint, Listener, Memory, RemoteMemory, Request, Receive, Future<>>);
static_assert(!std::is_convertible_v<const char*, Bytes> && !std::is_convertible_v<Strings, Bytes>);
static_assert(!std::is_convertible_v<std::string, MutableBytes> && !std::is_convertible_v<Bytes, MutableBytes>);

constexpr size_t kRendezvous = size_t{1} << 20;

// Accepts one client, and then does nothing.
const bool idle_server = add_role("idle-server", [](const Strings& /*arguments*/) {
  Worker worker = make_worker();
  Listener listener = worker.listen("127.0.0.1:0").value();
  std::cout << listener.address() << std::endl;
  const Endpoint client = listener.accept().value();
  (void)worker.run_until([] { return false; });
});

// Two connected workers, which one thread drives.
class Api : public OnEachTransport {
 protected:
  void SetUp() override {
    Listener listener = far.listen("127.0.0.1:0").value();
    to_far = near.connect(listener.address()).value();
    to_near = listener.accept(kPatience).value();
    ASSERT_TRUE(is(finish(to_far.flush()), UCS_OK));
  }

  void drive(const std::function<bool()>& done) {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (near.progress(), far.progress(), !done()) ASSERT_LT(std::chrono::steady_clock::now(), deadline);
  }

  template <typename T>
  Outcome<T> finish(BasicRequest<T> request) {
    drive([&] { return request.ready(); });
    return request.wait(0s);
  }

  Context context = Context::create({.settings = settings()}).value();
  Worker near = context.create_worker().value(), far = context.create_worker().value();
  Endpoint to_far, to_near;
};
INSTANTIATE_TEST_SUITE_P(Each, Api, transports(), name_of);

TEST(Bytes, ConvertFromPlainData) {
  const std::vector<uint32_t> words{1, 2};
  char room[5] = {};
  EXPECT_EQ(Bytes("a\0b").text(), std::string("a\0b", 3));
  EXPECT_EQ(Bytes(room).size(), 5);
  EXPECT_EQ(Bytes(words).as<uint64_t>().value(), (uint64_t{2} << 32) + 1);
  EXPECT_TRUE(is(Bytes(words).as<uint32_t>(), UCS_ERR_INVALID_PARAM, "expected 4 bytes, but got 8"));
  EXPECT_THROW(Bytes(words).as<uint32_t>().value(), Error);
}

TEST(Setup, NamesWhatIsWrong) {
  EXPECT_TRUE(is(Context::create({.settings = {{"PEER_TIMEOUT", "soon"}}}), UCS_ERR_INVALID_PARAM, "PEER_TIMEOUT"));
  Worker worker = make_worker();
  for (const char* address : {"", "7000", "::1:7000", "http://host:1", "[::1:7000"}) {
    EXPECT_TRUE(is(worker.connect(address), UCS_ERR_INVALID_ADDR, "is not an address")) << address;
  }
  for (const char* address : {"127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:-1", "127.0.0.1:80x"}) {
    EXPECT_TRUE(is(worker.listen(address), UCS_ERR_INVALID_PARAM, "the port of")) << address;
  }
  Listener listener = worker.listen(" LocalHost : 0\r\n").value();
  EXPECT_EQ(listener.address(), "127.0.0.1:" + std::to_string(listener.port()));
  EXPECT_TRUE(is(worker.listen(listener.address()), UCS_ERR_BUSY, "in use"));
  EXPECT_TRUE(is(listener.accept(1ms), UCS_ERR_TIMED_OUT));
  EXPECT_TRUE(is(worker.connect(Port().address())->flush().wait(kPatience), UCS_ERR_UNREACHABLE));
  EXPECT_TRUE(is(worker.connect_to_worker(worker.address().substr(0, 20)), UCS_ERR_INVALID_ADDR));
  EXPECT_TRUE(is(Endpoint().send("x", 0).wait(), UCS_ERR_NOT_CONNECTED));
}

TEST_P(Api, CarriesTaggedMessagesOfEverySize) {
  for (const size_t size : {size_t{0}, size_t{8}, size_t{5000}, kRendezvous}) {
    const std::string sent = random_bytes(size);
    std::string buffer(size + 1, '\0');
    Request send = to_far.send(sent, 0x1234);
    const Received received = finish(far.receive(buffer, 0x34, 0xff)).value();
    EXPECT_TRUE(is(finish(std::move(send)), UCS_OK));
    EXPECT_EQ(received.tag, 0x1234);
    EXPECT_TRUE(buffer.substr(0, received.size) == sent) << size;
  }
}

TEST_P(Api, ReportsAMessageThatHadArrivedAndOneTooLong) {
  char buffer[4];
  for (const Tag tag : {1, 2, 3}) to_far.send(std::string(2 * tag - 1, 'x'), tag).wait().check();
  EXPECT_TRUE(is(finish(far.receive(buffer, 3)), UCS_ERR_MESSAGE_TRUNCATED));
  EXPECT_EQ(far.receive(buffer, 2).wait(0s)->size, 3);
}

TEST_P(Api, GoesOnAfterATimeoutAndStopsAtACancel) {
  char buffer[8];
  Receive first = far.receive(buffer, 1), second = far.receive(buffer, 2);
  EXPECT_TRUE(is(first.wait(2ms), UCS_ERR_TIMED_OUT));
  EXPECT_FALSE(first.ready());
  to_far.send("late", 1).wait().check();
  EXPECT_EQ(first.wait(kPatience)->size, 4);
  second.cancel();
  EXPECT_TRUE(is(second.wait(), UCS_ERR_CANCELED));
}

TEST_P(Api, TakesTheBufferOfADestroyedReceiveBack) {
  std::string abandoned = "....", wanted = "....";
  (void)far.receive(abandoned, 1);
  to_far.send("data", 1).wait().check();
  EXPECT_TRUE(finish(far.receive(wanted, 1)).ok());
  EXPECT_EQ(abandoned + wanted, "....data");
}

TEST_P(Api, AbortsAnEndpointToTakeBackASendThatThePeerIgnores) {
  (void)to_far.send(random_bytes(kRendezvous), 1);
  EXPECT_TRUE(is(to_far.status(), UCS_ERR_CANCELED));
  drive([&] { return !to_near.status().ok(); });
}

TEST_P(Api, CarriesAStreamUntilItCloses) {
  std::string whole(4, '\0'), rest(8, '\0');
  Receive reading = to_near.read(whole);
  to_far.write("abc").wait().check();
  to_far.write("def").wait().check();
  EXPECT_TRUE(is(finish(to_far.close()), UCS_OK));
  EXPECT_EQ(finish(std::move(reading))->size, 4);
  rest.resize(finish(to_near.read_some(rest))->size);
  EXPECT_EQ(whole + "|" + rest, "abcd|ef");
  EXPECT_TRUE(is(finish(to_near.read_some(rest)), UCS_ERR_CONNECTION_RESET));
}

TEST_P(Api, PostsMessagesInOrderWithoutWaiting) {
  const std::string large = random_bytes(kRendezvous);
  size_t answered = 0;
  const auto answer = [&](const Message& message) {
    EXPECT_EQ(message.sender(), to_near.id());
    EXPECT_TRUE(message.data().text() == large);
    EXPECT_TRUE(is(far.run_until([] { return false; }), UCS_ERR_BUSY));
    message.reply(8, message.header()).check();
  };
  far.on_message(7, answer).check();
  near.on_message(8, [&](const Message& reply) { EXPECT_EQ(reply.header().as<size_t>().value(), answered++); }).check();
  for (size_t i = 0; i < 24; ++i) to_far.post(7, bytes_of(i), std::string(large)).check();
  EXPECT_GT(to_far.backlog(), 0);
  drive([&] { return answered == 24; });
  EXPECT_EQ(to_far.backlog(), 0);
}

TEST_P(Api, RethrowsWhatAHandlerThrows) {
  far.on_message(1, [](const Message& /*message*/) { throw std::range_error("mine"); }).check();
  to_far.post(1, {}).check();
  EXPECT_THROW((void)far.run_until([] { return false; }, kPatience), std::range_error);
}

TEST_P(Api, AccessesRemoteMemoryWithinItsBoundsAndRights) {
  std::array<uint64_t, 4> own{};
  Memory memories[] = {context.allocate(sizeof own).value(), context.map(own).value()};
  for (const Memory& memory : memories) {
    RemoteMemory remote = to_far.attach(memory.key()).value();
    uint64_t word = 40, previous = 0;
    remote.put(8, bytes_of(word)).detach();
    near.fence().check();
    finish(remote.fetch_add(8, 2, previous)).check();
    EXPECT_EQ(previous, 40);
    finish(remote.compare_swap(8, 42, 7, previous)).check();
    finish(remote.get(8, bytes_of(word))).check();
    finish(near.flush()).check();
    EXPECT_EQ(std::pair(previous, word), std::pair(42UL, 7UL));
    EXPECT_EQ(Bytes(memory.bytes().subspan(8, 8)).as<uint64_t>().value(), 7);
    EXPECT_TRUE(is(remote.get(25, bytes_of(word)).wait(), UCS_ERR_INVALID_ADDR));
    EXPECT_TRUE(is(remote.put(SIZE_MAX, bytes_of(word)).wait(), UCS_ERR_INVALID_ADDR));
    EXPECT_TRUE(is(to_far.attach(memory.key().substr(0, 30)), UCS_ERR_INVALID_ADDR));
  }
  const Memory constant = context.map_read_only(own).value();
  EXPECT_TRUE(is(finish(to_far.attach(constant.key())->put(0, "x")), UCS_ERR_REJECTED));
}

Future<> echo_words(Endpoint client) {
  for (uint64_t word = 0; (co_await client.read(bytes_of(word))).ok();) (co_await client.write(bytes_of(word))).check();
}

Future<uint64_t> sum_echoes(Endpoint server) {
  uint64_t sum = 0;
  for (uint64_t word = 1, echo = 0; word <= 100; ++word, sum += echo) {
    (co_await server.write(bytes_of(word))).check();
    (co_await server.read(bytes_of(echo))).status().check();
  }
  co_return sum;
}

Future<uint64_t> sum_of_two(Worker& worker, std::string address) {
  Future<uint64_t> one = sum_echoes(worker.connect(address).value()), two = sum_echoes(worker.connect(address).value());
  const uint64_t first = (co_await one).value();
  co_return first + (co_await two).value();
}

TEST_P(Api, RunsServersAndClientsAsCoroutines) {
  Listener listener = near.listen("127.0.0.1:0").value();
  std::vector<Future<>> served;
  listener.on_client([&] { served.push_back(echo_words(listener.accept().value())); });
  std::thread clients([&, address = listener.address()] {
    EXPECT_EQ(far.run(sum_of_two(far, address)).value(), 10100);
    EXPECT_TRUE(is(far.flush().wait(kPatience), UCS_OK));  // On RDMA, closing takes progress.
  });
  EXPECT_TRUE(is(
      near.run_until([&] { return served.size() == 2 && served[0].ready() && served[1].ready(); }, kPatience), UCS_OK));
  clients.join();
}

TEST_P(Api, EndsWhatAwaitsADestroyedWorker) {
  char buffer[8];
  Future<uint64_t> summing = sum_echoes(std::move(to_far));
  Status told;
  near.receive(buffer, 1).then([&](const Result<Received>& result) { told = result.status(); });
  Receive survivor = near.receive(buffer, 2);
  near = context.create_worker().value();
  EXPECT_TRUE(is(summing.wait(0s), UCS_ERR_CANCELED));
  EXPECT_TRUE(is(told, UCS_ERR_CANCELED));
  EXPECT_TRUE(is(survivor.wait(1ms), UCS_ERR_TIMED_OUT));
}

TEST_P(Api, WakesASleeperForASignalOrAMessage) {
  std::atomic<bool> told = false;
  char buffer[8];
  std::thread sleeper([&] {
    EXPECT_TRUE(is(far.run_until([&] { return told.load(); }, kPatience), UCS_OK));
    EXPECT_TRUE(is(far.receive(buffer, 1).wait(kPatience), UCS_OK));
  });
  std::this_thread::sleep_for(10ms);
  told = true;
  far.signal();
  std::this_thread::sleep_for(10ms);
  to_far.send("up", 1).wait().check();
  sleeper.join();
}

TEST_P(Api, FailsRequestsWhenThePeerIsKilled) {
  Process server(role("idle-server"), variables());
  Endpoint endpoint = near.connect(server.read_line()).value();
  endpoint.flush().wait(kPatience).check();
  const std::string large = random_bytes(kRendezvous);
  Request unmatched = endpoint.send(large, 1);
  Status told;
  endpoint.on_failure([&](Status cause) { told = std::move(cause), endpoint = {}; });
  server.kill();
  EXPECT_TRUE(is(unmatched.wait(kPatience), UCS_ERR_CONNECTION_RESET));
  drive([&] { return !told.ok(); });
  EXPECT_TRUE(is(told, UCS_ERR_CONNECTION_RESET));
}

}  // namespace
}  // namespace sluice::test
