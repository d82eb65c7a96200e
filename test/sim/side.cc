// An endpoint's life as its user sees it, and which failures have an excuse.
#include "test/sim/side.h"

#include "ucp/cm/wire.h"
#include "ucp/wireup/route.h"

namespace sim {
namespace {

using enum ucp::Request::Style;

// A client's lane until its server accepts.
class Waiting final : public uct::Lane {
 public:
  Waiting(Link& link, const uct::LaneTraits& traits) : Lane(traits), link_(link) {}

  bool send(uct::Kind /*kind*/, uint64_t /*word*/, ucs::Bytes /*payload*/) override { return false; }
  std::byte* reserve(size_t /*size*/) override { return nullptr; }
  void commit(uct::Kind /*kind*/, uint64_t /*word*/, size_t /*size*/) override {}
  ucs_status_t pending_add(uct::Pending& /*pending*/) override { return UCS_OK; }
  ucs_status_t flush(uct::FlushMode /*mode*/, uct::Completion& /*completion*/) override {
    link_.ends[1].stopped = link_.ends[1].hung_up = !link_.adopted;
    return UCS_OK;
  }

 private:
  Link& link_;
};

}  // namespace

void Side::pair_with(Side& peer, uint64_t number, size_t area) {
  peer_ = &peer;
  number_ = number;
  area_ = std::span(peer.process_.region).subspan(area, area_size(largest_));
  pattern(0, 0).fill(slot(kSlots));
}

ucp::EndpointUser Side::user() {
  handles_errors_ = !one_in(3);
  const auto on_error = [](void* argument, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    const Running ours;
    Side& side = *static_cast<Side*>(argument);
    trace("host {} hears that side {} has failed: {}", side.process_.host(), side.number_, static_cast<int>(status));
    tally("error callbacks");
    require(++side.errors_ == 1, "an error callback ran twice");
    require(side.state_ == State::kOpen, "an error callback ran for an endpoint that is not open");
    require(side.is_excused(), "side {} failed with no fault to blame", side.number_);
    require(kernel.now <= side.error_due_, "side {} heard too late that its peer had crashed", side.number_);
    if (side.process_.is_alive() && one_in(2)) side.close(one_in(2));
  };
  return {{on_error, this}, handles_errors_, {}};
}

void Side::open() {
  const ucp::EndpointUser wishes = user();
  ucp_ep_params_t params{};
  params.field_mask =
      UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
  params.address = reinterpret_cast<const ucp_address_t*>(peer_->process_.address.data());
  params.err_mode = handles_errors_ ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE;
  params.err_handler = wishes.error_handler;
  trace("host {} opens side {}", process_.host(), number_);
  const ucs_status_t status = process_.call([&] { return ucp_ep_create(&process_.worker(), &params, &endpoint_); });
  require(status == UCS_OK || process_.starved, "an endpoint could not be created");
  if (status == UCS_OK) state_ = State::kOpen;
}

void Side::open_as_server(Medium medium) {
  ucp::Worker &server = process_.worker(), &client = peer_->process_.worker();
  const uint64_t ticket = ucp::cm::as_ticket(kernel.random());
  const auto& transport = *std::ranges::find(server.transports(), &Network::current().traits[medium],
                                             [](const auto& candidate) { return &candidate->traits(); });
  ucp::Endpoint& accepted = server.endpoints().create_exclusive({client.id().uid, ticket}, {});
  accepted.attach(transport->connect(client.id(), ticket, std::array{static_cast<std::byte>(peer_->process_.host())}));
  accepted.claim(user(),
                 std::make_unique<ucp::Route>(server, ucp::Address(peer_->process_.address), "no other transport"));

  Link& link = Network::current().links.back();
  ucp::Endpoint& calling = client.endpoints().create_exclusive({0, ticket}, {});
  calling.await_server(std::make_unique<Waiting>(link, Network::current().traits[kSocket]));
  calling.claim(peer_->user(), nullptr);
  link.adopter = [&calling, uid = server.id().uid](auto lane) { calling.replace_lane(std::move(lane), uid); };

  endpoint_ = &accepted;
  peer_->endpoint_ = &calling;
  peer_->call_ = &link;
  state_ = peer_->state_ = State::kOpen;
  exclusive_ = peer_->exclusive_ = true;
}

// One timeout to notice, and another to look for a way round, or half of one if the last transport is refused.
void Side::expect_error_soon(bool socket_refuses) {
  if (!process_.is_alive() || state_ != State::kOpen || Network::current().faults.stalls) return;
  const ucp::Endpoint& endpoint = ucp::Endpoint::of(endpoint_);
  if (endpoint.lane() == nullptr || endpoint.lane()->identity() == 0 || endpoint.route() == nullptr) return;
  tally("deaths timed");
  error_due_ = kernel.now + kPeerTimeout * (socket_refuses && !Network::current().faults.partitions ? 28 : 37) / 16;
}

// Something has happened after which the two ends need not agree on anything.
bool Side::is_shaken() const {
  const Process& other = peer_->process_;
  return process_.starved || other.starved || forced_ || peer_->forced_ || process_.machine().excused[other.host()] ||
         process_.machine().crashed() || other.machine().crashed();
}

bool Side::is_excused() const {
  return is_shaken() || !process_.is_alive() || !peer_->process_.is_alive() || peer_->has_hung_up();
}

bool Side::is_sound() const { return ucp::Endpoint::of(endpoint_).status() == UCS_OK; }

void Side::expect_success(const Op& op) const {
  require(op.succeeded() || is_excused() || (op.cancelled && op.status == UCS_ERR_CANCELED),
          "{} {} of side {} failed with {}, and no fault is to blame", op.what, op.number, number_,
          static_cast<int>(op.status));
}

Op& Side::prepare(const char* what, size_t size, size_t layouts) {
  trace("host {} uses side {}", process_.host(), number_);
  Op& op = process_.prepare(what, size, static_cast<Payload::Layout>(one_in(2) ? 0 : below(layouts)));
  op.then = [this](Op& done) { expect_success(done); };
  return op;
}

// A flush of an endpoint that has failed reports a lost put once, and leaves lost messages to the error callback.
Side::Promise Side::promise() {
  Promise made{is_sound(), {}, last_put_, gets_, additions_};
  for (Message& message : messages_) {
    if (made.sound && message.send->succeeded()) made.messages.push_back(&message);
  }
  return made;
}

void Side::keep(const Promise& promise) {
  if (forced_) return;
  for (Message* message : promise.messages) message->flushed = true;
  const bool peer_has_finished = peer_->state_ >= State::kClosing || !peer_->process_.is_alive();
  if (peer_has_finished && !exclusive_ && !handles_errors_ && is_excused()) return;
  if (promise.sound || (!flush_failed_ && process_.doubtful_flushes == 0)) check_accesses(promise);
}

void Side::flush() {
  Op& op = prepare("a flush", 0, 1);
  op.then = [this, promised = promise()](Op& done) {
    expect_success(done);
    done.succeeded() ? keep(promised) : void(flush_failed_ = true);
  };
  process_.post(op, kSend, [&](auto& param) { return ucp_ep_flush_nbx(endpoint_, &param); });
}

void Side::flush_worker(Process& process) {
  std::vector<std::pair<Side*, Promise>> promises;
  for (Side* side : process.sides) {
    if (side->state_ == State::kOpen) promises.emplace_back(side, side->promise());
  }
  Op& op = process.prepare("a worker flush");
  ++process.doubtful_flushes;
  op.then = [promises](Op& done) {
    Process& flusher = done.process;
    if (done.succeeded()) --flusher.doubtful_flushes;
    require(done.succeeded() || flusher.starved || std::ranges::any_of(flusher.sides, &Side::is_excused),
            "a worker flush failed with {}, and no fault is to blame", static_cast<int>(done.status));
    if (!done.succeeded() || !flusher.is_alive()) return;
    for (const auto& [side, promised] : promises) side->keep(promised);
  };
  process.post(op, kSend, [&](auto& param) { return ucp_worker_flush_nbx(&process.worker(), &param); });
}

void Side::close(bool force) {
  Op& op = prepare(force ? "a forced close" : "a close", 0, 1);
  op.then = [this, promised = promise()](Op& done) {
    expect_success(done);
    if (done.succeeded()) keep(promised);
    state_ = State::kClosed;
    forced_ = forced_ || done.status == UCS_ERR_NO_MEMORY;
  };
  state_ = State::kClosing;
  forced_ = force;
  process_.post(op, kSend, [&](auto& param) {
    param.flags = force ? UCP_EP_CLOSE_FLAG_FORCE : 0;
    return ucp_ep_close_nbx(endpoint_, &param);
  });
}

void Side::give_up_if_stranded() {
  // A real client has a deadline for its server's lane.
  if (process_.is_alive() && state_ != State::kClosed && call_ != nullptr && call_->ends[0].stopped && !call_->adopted)
    ucp::Endpoint::of(endpoint_).fail(UCS_ERR_UNREACHABLE, "its lane never arrived");
  if (stream_sends_ == 0 || !peer_->process_.is_alive() || (!is_shaken() && peer_->state_ == State::kOpen)) return;
  peer_->process_.worker().endpoints().for_each([&](ucp::Endpoint& endpoint) {
    if (!endpoint.is_unclaimed() || endpoint.key().peer != process_.machine().worker) return;
    size_t size = 0;
    void* data = endpoint.stream().take_data(size);
    if (UCS_PTR_IS_PTR(data)) ucp_stream_data_release(&endpoint, data);
  });
}

std::string Side::outstanding() const {
  if (!process_.is_alive()) return {};
  if (state_ == State::kOpen && handles_errors_ && errors_ == 0 && !peer_->process_.is_alive())
    return fmt::format("side {} has not heard of its peer's end", number_);
  return missing_message();
}

void Side::check_history() const {
  check_messages();
  require(counter() <= additions_, "side {} added {} times, and the counter says {}", number_, additions_, counter());
}

}  // namespace sim
