// Times Sluice's RPC between two processes, with default options. grpc.cc has the same cases.
#include <sluice/rpc.hpp>

#include <future>

#include "measure.h"

namespace {

using namespace bench;
using namespace sluice;

void serve(const Peer::Tell& tell) {
  std::vector<std::string> buffers(kLargeWindow, std::string(kLarge, 'x'));
  size_t turn = 0;
  const auto move_bulk = [&](rpc::Call call) -> Future<> {
    std::string& buffer = buffers[turn++ % kLargeWindow];
    auto transfer = call.input_size() != 0 ? call.read(0, buffer) : call.write(0, buffer);
    (co_await transfer).check();
    call.reply();
  };
  const auto echo = [](rpc::Call call) { call.reply(call.request()); };
  const auto server = rpc::Server::start("127.0.0.1:0", {{"echo", echo}, {"bulk", move_bulk}}).value();
  tell(server.address());
  while (true) pause();
}

// Keeps a window of calls in flight: each one's callback makes the next.
class Pipeline {
 public:
  Pipeline(const rpc::Client& client, const char* method, Bytes request)
      : client_(client), method_(method), request_(request) {}

  void run(const std::vector<rpc::CallOptions>& window, size_t count) {
    calls_left_ = static_cast<int64_t>(count);
    lanes_left_ = window.size();
    std::future<void> done = finished_.get_future();
    for (const rpc::CallOptions& options : window) next(options);
    done.get();
    require(!failed_, "a call failed");
  }

 private:
  void next(const rpc::CallOptions& options) {
    if (--calls_left_ < 0) return --lanes_left_ == 0 ? std::promise(std::move(finished_)).set_value() : void();
    client_.call(method_, request_, options, [this, &options](const Result<Bytes>& reply) {
      failed_ |= !reply.ok() || reply->size() != request_.size();
      next(options);
    });
  }

  const rpc::Client& client_;
  const char* method_;
  Bytes request_;
  std::atomic<int64_t> calls_left_ = 0;
  std::atomic<size_t> lanes_left_ = 0;
  bool failed_ = false;
  std::promise<void> finished_;
};

void measure(const char* name, const std::string& target, const Settings& settings) {
  const auto clients = rpc::Clients::create({.settings = settings}).value();
  const rpc::Client client = clients.get(target).value();
  const std::string small(kSmall, 'x');
  std::vector<std::string> buffers(kLargeWindow, std::string(kLarge, 'x'));
  std::vector<rpc::CallOptions> plain(kSmallWindow), uploads, downloads;
  for (std::string& buffer : buffers) uploads.push_back({.input = buffer}), downloads.push_back({.output = buffer});
  const auto one_by_one = [&](size_t count) {
    while (count-- != 0) require(client.call("echo", small).wait().value() == small, "a wrong reply");
  };
  report(name, {one_by_one, [&](size_t count) { Pipeline(client, "echo", small).run(plain, count); },
                [&](size_t count) { Pipeline(client, "bulk", {}).run(uploads, count); },
                [&](size_t count) { Pipeline(client, "bulk", {}).run(downloads, count); }});
}

}  // namespace

int main() {
  const Peer server(serve);
  const std::string address = server.hear();
  measure("Sluice, shared memory", address, {});
  measure("Sluice, TCP", address, {{"TLS", "tcp"}});
}
