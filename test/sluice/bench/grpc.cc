// The cases of rpc.cc on gRPC C++. Its server is asynchronous, with one thread and no hand-over to a pool.
#include <grpcpp/grpcpp.h>

#include "measure.h"
#include "test/sluice/bench/echo.grpc.pb.h"

namespace {

using namespace bench;

struct Service {
  Bench::AsyncService methods;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  Blob large, empty;
};

// One call at the server, from its being expected to its being answered.
class Served {
 public:
  Served(Service& service, bool fetch) : service_(service), fetch_(fetch) {
    auto* queue = service.queue.get();
    fetch ? service.methods.RequestFetch(&context_, &request_, &writer_, queue, queue, this)
          : service.methods.RequestEcho(&context_, &request_, &writer_, queue, queue, this);
  }

  void advance() {
    if (std::exchange(answered_, true)) return delete this;
    const Blob& echo = request_.data().size() == kSmall ? request_ : service_.empty;
    writer_.Finish(fetch_ ? service_.large : echo, grpc::Status::OK, this);
    new Served(service_, fetch_);
  }

 private:
  Service& service_;
  bool fetch_;
  bool answered_ = false;
  grpc::ServerContext context_;
  Blob request_;
  grpc::ServerAsyncResponseWriter<Blob> writer_{&context_};
};

void serve(const std::string& unix_address, const Peer::Tell& tell) {
  Service service;
  service.large.set_data(std::string(kLarge, 'x'));
  int port = 0;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.AddListeningPort(unix_address, grpc::InsecureServerCredentials());
  builder.RegisterService(&service.methods);
  service.queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  for (size_t i = 0; i < 2 * kSmallWindow; ++i) new Served(service, i % 2 == 0);
  tell("127.0.0.1:" + std::to_string(port));
  void* tag = nullptr;
  for (bool ok = true; service.queue->Next(&tag, &ok);) static_cast<Served*>(tag)->advance();
}

struct InFlight {
  grpc::ClientContext context;
  Blob reply;
  grpc::Status status;
};

void pipeline(Bench::Stub& stub, bool fetch, const Blob& request, size_t reply_size, size_t window, size_t count) {
  grpc::CompletionQueue queue;
  for (size_t started = 0, done = 0; done < count; ++done) {
    for (; started < count && started - done < window; ++started) {
      auto* call = new InFlight;
      (fetch ? stub.AsyncFetch(&call->context, request, &queue) : stub.AsyncEcho(&call->context, request, &queue))
          ->Finish(&call->reply, &call->status, call);
    }
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    const std::unique_ptr<InFlight> call(static_cast<InFlight*>(tag));
    require(ok && call->status.ok() && call->reply.data().size() == reply_size, "a call failed");
  }
}

void measure(const char* name, const std::string& target) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto stub = Bench::NewStub(grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments));
  Blob small, large;
  small.set_data(std::string(kSmall, 'x'));
  large.set_data(std::string(kLarge, 'x'));
  const auto one_by_one = [&](size_t count) {
    for (Blob reply; count != 0; --count) {
      grpc::ClientContext context;
      require(stub->Echo(&context, small, &reply).ok() && reply.data() == small.data(), "a call failed");
    }
  };
  report(name, {one_by_one, [&](size_t count) { pipeline(*stub, false, small, kSmall, kSmallWindow, count); },
                [&](size_t count) { pipeline(*stub, false, large, 0, kLargeWindow, count); },
                [&](size_t count) { pipeline(*stub, true, small, kLarge, kLargeWindow, count); }});
}

}  // namespace

int main() {
  const std::string unix_address = "unix-abstract:sluice-bench-" + std::to_string(getpid());
  const Peer server([&](const Peer::Tell& tell) { serve(unix_address, tell); });
  const std::string tcp_address = server.hear();
  measure("gRPC, Unix socket", unix_address);
  measure("gRPC, TCP", tcp_address);
}
