// The programs of examples/, run as their users would.
#include <fstream>
#include <list>

#include "test/sluice/job.h"

namespace sluice::test {
namespace {

// The sanitizers' builds leave the examples out.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

TEST(Hello, GreetsInFortyLines) {
  Process server({example("hello"), "server", "127.0.0.1:0"});
  Process client({example("hello"), "client", server.read_line()});
  EXPECT_EQ(client.read_all(), "Hello, world\n");
  EXPECT_EQ(std::pair(server.wait(), client.wait()), std::pair(0, 0));
  std::ifstream source(SLUICE_SOURCE_DIR "/examples/hello.cc");
  EXPECT_THAT(std::count(std::istreambuf_iterator<char>(source), {}, '\n'),
              testing::AllOf(testing::Gt(0), testing::Le(40)));
}

constexpr size_t kBlock = size_t{8} << 20;

// Rewrites a block with one letter after another, with several puts always under way.
const bool block_writer = add_role("block-writer", [](const Strings& arguments) {
  const auto clients = rpc::Clients::create().value();
  const rpc::Client store = clients.get(arguments.at(0)).value();
  const std::string blocks[] = {std::string(kBlock, 'a'), std::string(kBlock, 'b'), std::string(kBlock, 'c')};
  std::deque<Future<std::string>> puts;
  for (size_t i = 0; i < 10'000; ++i) {
    puts.push_back(store.call("put", "torn?", {.input = blocks[i % 3]}));
    if (i < 3) continue;
    puts.front().wait().status().check();
    puts.pop_front();
    std::cout << "written" << std::endl;
  }
});

class BlockStore : public OnEachTransport {};
INSTANTIATE_TEST_SUITE_P(Each, BlockStore, transports(), name_of);

TEST_P(BlockStore, KeepsBlocksWholeWhenClientsAreKilled) {
  Process server({example("block_store"), "serve", "127.0.0.1:0"}, variables());
  const std::string address = server.read_line(), block = random_bytes(1'000'003);
  const auto command = [&](const char* verb, const char* name) {
    return Process({example("block_store"), verb, address, name}, variables());
  };
  Process put = command("put", "first");
  put.write_all(block);
  EXPECT_EQ(put.wait(), 0);
  for (int round = 0; round < 3; ++round) {
    Process(role("block-writer", {address}), variables()).read_line();
    const std::string left = command("get", "torn?").read_all();
    EXPECT_TRUE(left == std::string(kBlock, left.at(0)));
  }
  EXPECT_TRUE(command("get", "first").read_all() == block);
  EXPECT_EQ(command("get", "missing").wait(), 1);
}

class ParameterServer : public OnEachStore {};
INSTANTIATE_TEST_SUITE_P(Each, ParameterServer, stores(), name_of);

TEST_P(ParameterServer, FindsItsShardsAndConverges) {
  std::list<Process> processes;
  for (unsigned rank = 0; rank < 5; ++rank) {
    const std::string program = example("parameter_server");
    processes.emplace_back(rank % 2 == 1 ? Strings{program, "shard", "127.0.0.1"} : Strings{program, "trainer"},
                           job.variables(rank, 5));
  }
  Strings lines;
  for (Process& process : processes) {
    std::istringstream output(process.read_all());
    for (std::string line; std::getline(output, line);) lines.push_back(line);
    EXPECT_EQ(process.wait(), 0);
  }
  std::sort(lines.begin(), lines.end());
  ASSERT_EQ(lines.size(), 4);
  EXPECT_EQ(lines[0], "initialised 2 shards");
  for (size_t i = 1; i < 4; ++i) EXPECT_LT(std::stod(lines[i].substr(strlen("loss "))), 1e-3);
}

#endif

}  // namespace
}  // namespace sluice::test
