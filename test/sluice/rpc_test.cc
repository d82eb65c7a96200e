// RPC between threads, and with peers that are stopped and killed.
#include <random>

#include "sluice/rpc/wire.h"
#include "test/sluice/support.h"

namespace sluice::test {
namespace {

using rpc::Call;
using rpc::Client;
using rpc::Clients;
using rpc::Server;

Future<> reverse_bulk(Call call) {
  std::string bytes(call.input_size(), '\0');
  (co_await call.read(0, bytes)).check();
  std::reverse(bytes.begin(), bytes.end());
  (co_await call.write(0, bytes)).check();
  call.reply();
}

// "hold" hands its calls to the test.
rpc::Methods test_methods(Mailbox<Call>& held) {
  return {{"echo", [](Call call) { call.reply(call.request()); }},
          {"hold", [&held](Call call) { held.put(std::move(call)); }},
          {"reverse", reverse_bulk},
          {"inflate", [](Call call) { call.reply(std::string(call.request().as<size_t>().value(), 'x')); }},
          {"drop", [](Call /*call*/) {}},
          {"throw", [](Call /*call*/) { throw std::runtime_error("out of cheese"); }}};
}

// It is also a client of itself, so that it has both kinds of thread.
const bool rpc_server = add_role("rpc-server", [](const Strings& arguments) {
  Mailbox<Call> held;
  const Server server = Server::start(arguments.at(0), test_methods(held)).value();
  const Clients clients = Clients::create().value();
  clients.get(server.address())->call("echo").wait().status().check();
  std::cout << server.address() << std::endl;
  std::cin.get();
});

const bool rpc_client = add_role("rpc-client", [](const Strings& arguments) {
  std::string bulk(size_t{32} << 20, 'x');
  (void)Clients::create()->get(arguments.at(0))->call("hold", {}, {.input = bulk, .output = bulk}).wait();
});

class Rpc : public OnEachTransport {
 protected:
  Server start(rpc::ServerOptions options = {}) {
    options.settings = settings();
    options.on_disconnect = [this](uint64_t number) { gone.put(number); };
    return Server::start("127.0.0.1:0", test_methods(held), options).value();
  }

  rpc::Callback note() {
    return [this](const Result<Bytes>& reply) {
      replies.put(reply.ok() ? Result(std::string(reply->text())) : reply.status());
    };
  }

  // The server has then seen all that was sent before.
  void synchronise() const { client.call("echo").wait().status().check(); }

  Mailbox<Call> held;
  Mailbox<uint64_t> gone;
  Mailbox<Result<std::string>> replies;
  std::optional<Server> server = start();
  std::optional<Clients> clients = Clients::create({.timeout = kPatience, .settings = settings()}).value();
  Client client = clients->get(server->address()).value();
};
INSTANTIATE_TEST_SUITE_P(Each, Rpc, transports(), name_of);

Future<std::string> call_twice(Client client, std::thread::id& resumed_on) {
  const std::string first = (co_await client.call("hold", "co")).value();
  resumed_on = std::this_thread::get_id();
  co_return co_await client.call("echo", first + "routine");
}

TEST_P(Rpc, CompletesByFutureCallbackAndCoroutine) {
  for (const size_t size : {size_t{0}, size_t{100}, size_t{70'000}, rpc::kMaxMessage}) {
    EXPECT_TRUE(client.call("echo", random_bytes(size)).wait().value() == random_bytes(size)) << size;
  }
  Mailbox<std::thread::id> thread;
  client.call("echo", "x", {}, [&](const Result<Bytes>& reply) {
    EXPECT_EQ(reply->text(), "x");
    thread.put(std::this_thread::get_id());
  });
  std::thread::id resumed_on;
  Future<std::string> coroutine = call_twice(client, resumed_on);
  Call call = held.take();
  call.reply(call.request());
  EXPECT_EQ(coroutine.wait(kPatience).value(), "coroutine");
  EXPECT_EQ(thread.take(), resumed_on);
  EXPECT_TRUE(is(coroutine.wait(), UCS_ERR_NO_ELEM));
}

TEST_P(Rpc, NamesTheCauseOfEachFailure) {
  EXPECT_TRUE(is(client.call("ecko").wait(), UCS_ERR_NOT_IMPLEMENTED, "no method 'ecko'"));
  EXPECT_TRUE(is(client.call("drop").wait(), UCS_ERR_IO_ERROR, "'drop' dropped the call"));
  EXPECT_TRUE(is(client.call("throw").wait(), UCS_ERR_IO_ERROR, "out of cheese"));
  EXPECT_TRUE(is(client.call("reverse", {}, {.input = "abc"}).wait(), UCS_ERR_OUT_OF_RANGE, "output of 0 bytes"));
  EXPECT_TRUE(is(client.call("inflate", bytes_of(rpc::kMaxMessage + 1)).wait(), UCS_ERR_EXCEEDS_LIMIT, "a reply"));
  EXPECT_TRUE(
      is(client.call("echo", std::string(rpc::kMaxMessage + 1, 'x')).wait(), UCS_ERR_EXCEEDS_LIMIT, "a request"));
  EXPECT_TRUE(is(client.call(std::string(256, 'x')).wait(), UCS_ERR_EXCEEDS_LIMIT, "name"));
  EXPECT_TRUE(is(client.call("echo", {}, {.timeout = -1s}).wait(), UCS_ERR_TIMED_OUT));
  client.call("hold", {}, {}, note());
  held.take().fail({UCS_ERR_NO_ELEM, "no such block"});
  EXPECT_TRUE(is(replies.take(), UCS_ERR_NO_ELEM, "no such block"));
  client.call("hold", {}, {}, note());
  held.take().fail({});
  EXPECT_TRUE(is(replies.take(), UCS_ERR_IO_ERROR, "is no error"));
  EXPECT_TRUE(is(Clients::create({.timeout = 0s}), UCS_ERR_INVALID_PARAM, "kForever"));
  EXPECT_TRUE(is(clients->get("nowhere"), UCS_ERR_INVALID_ADDR));
  EXPECT_TRUE(is(Clients::create({.threads = 0}), UCS_ERR_INVALID_PARAM, "threads"));
  EXPECT_TRUE(is(Server::start(server->address(), {}), UCS_ERR_BUSY, "in use"));
}

TEST_P(Rpc, TellsBothSidesOfACancellation) {
  const rpc::Ticket ticket = client.call("hold", {}, {}, note());
  Call call = held.take();
  EXPECT_FALSE(call.cancelled());
  Mailbox<int> told;
  call.on_cancel([&] { told.put(1); });
  ticket.cancel();
  EXPECT_TRUE(is(replies.take(), UCS_ERR_CANCELED));
  told.take();
  EXPECT_TRUE(call.cancelled());

  // Neither the late answer nor the stale ticket touches the call that takes over the record.
  synchronise();
  Future<std::string> next = client.call("hold");
  EXPECT_TRUE(is(next.wait(1ms), UCS_ERR_TIMED_OUT));
  ticket.cancel();
  call.reply("late");
  held.take().reply("timely");
  EXPECT_EQ(next.wait().value(), "timely");
  EXPECT_EQ(replies.size(), 0);
}

TEST_P(Rpc, MovesBulkArguments) {
  for (const size_t size : {size_t{0}, size_t{1}, size_t{40'000}, size_t{3'000'001}}) {
    const std::string input = random_bytes(size);
    std::string output(size, '\0');
    EXPECT_TRUE(is(client.call("reverse", {}, {.input = input, .output = output}).wait(), UCS_OK));
    EXPECT_TRUE(output == std::string(input.rbegin(), input.rend())) << size;
  }
  // From another thread, in pieces, and with the answer given before the transfer has ended.
  std::string output = "......", piece(2, '\0');
  Future<std::string> reply = client.call("hold", {}, {.input = "abcd", .output = output});
  Call call = held.take();
  EXPECT_EQ(std::pair(call.input_size(), call.output_size()), std::pair(4UL, 6UL));
  call.read(1, piece).wait().check();
  const Future<> writing = call.write(3, piece);
  call.reply();
  reply.wait().status().check();
  EXPECT_EQ(output, "...bc.");
}

TEST_P(Rpc, TakesBulkArgumentsBackFromADroppedFuture) {
  std::string output(size_t{1} << 20, '.');
  Future<std::string> reply = client.call("hold", {}, {.output = output});
  Call call = held.take();
  reply = {};
  EXPECT_FALSE(call.write(0, random_bytes(output.size())).wait(kPatience).ok());
  EXPECT_EQ(output.find_first_not_of('.'), std::string::npos);
  synchronise();
}

TEST_P(Rpc, TakesBulkArgumentsBackInMidTransfer) {
  const std::string source(size_t{8} << 20, 'x');
  std::string output(source.size(), '.');
  const rpc::Ticket ticket = client.call("hold", {}, {.output = output}, note());
  Call call = held.take();
  call.write(0, "x").wait().check();
  Future<> writing = call.write(0, source);
  ticket.cancel();
  output.assign(output.size(), '.');
  (void)writing.wait(kPatience);
  EXPECT_TRUE(writing.ready() && output == std::string(source.size(), '.'));
  synchronise();
}

// On shared memory, a message has arrived once it is sent.
TEST(SlowHandler, HearsOfACancellationBeforeItsTransferStarts) {
  Mailbox<int> started, cancelled;
  Mailbox<Status> written;
  const auto write_late = [&](Call call) {
    started.put(1);
    cancelled.take();
    std::this_thread::sleep_for(2ms);
    written.put(call.write(0, "late").wait(kPatience));
  };
  const Server server = Server::start("127.0.0.1:0", {{"write", write_late}}, {.settings = {{"TLS", "shm"}}}).value();
  const Clients clients = Clients::create({.settings = {{"TLS", "shm"}}}).value();
  std::string output = "....";
  Future<std::string> reply = clients.get(server.address())->call("write", {}, {.output = output});
  EXPECT_TRUE(eventually([&] { return (void)reply.wait(1ms), started.size() != 0; }));
  reply.cancel();
  cancelled.put(1);
  EXPECT_TRUE(is(written.take(), UCS_ERR_CANCELED, "stopped waiting"));
}

TEST_P(Rpc, LeavesRoomForOtherCallsWhileAStreamIsStuck) {
  const std::string request(size_t{1} << 20, 'x');
  client.call("hold", {}, {.context = 1}, nullptr);
  const Call stuck = held.take();
  for (int round = 0; round < 10; ++round) {
    for (int i = 0; i < (round == 0 ? 20 : 2); ++i) client.call("echo", request, {.context = 1}, nullptr);
    synchronise();
    client.close_context(1);
  }
}

TEST_P(Rpc, RunsAContextInOrderWhileOthersGoOn) {
  client.call("hold", "a", {.context = 0}, note());
  client.call("hold", "b", {.context = 0}, note());
  client.call("echo", "c", {.context = 0}, note());
  client.call("echo", "other", {.context = 1}, note());
  EXPECT_EQ(replies.take().value(), "other");
  for (const char* expected : {"a", "b"}) {
    Call call = held.take();
    synchronise();
    EXPECT_EQ(held.size() + replies.size(), 0);
    EXPECT_EQ(call.context(), 0);
    call.reply(call.request());
    EXPECT_EQ(replies.take().value(), expected);
  }
  EXPECT_EQ(replies.take().value(), "c");
}

// With the client stopped, the second call can start only if it had been sent.
const bool streamer = add_role("streamer", [](const Strings& arguments) {
  const Clients clients = Clients::create().value();
  const Client client = clients.get(arguments.at(0)).value();
  const auto first = client.call("hold", "1", {.context = 5});
  auto second = client.call("hold", "2", {.context = 5});
  client.call("echo").wait().status().check();
  std::cout << "sent" << std::endl;
  std::cout << second.wait().value() << std::endl;
});

TEST_P(Rpc, HasManyCallsInFlightUnlessStreamingIsOff) {
  for (const bool streaming : {true, false}) {
    Process caller(role("streamer", {server->address()}),
                   {variables()[0], streaming ? "SLUICE_RPC_STREAMING=" : "SLUICE_RPC_STREAMING= Off\r\n"});
    caller.read_line();
    caller.stop();
    held.take().reply();
    synchronise();
    EXPECT_EQ(held.size(), streaming ? 1 : 0);
    caller.resume();
    held.take().reply("done");
    EXPECT_EQ(caller.read_line(), "done");
    EXPECT_EQ(caller.wait(), 0);
  }
  const Variable wrong("SLUICE_RPC_STREAMING", "maybe");
  EXPECT_TRUE(is(Clients::create(), UCS_ERR_INVALID_PARAM, "SLUICE_RPC_STREAMING"));
}

TEST_P(Rpc, CancelsWhatIsPendingWhenAContextCloses) {
  for (const bool streaming : {true, false}) {
    const Clients own = Clients::create({.streaming = streaming, .settings = settings()}).value();
    const Client streamed = own.get(server->address()).value();
    for (int i = 0; i < 5; ++i) streamed.call("hold", {}, {.context = 9}, note());
    Call running = held.take();
    streamed.close_context(9);
    for (int i = 0; i < 5; ++i) EXPECT_TRUE(is(replies.take(), UCS_ERR_CANCELED, "context 9 was closed"));
    EXPECT_TRUE(eventually([&] { return running.cancelled(); }));
    running.reply();
    EXPECT_TRUE(is(streamed.call("echo", {}, {.context = 9}).wait(), UCS_OK));
    EXPECT_EQ(held.size(), 0);
  }
}

TEST_P(Rpc, KeepsOrderThroughAFullWindow) {
  const size_t count = 3 * detail::wire::kWindow / 100'000;
  client.call("hold", {}, {.context = 1}, note());
  for (size_t i = 0; i < count; ++i) client.call("echo", std::string(100'000 + i, 'x'), {.context = 1}, note());
  held.take().reply();
  EXPECT_TRUE(replies.take().ok());
  for (size_t i = 0; i < count; ++i) ASSERT_EQ(replies.take()->size(), 100'000 + i);
}

TEST_P(Rpc, FailsFastWhileTheServerIsGoneAndThenReconnects) {
  const Port port;
  std::optional<Process> remote(std::in_place, role("rpc-server", {port.address()}), variables());
  const Client doomed = clients->get(remote->read_line()).value();
  doomed.call("hold", {}, {.timeout = kForever, .context = 1}, note());
  doomed.call("echo", {}, {.timeout = kForever, .context = 1}, note());
  doomed.call("echo").wait().status().check();
  remote->kill();
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(is(replies.take(), UCS_ERR_CONNECTION_RESET, port.address()));
  EXPECT_TRUE(
      eventually([&] { return doomed.call("echo", {}, {.timeout = kForever}).wait().code() == UCS_ERR_UNREACHABLE; }));

  remote.emplace(role("rpc-server", {port.address()}), variables());
  EXPECT_TRUE(eventually([&] { return doomed.call("echo").wait().ok(); }));
  EXPECT_FALSE(doomed.call("echo", {}, {.context = 1}).wait().ok());
  doomed.close_context(1);
  EXPECT_TRUE(is(doomed.call("echo", {}, {.context = 1}).wait(), UCS_OK));
}

TEST_P(Rpc, KeepsDeadlinesWhileTheServerIsStopped) {
  Process remote(role("rpc-server", {"127.0.0.1:0"}), variables());
  const Client stalled = clients->get(remote.read_line()).value();
  stalled.call("echo").wait().status().check();
  remote.stop();
  std::string output(size_t{1} << 20, '.');
  stalled.call("echo", {}, {.timeout = 20ms}, note());
  EXPECT_TRUE(
      is(stalled.call("reverse", {}, {.timeout = 30ms, .input = random_bytes(output.size()), .output = output}).wait(),
         UCS_ERR_TIMED_OUT, "did not answer in time"));
  EXPECT_TRUE(is(replies.take(), UCS_ERR_TIMED_OUT));
  remote.resume();
  EXPECT_TRUE(is(stalled.call("echo").wait(), UCS_OK));
  EXPECT_EQ(output.find_first_not_of('.'), std::string::npos);
}

TEST_P(Rpc, SurvivesAClientThatDiesOrStallsInMidTransfer) {
  const std::string bulk(size_t{32} << 20, 'y');
  for (const bool dies : {true, false}) {
    const Server patient = start({.transfer_timeout = dies ? kForever : 50ms});
    Process caller(role("rpc-client", {patient.address()}), variables());
    Call call = held.take();
    caller.stop();
    Future<> writing = call.write(0, bulk);
    if (dies) caller.kill();
    EXPECT_TRUE(is(writing.wait(kPatience), dies ? UCS_ERR_CONNECTION_RESET : UCS_ERR_CANCELED));
    EXPECT_EQ(gone.take(), call.client());
    EXPECT_TRUE(call.cancelled());
    EXPECT_TRUE(is(clients->get(patient.address())->call("echo").wait(), UCS_OK));
    clients->drop(patient.address());
    gone.take();
  }
}

TEST_P(Rpc, SleepsWhenIdle) {
  Process remote(role("rpc-server", {"127.0.0.1:0"}), variables());
  clients->get(remote.read_line())->call("echo").wait().status().check();
  EXPECT_TRUE(eventually([&] {
    const std::string before = remote.activity();
    std::this_thread::sleep_for(150ms);
    return !before.empty() && before.find("running") == std::string::npos && remote.activity() == before;
  }));
  remote.write_all("");
  EXPECT_EQ(remote.wait(), 0);
}

TEST_P(Rpc, CachesClientsAndDealsThemToThreadsInTurn) {
  const Server servers[] = {start(), start(), start()};
  std::vector<Client> all{client};
  for (const Server& other : servers) all.push_back(clients->get(other.address()).value());
  in_parallel(4, [&](unsigned) { EXPECT_TRUE(clients->get(" " + server->address()).value() == client); });
  Mailbox<std::thread::id> seen;
  std::vector<std::thread::id> threads;
  for (size_t i = 0; i < 2 * all.size(); ++i) {
    all[i % all.size()].call("echo", {}, {},
                             [&](const Result<Bytes>& /*reply*/) { seen.put(std::this_thread::get_id()); });
    threads.push_back(seen.take());
    EXPECT_EQ(threads[i], threads[i % 2]);
  }
  EXPECT_NE(threads[0], threads[1]);
}

TEST_P(Rpc, KeepsAClientUntilItsLastCallbackReturns) {
  const Server other = start();
  auto last_handle = std::make_shared<std::optional<Client>>(clients->get(other.address()).value());
  Mailbox<int> leave;
  (*last_handle)->call("hold", {}, {}, [&, last_handle](const Result<Bytes>& /*reply*/) {
    clients->drop(other.address());
    last_handle->reset();
  });
  (*last_handle)->call("hold", {}, {}, [&](const Result<Bytes>& reply) { note()(reply), leave.take(); });
  Call first = held.take(), second = held.take();
  first.reply();
  EXPECT_TRUE(eventually([&] { return last_handle.use_count() == 1; }));
  second.reply("still connected");
  EXPECT_EQ(replies.take().value(), "still connected");
  EXPECT_EQ(gone.size(), 0);
  leave.put(1);
  EXPECT_EQ(gone.take(), 1);
}

TEST_P(Rpc, LetsACallbackWaitAndDestroyTheCache) {
  client.call("hold", {}, {}, [this](const Result<Bytes>& /*reply*/) {
    replies.put(client.call("echo", "nested").wait());
    clients.reset();
  });
  const rpc::Ticket ticket = client.call("hold", {}, {}, note());
  held.take().reply();
  EXPECT_EQ(replies.take().value(), "nested");
  EXPECT_TRUE(is(replies.take(), UCS_ERR_CANCELED, "destroyed"));
  EXPECT_TRUE(is(client.call("echo").wait(), UCS_ERR_CANCELED, "destroyed"));
  ticket.cancel();
  gone.take();
}

TEST_P(Rpc, DeliversAnswersAndOutlivesItsServer) {
  client.call("hold", {}, {}, note());
  client.call("hold", {}, {}, note());
  Call answered = held.take(), orphan = held.take();
  answered.reply(random_bytes(rpc::kMaxMessage));
  server.reset();
  EXPECT_EQ(replies.take()->size(), rpc::kMaxMessage);
  EXPECT_TRUE(is(replies.take(), UCS_ERR_CONNECTION_RESET));
  EXPECT_TRUE(orphan.cancelled());
  EXPECT_TRUE(is(orphan.write(0, "x").wait(), UCS_ERR_CANCELED));
  orphan.reply();
}

TEST_P(Rpc, LetsAHandlerWaitAndStopItsServer) {
  std::optional<Server> own;
  Mailbox<int> stopped;
  const auto stop = [&](Call call) {
    std::string input(call.input_size(), '\0');
    call.read(0, input).wait().check();
    call.reply(client.call("echo", input).wait().value());
    stopped.take();
    own.reset();
    gone.put(0);
  };
  own = Server::start("127.0.0.1:0", {{"stop", stop}}, {.threads = 2, .settings = settings()}).value();
  const Client last = clients->get(own->address()).value();
  EXPECT_EQ(last.call("stop", {}, {.input = "goodbye"}).wait().value(), "goodbye");
  stopped.put(1);
  gone.take();
  EXPECT_FALSE(last.call("stop").wait().ok());
}

// Every call ends once, with its own reply or with what was done to it.
TEST_P(Rpc, EndsEachCallOnceUnderRacingThreads) {
  const Server threaded = start({.threads = 2});
  constexpr unsigned kThreads = 4, kCalls = 400;
  std::atomic<unsigned> ended = 0;
  in_parallel(kThreads, [&](unsigned seed) {
    std::minstd_rand random(seed + 1);
    for (unsigned i = 0; i < kCalls; ++i) {
      const Client shared = clients->get(threaded.address()).value();
      const std::string request = std::to_string(random());
      rpc::CallOptions options;
      if (random() % 2 == 0) options.context = random() % 3;
      if (random() % 8 == 0) options.timeout = random() % 200 * 1us;
      const auto check = [&ended, request](const auto& reply) {
        EXPECT_TRUE(reply.ok() ? Bytes(reply.value()).text() == request
                               : reply.code() == UCS_ERR_CANCELED || reply.code() == UCS_ERR_TIMED_OUT)
            << reply.status().message();
        ++ended;
      };
      const unsigned action = random() % 32;
      if (action < 12) {
        check(shared.call("echo", request, options).wait());
      } else if (const rpc::Ticket ticket = shared.call("echo", request, options, check); action < 16) {
        ticket.cancel();
      }
      if (action == 30) shared.close_context(random() % 3);
      if (action == 31 && i % 4 == 0) clients->drop(threaded.address());
    }
  });
  EXPECT_TRUE(eventually([&] { return ended == kThreads * kCalls; }));
  clients.reset();
  EXPECT_EQ(ended, kThreads * kCalls);
}

// A client that speaks the protocol by hand.
class RawClient {
 public:
  RawClient(const Settings& settings, const Server& server)
      : worker(make_worker(settings)), endpoint(worker.connect(server.address()).value()) {
    worker.on_message(detail::wire::kReply, [this](const Message& /*reply*/) { ++answers; }).check();
    endpoint.flush().wait(kPatience).check();
  }

  void request(std::string_view method, Bytes data, uint32_t timeout_ms = UINT32_MAX) {
    const detail::wire::Request head{++tickets, 0, timeout_ms, false, uint8_t(method.size()), 0, 0};
    (void)endpoint.post(detail::wire::kRequest, std::string(bytes_of(head).text()).append(method), data);
  }
  bool is_cut_off() {
    return worker.run_until([this] { return !endpoint.status().ok(); }, kPatience).ok();
  }

  Worker worker;
  Endpoint endpoint;
  size_t tickets = 0, answers = 0;
};

TEST_P(Rpc, CutsOffAClientThatBreaksTheProtocol) {
  for (const uint16_t id : {detail::wire::kRequest, detail::wire::kCancel}) {
    for (const size_t size : {0, 5, 24, 100}) {
      RawClient garbler(settings(), *server);
      garbler.endpoint.post(id, random_bytes(size)).check();
      EXPECT_TRUE(garbler.is_cut_off()) << id << " " << size;
    }
  }
  RawClient flooder(settings(), *server);
  for (int i = 0; i < 6; ++i) flooder.request("hold", std::string(rpc::kMaxMessage, 'x'));
  EXPECT_TRUE(flooder.is_cut_off());
  EXPECT_LE(held.size(), 4);
  synchronise();
}

TEST_P(Rpc, TakesNoPartOfAMessageOverTheLimit) {
  RawClient giant(settings(), *server);
  giant.request("echo", std::string(rpc::kMaxMessage + 1, 'x'));
  giant.request("echo", "x");
  EXPECT_TRUE(giant.worker.run_until([&] { return giant.answers == 1; }, kPatience).ok());
}

TEST_P(Rpc, TellsAHandlerOfTheDeadlineThoughTheClientIsSilent) {
  RawClient silent(settings(), *server);
  Mailbox<int> told;
  // On a loaded machine a short one may pass before the handler starts.
  for (uint32_t timeout = 20; held.size() == 0 && timeout < 100'000; timeout *= 2) {
    silent.request("hold", {}, timeout);
    synchronise();
  }
  Call call = held.take();
  call.on_cancel([&] { told.put(1); });
  told.take();
  EXPECT_TRUE(call.cancelled());
}

TEST_P(Rpc, StartsNoHandlerForAClientThatLeavesItsRepliesUnread) {
  RawClient slow(settings(), *server);
  for (int i = 0; i < 12; ++i) slow.request("inflate", bytes_of(rpc::kMaxMessage));
  slow.request("hold", {});
  for (int i = 0; i < 3; ++i) synchronise();
  EXPECT_EQ(held.size(), 0);
  EXPECT_TRUE(is(slow.worker.run_until([&] { return slow.answers == 12; }, kPatience), UCS_OK));
  held.take();
}

}  // namespace
}  // namespace sluice::test
