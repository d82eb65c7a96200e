// A block store in memory, on RPC with bulk transfer.
//   block_store serve HOST:PORT           prints its address, and serves until it is interrupted
//   block_store put HOST:PORT NAME <FILE
//   block_store get HOST:PORT NAME >FILE
// A block is replaced only once all of it has arrived, so a client that dies in mid-write leaves the old one whole.
#include <sluice/rpc.hpp>

#include <csignal>
#include <iostream>

namespace {

using sluice::rpc::Call;

constexpr size_t kMaxBlock = size_t{16} << 20;
constexpr size_t kCapacity = size_t{1} << 30;

// All of it runs on the server's one thread.
class Store {
 public:
  sluice::Future<> put(Call call) {
    const std::string name(call.request().text());
    if (call.input_size() > kMaxBlock) co_return call.fail({UCS_ERR_EXCEEDS_LIMIT, "a block has at most 16 MiB"});
    const auto block = std::make_shared<Block>(used_, call.input_size(), name.size());
    (co_await call.read(0, block->bytes)).check();
    blocks_[name] = block;
    call.reply();
  }

  sluice::Future<> get(Call call) {
    const auto found = blocks_.find(call.request().text());
    if (found == blocks_.end()) co_return call.fail({UCS_ERR_NO_ELEM, "there is no such block"});
    const auto block = found->second;  // A put may replace it meanwhile.
    (co_await call.write(0, block->bytes)).check();
    call.reply(sluice::bytes_of(uint64_t{block->bytes.size()}));
  }

 private:
  // Counts against the capacity from the start of its put until its last reader has finished.
  struct Block {
    Block(size_t& total, size_t size, size_t name_size) : used(total), weight(size + name_size + sizeof(Block)) {
      if (weight > kCapacity - used) throw sluice::Error({UCS_ERR_NO_MEMORY, "the store is full"});
      bytes.resize(size);
      used += weight;
    }
    ~Block() { used -= weight; }

    size_t& used;
    size_t weight;
    std::string bytes;
  };

  size_t used_ = 0;
  std::map<std::string, std::shared_ptr<Block>, std::less<>> blocks_;
};

void serve(const char* address) {
  // Blocked before the server's thread starts, which inherits that.
  sigset_t ends;
  sigemptyset(&ends);
  sigaddset(&ends, SIGINT);
  sigaddset(&ends, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &ends, nullptr);

  Store store;
  const sluice::rpc::Methods methods{{"put", std::bind_front(&Store::put, &store)},
                                     {"get", std::bind_front(&Store::get, &store)}};
  const auto server = sluice::rpc::Server::start(address, methods).value();
  std::cout << server.address() << std::endl;
  int signal = 0;
  sigwait(&ends, &signal);
}

void put(const sluice::rpc::Client& server, std::string_view name) {
  std::string block(kMaxBlock + 1, '\0');
  block.resize(std::cin.read(block.data(), kMaxBlock + 1).gcount());
  server.call("put", name, {.input = block}).wait().status().check();
}

void get(const sluice::rpc::Client& server, std::string_view name) {
  std::string block(kMaxBlock, '\0');
  const std::string reply = server.call("get", name, {.output = block}).wait().value();
  block.resize(std::min<uint64_t>(sluice::Bytes(reply).as<uint64_t>().value(), kMaxBlock));
  if (!(std::cout << block << std::flush)) throw std::runtime_error("cannot write the block out");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string command = argc > 1 ? argv[1] : "";
  if (command == "serve" && argc == 3) return serve(argv[2]), 0;
  if ((command != "put" && command != "get") || argc != 4) {
    throw std::runtime_error("usage: block_store serve HOST:PORT | put HOST:PORT NAME | get HOST:PORT NAME");
  }
  const auto clients = sluice::rpc::Clients::create().value();
  (command == "put" ? put : get)(clients.get(argv[2]).value(), argv[3]);
} catch (const std::exception& error) {
  std::cerr << "block_store: " << error.what() << '\n';
  return 1;
}
