// Times the C++ interface against the C calls that it makes, between two pinned processes on shared memory.
// The two alternate in short rounds on the same connection, and the result is the median of the rounds' ratios.
#include <sched.h>
#include <sluice/sluice.hpp>

#include "measure.h"

namespace {

using namespace bench;
using namespace sluice;

constexpr size_t kWindow = 64;
constexpr Tag kData = 1, kAck = 2;

struct Side {
  Worker& worker;
  Endpoint& peer;
  bool leads;
  uint64_t word = 0;
  size_t messages = 0;
  RemoteMemory remote{};
  ucp_rkey_h key = nullptr;
  uint64_t base = 0;
};

struct InC {
  using Pending = ucs_status_ptr_t;
  static constexpr ucp_request_param_t kPlain{};

  explicit InC(Side& on) : side(on), worker(on.worker.handle()), peer(on.peer.handle()) {}
  Pending send(Tag tag) { return ucp_tag_send_nbx(peer, &side.word, sizeof side.word, tag, &kPlain); }
  struct Receiving {
    Pending request;
  };
  Receiving receive(uint64_t& word, Tag tag) {
    ucp_request_param_t params;
    params.op_attr_mask = UCP_OP_ATTR_FIELD_RECV_INFO;
    params.recv_info.tag_info = &info;
    return {ucp_tag_recv_nbx(worker, &word, sizeof word, tag, ~Tag{0}, &params)};
  }
  Pending put(size_t offset) {
    return ucp_put_nbx(peer, &side.word, sizeof side.word, side.base + offset, side.key, &kPlain);
  }
  Pending flush() { return ucp_ep_flush_nbx(peer, &kPlain); }
  void post() {
    ucp_request_param_t params;
    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_AM_SEND_FLAG_REPLY;
    finish(ucp_am_send_nbx(peer, 0, nullptr, 0, &side.word, sizeof side.word, &params));
  }
  void await_message() {
    while (side.messages == 0) ucp_worker_progress(worker);
  }
  void set_handler() {
    const ucp_am_recv_callback_t count = [](void* arg, const void*, size_t, void*, size_t, const ucp_am_recv_param_t*) {
      return ++static_cast<Side*>(arg)->messages, UCS_OK;
    };
    const uint64_t fields =
        UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG;
    const ucp_am_handler_param_t params{fields, 0, 0, count, &side};
    ucp_worker_set_am_recv_handler(worker, &params);
  }
  void finish(Pending request, auto test) {
    ucs_status_t status = UCS_PTR_RAW_STATUS(request);
    if (UCS_PTR_IS_PTR(request)) {
      while ((status = test(request)) == UCS_INPROGRESS) ucp_worker_progress(worker);
      ucp_request_free(request);
    }
    require(status == UCS_OK, "an operation failed");
  }
  void finish(Pending request) {
    finish(request, [](Pending sent) { return ucp_request_check_status(sent); });
  }
  void finish(Receiving receiving) {
    finish(receiving.request, [this](Pending posted) { return ucp_tag_recv_request_test(posted, &info); });
    require(info.length == sizeof side.word, "a wrong size");
  }

  Side& side;
  ucp_worker_h worker;
  ucp_ep_h peer;
  ucp_tag_recv_info_t info{};
};

struct InCpp {
  Request send(Tag tag) { return side.peer.send(bytes_of(side.word), tag); }
  Receive receive(uint64_t& word, Tag tag) { return side.worker.receive(bytes_of(word), tag); }
  Request put(size_t offset) { return side.remote.put(offset, bytes_of(side.word)); }
  Request flush() { return side.peer.flush(); }
  void post() { side.peer.post(0, {}, bytes_of(side.word)).check(); }
  void await_message() {
    side.worker.run_until([this] { return side.messages != 0; }).check();
  }
  void set_handler() {
    side.worker.on_message(0, [&count = side.messages](const Message& /*message*/) { ++count; }).check();
  }
  void finish(Request&& request) { require(std::move(request).wait().ok(), "an operation failed"); }
  template <typename Pending>
  void finish(Pending&& receive) {
    require(std::forward<Pending>(receive).wait()->size == sizeof side.word, "a wrong size");
  }

  Side& side;
};

// Each case is one exchange, or one window.
constexpr auto kTagLatency = [](auto& api) {
  if (api.side.leads) api.finish(api.send(kData));
  api.finish(api.receive(api.side.word, kData));
  if (!api.side.leads) api.finish(api.send(kData));
};

constexpr auto kTagRate = [](auto& api) {
  uint64_t words[kWindow];
  if (api.side.leads) {
    api.finish(api.receive(words[0], kAck));
    for (size_t i = 0; i < kWindow; ++i) api.finish(api.send(kData));
    return;
  }
  decltype(api.receive(words[0], kData)) receives[kWindow];
  for (size_t i = 0; i < kWindow; ++i) receives[i] = api.receive(words[i], kData);
  api.finish(api.send(kAck));
  for (auto& receive : receives) api.finish(receive);
};

constexpr auto kMessageLatency = [](auto& api) {
  if (api.side.leads) api.post();
  api.await_message();
  --api.side.messages;
  if (!api.side.leads) api.post();
};

constexpr auto kPutRate = [](auto& api) {
  if (!api.side.leads) return;
  for (size_t i = 0; i < kWindow; ++i) api.finish(api.put(i * sizeof(uint64_t)));
  api.finish(api.flush());
};

// Flattened, so that this file's own adapters cost neither side a call.
template <typename Api, typename Case>
[[gnu::noinline, gnu::flatten]] double time_round(Side& side, Case run, size_t operations) {
  const size_t repeats = 20'000 / operations;
  Api api{side};
  api.set_handler();
  kTagLatency(api);
  const auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < repeats; ++i) run(api);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
         static_cast<double>(repeats * operations);
}

template <typename Case>
void compare(Side& side, const char* name, Case run, size_t operations) {
  std::vector<double> c, cpp, ratios;
  for (int round = 0; round < 301; ++round) {
    c.push_back(time_round<InC>(side, run, operations));
    cpp.push_back(time_round<InCpp>(side, run, operations));
    ratios.push_back(cpp.back() / c.back());
  }
  if (!side.leads) return;
  std::printf("%-28s C %6.1f ns  C++ %6.1f ns  %+.1f%%\n", name, median(c) * 1e9, median(cpp) * 1e9,
              (median(ratios) - 1) * 100);
}

void run_side(bool leads, const std::function<Endpoint(Worker&)>& connect) {
  const Context context = Context::create({.sleep = false}).value();
  Worker worker = context.create_worker().value();
  Endpoint peer = connect(worker);
  cpu_set_t core;
  CPU_ZERO(&core);
  CPU_SET(leads ? 0 : 1, &core);
  require(sched_setaffinity(0, sizeof core, &core) == 0, "this needs cores 0 and 1");

  Side side{worker, peer, leads};
  const Memory memory = context.allocate(kWindow * sizeof(uint64_t)).value();
  peer.send(memory.key(), kData).wait().check();
  std::string key(4096, '\0');
  key.resize(worker.receive(key, kData).wait()->size);
  side.remote = peer.attach(key).value();
  // The C calls need the key's parts: the address, the size, and libucp's key.
  std::memcpy(&side.base, key.data(), sizeof side.base);
  require(ucp_ep_rkey_unpack(peer.handle(), key.data() + 2 * sizeof side.base, &side.key) == UCS_OK, "a bad key");

  compare(side, "Tag latency, 8 B", kTagLatency, 2);
  compare(side, "Tag rate, 8 B", kTagRate, kWindow);
  compare(side, "Active message latency, 8 B", kMessageLatency, 2);
  compare(side, "Put rate, 8 B", kPutRate, kWindow);
  ucp_rkey_destroy(side.key);
  (void)worker.run_until([&] { return leads; });
}

}  // namespace

int main() {
  const Peer follower([](const Peer::Tell& tell) {
    run_side(false, [&](Worker& worker) {
      Listener listener = worker.listen("127.0.0.1:0").value();
      tell(listener.address());
      return listener.accept().value();
    });
  });
  run_side(true, [&](Worker& worker) { return worker.connect(follower.hear()).value(); });
}
