// Both sides of the two handshakes over TCP, on loopback: between workers, and between a client and a listener.
// The input is what the other side says, and any records behind it.
#include <netinet/in.h>
#include <poll.h>

#include "target.h"
#include "test/stress/bare_host.h"
#include "ucp/cm/wire.h"
#include "ucp/core/worker.h"
#include "ucp/wireup/address.h"
#include "ucs/net/socket.h"
#include "uct/tcp/transport.h"

namespace fuzz {
namespace {

namespace tcp = uct::tcp;

using Step = std::function<void()>;

// The only place that a TCP socket of this process may connect to. An address in an input could name any.
std::atomic<uint16_t> port_in_use;

sockaddr_in loopback(uint16_t port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}}; }
ucs_sock_addr_t generic(const sockaddr_in& address) {
  return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
}

// The library's side takes steps while this one waits. libFuzzer's timeout reports a wait that never ends.
class Line {
 public:
  Line(ucs::Descriptor socket, Step step) : socket_(std::move(socket)), step_(std::move(step)) {
    // With a reset, no port is left waiting.
    const linger at_once{1, 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  }

  static Line call(uint16_t port, Step step) {
    ucs::Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0), "socket");
    const sockaddr_in address = loopback(port_in_use = port);
    require(connect(socket.get(), generic(address).addr, sizeof address) == 0, "the port takes calls");
    return {std::move(socket), std::move(step)};
  }

  template <typename T>
  T hear() const {
    T message;
    await();
    require(recv(socket_.get(), &message, sizeof message, MSG_WAITALL) == sizeof message, "the library speaks");
    return message;
  }
  void say(ucs::Bytes bytes) const { ucs::send_whole(socket_.get(), bytes); }

  // Having heard the end of the input, the library must hang up.
  void finish() const {
    shutdown(socket_.get(), SHUT_WR);
    for (std::array<char, 4096> ignored{}; await(), recv(socket_.get(), ignored.data(), ignored.size(), 0) > 0;) {
    }
  }

 private:
  void await() const {
    for (pollfd entry{socket_.get(), POLLIN, 0}; poll(&entry, 1, 0) == 0; sched_yield()) step_();
  }

  ucs::Descriptor socket_;
  Step step_;
};

// A port of this process, on which the library's calls are answered by hand.
struct Trap {
  Line answer(const Step& step) const {
    for (;; step()) {
      if (ucs::Descriptor line(accept(socket.get(), nullptr, nullptr)); line) return {std::move(line), step};
    }
  }

  sockaddr_in any_port = loopback(0);
  ucs::Descriptor socket = ucs::listen_at({generic(any_port).addr, sizeof any_port});
  uint16_t port = (listen(socket.get(), 16), ucs::SocketAddress::local_of(socket.get()).port());
};

const Trap& trap() {
  static const Trap only;
  port_in_use = only.port;
  return only;
}

struct Station {
  static Station& fresh() {
    static auto* const only = new Station;
    only->host.lanes.clear();
    only->owner = {};
    return *only;
  }
  tcp::TcpTransport& transport() const { return static_cast<tcp::TcpTransport&>(*host.transport); }

  Listening owner;
  stress::BareHost host{tcp::component(), owner};
  Step step = [this] { host.step(); };
};

Data some_records() { return join(uct::RecordHeader{ucp::wire::kTag, 4, 7}, uint32_t{1}); }

void greet_over_tcp(ucs::Bytes input) {
  Station& callee = Station::fresh();
  const Line line = Line::call(callee.transport().switchboard().port(), callee.step);
  const auto challenge = line.hear<tcp::Challenge>();
  ucs::Bytes fields = input;
  auto real = next<tcp::Greeting>(fields);
  const bool proves = real.protocol == 0 && real.proof == tcp::Proof{};
  // The proof is made to fit the other fields as the input has them.
  const tcp::Greeting flips{tcp::kProtocol, 0, 0, 0,
                            prove(callee.host.id().secret, challenge, real, tcp::Verdict::kNone)};
  line.say(overlay(ucs::bytes_of(flips), input));
  line.finish();
  require(callee.host.lanes.size() == (proves && input.size() >= sizeof real ? 1 : 0), "only a proof gains a lane");
}

const Target kTcpGreeting(
    "tcp_greeting",
    [] {
      return std::vector<Data>{join(tcp::Greeting{0, 1, 2, 3, {}}, some_records())};
    },
    greet_over_tcp);

void answer_over_tcp(ucs::Bytes input) {
  constexpr uct::WorkerId kCallee{UINT64_MAX, 2};
  Station& caller = Station::fresh();
  uct::Lane& lane = caller.host.connect(kCallee, caller.transport().paths().describe(trap().port));
  // It calls again after a hang-up or a crossing, and is then told nothing.
  const Step refuse = [&] {
    caller.step();
    ucs::Descriptor(accept(trap().socket.get(), nullptr, nullptr));
  };
  const Line line = trap().answer(caller.step);
  const tcp::Challenge real{.callee = kCallee.uid};
  const Data said = overlay(ucs::bytes_of(real), cut(input, sizeof real));
  line.say(said);
  ucs::Bytes fields = said;
  if (const auto challenge = next<tcp::Challenge>(fields);
      said.size() == sizeof real && challenge.protocol == real.protocol && challenge.callee == real.callee) {
    fields = input;
    const auto verdict = next<tcp::Verdict>(fields);
    const tcp::Answer flips{{}, prove(kCallee.secret, challenge, line.hear<tcp::Greeting>(), verdict)};
    line.say(overlay(ucs::bytes_of(flips), input));
  }
  line.finish();
  while (!caller.owner.failed) refuse();
  require(!lane.send(2, 0, {}), "a failed lane takes nothing");
}

const Target kTcpAnswer(
    "tcp_answer",
    [] {
      const Data challenge(sizeof(tcp::Challenge));
      return std::vector<Data>{join(challenge, tcp::Answer{tcp::Verdict::kAccepted}, some_records()),
                               join(challenge, tcp::Answer{tcp::Verdict::kCrossed})};
    },
    answer_over_tcp);

// It has only TCP, so it accepts a client on the client's own socket and dials nobody.
struct Server {
  static Server& get() {
    static auto* const only = new Server;
    return *only;
  }

  Server() {
    const sockaddr_in any_port = loopback(0);
    ucp_listener_params_t params{};
    params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    params.sockaddr = generic(any_port);
    params.conn_handler.cb = [](ucp_conn_request_h request, void* /*arg*/) {
      ucp_ep_params_t accepting{};
      accepting.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
      accepting.conn_request = request;
      get().open(accepting);
    };
    ucp_listener_h listener = nullptr;
    ucp_listener_attr_t attr{.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR, .sockaddr = {}};
    require(ucp_listener_create(worker, &params, &listener) == UCS_OK && ucp_listener_query(listener, &attr) == UCS_OK,
            "a listener can be made");
    port = ntohs(ucs::load<sockaddr_in>(&attr.sockaddr).sin_port);
  }

  void open(const ucp_ep_params_t& params) {
    if (ucp_ep_create(worker, &params, &endpoint) != UCS_OK) endpoint = nullptr;
  }
  void tidy_up() {
    if (endpoint != nullptr) ucp_ep_close_nb(std::exchange(endpoint, nullptr), UCP_EP_CLOSE_MODE_FORCE);
    ucp_tag_recv_info_t info{};
    const ucp_request_param_t plain{};
    while (ucp_tag_message_h message = ucp_tag_probe_nb(worker, 0, 0, 1, &info)) {
      ucs_status_ptr_t request = ucp_tag_msg_recv_nbx(worker, nullptr, 0, message, &plain);
      if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
    }
    step();
  }

  ucp_worker_h worker = make_worker(make_context("tcp"));
  Step step = [this] {
    ucp::Worker::of(worker).reactor().keep_polling(0);
    ucp_worker_progress(worker);
  };
  Data address = ucp::pack_address(ucp::Worker::of(worker), true);
  Data request = join(ucp::cm::Request{.address_size = address.size()}, address);
  uint16_t port = 0;
  ucp_ep_h endpoint = nullptr;
};

void ask_listener(ucs::Bytes input) {
  Server& server = Server::get();
  const Line line = Line::call(server.port, server.step);
  line.say(overlay(server.request, cut(input, server.request.size())));
  // A client that has spoken out of turn is taken to have left.
  for (int i = 0; i < 3; ++i) server.step();
  line.say(input);
  line.finish();
  server.tidy_up();
}

const Target kListenerRequest(
    "listener_request", [] { return std::vector<Data>{join(Data(Server::get().request.size()), some_records())}; },
    ask_listener);

void reply_to_client(ucs::Bytes input) {
  Server& client = Server::get();
  const sockaddr_in server = loopback(trap().port);
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS;
  params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
  params.sockaddr = generic(server);
  client.open(params);
  const Line line = trap().answer(client.step);
  line.hear<ucp::cm::Request>();
  line.say(input);
  for (int i = 0; i < 3; ++i) client.step();
  client.tidy_up();
  line.finish();
}

const Target kListenerReply(
    "listener_reply",
    [] {
      std::vector<Data> seeds;
      for (uint64_t verdict = 1; verdict <= 4; ++verdict) {
        seeds.push_back(join(ucp::cm::Reply{.verdict = ucp::cm::Verdict{verdict}}, some_records()));
      }
      return seeds;
    },
    reply_to_client);

}  // namespace

extern "C" int connect(int fd, const sockaddr* addr, socklen_t len) {
  if (addr->sa_family != AF_UNIX) {
    const ucs::SocketAddress remote(addr, len);
    require(remote.ip().is_loopback() && remote.port() == port_in_use, "no input makes the library dial");
  }
  return static_cast<int>(syscall(SYS_connect, fd, addr, len));
}

}  // namespace fuzz
