#include "sluice/rpc/client_loop.h"

#include "sluice/core/failure.h"
#include "sluice/rpc/wire.h"

namespace sluice::detail {
namespace {

using Stage = PendingCall::Stage;

constexpr uint64_t kOneUse = uint64_t{1} << 32;

// `visit` may end the call that it is given.
template <typename Visit>
void for_each_call(Channel& channel, Visit visit) {
  for (Link* link = channel.calls.next(); link != &channel.calls;) {
    visit(static_cast<PendingCall&>(static_cast<InChannel&>(*std::exchange(link, link->next()))));
  }
}

PendingCall& first_in(const Link& queue) { return static_cast<PendingCall&>(static_cast<InQueue&>(*queue.next())); }

uint32_t milliseconds_in(Duration timeout) {
  if (timeout >= std::chrono::milliseconds(wire::Request::kNoTimeout)) return wire::Request::kNoTimeout;
  return std::chrono::ceil<std::chrono::milliseconds>(timeout).count();
}

Status check_call(std::string_view method, Bytes request, Duration timeout) {
  if (method.size() > rpc::kMaxMethodName) {
    return failure(UCS_ERR_EXCEEDS_LIMIT, "a method's name has at most {} bytes", rpc::kMaxMethodName);
  }
  if (request.size() > rpc::kMaxMessage) {
    return failure(UCS_ERR_EXCEEDS_LIMIT, "a request of {} bytes is over the limit of {}; use a bulk argument",
                   request.size(), rpc::kMaxMessage);
  }
  return timeout > Duration::zero() ? Status() : Status(UCS_ERR_TIMED_OUT, "the call had no time left");
}

Status shut_down() { return {UCS_ERR_CANCELED, "the client cache has been destroyed"}; }

}  // namespace

// Unmapping takes a bulk argument back, whatever the server is doing.
struct ClientLoop::Bulk {
  Status map(const Context& context, const rpc::CallOptions& options) {
    constexpr size_t kLongestKey = 2047;
    return attempt([&] {
      if (!options.input.empty()) input_key = (input = context.map_read_only(options.input).value()).key();
      if (!options.output.empty()) output_key = (output = context.map(options.output, Access::kWrite).value()).key();
      if (std::max(input_key.size(), output_key.size()) > kLongestKey) fail(UCS_ERR_EXCEEDS_LIMIT, "a key is too long");
    });
  }

  Memory input, output;
  std::string input_key, output_key;
};

bool CallSlot::wait_until(Deadline deadline) { return loop->drive(*this, deadline); }

void CallSlot::hand_over() { loop->take_on(ticket); }

void CallSlot::cancel() { loop->cancel(ticket); }

void CallSlot::abandon() {
  if (has_bulk) cancel();
}

void PendingCall::run() noexcept {
  shielded("an RPC callback", [this] { callback(status.ok() ? Result<Bytes>(bytes) : std::move(status)); });
  callback = nullptr;
}

void PendingCall::retire() { loop.release(*this); }

ClientLoop::ClientLoop(std::shared_ptr<const Context> context, rpc::ClientOptions options)
    : Loop(*context, options.spin), context_(std::move(context)), options_(std::move(options)) {
  worker().on_message(wire::kReply, [this](const Message& message) { on_reply(message); }).check();
}

Channel& ClientLoop::open(std::string target, std::string resolved) {
  const Guard guard(*this);
  Channel& channel = channels_.emplace_back();
  channel.target = std::move(target);
  channel.resolved = std::move(resolved);
  return channel;
}

void ClientLoop::close(Channel& channel) {
  const Guard guard(*this);
  release(channel);
}

uint64_t ClientLoop::call(Channel& channel, std::string_view method, Bytes request, const rpc::CallOptions& options,
                          std::shared_ptr<CallSlot> slot, rpc::Callback callback) {
  const Duration timeout = options.timeout.value_or(options_.timeout);
  Status status = check_call(method, request, timeout);
  std::optional<Bulk> bulk;
  if (status.ok() && !(options.input.empty() && options.output.empty()))
    status = bulk.emplace().map(*context_, options);
  const Deadline deadline = deadline_after(timeout);

  std::optional<Guard> guard(std::in_place, *this);
  if (stopping()) {
    guard.reset();
    bulk.reset();
    slot ? void((slot->outcome.emplace(shut_down()), slot->publish())) : callback(shut_down());
    return 0;
  }
  PendingCall& call = calls_.take(*this);
  const uint64_t ticket = call.ticket += kOneUse;
  ++channel.holders;
  call.channel = &channel;
  call.context = options.context;
  call.deadline = deadline;
  call.slot = std::move(slot);
  call.callback = std::move(callback);
  if (call.slot) call.slot->ticket = ticket, call.slot->has_bulk = bulk.has_value();
  if ((call.is_duty = !call.slot)) add_duty();

  if (call.context && status.ok()) status = channel.streams[*call.context].broken;
  if (status.ok() && channel.endpoint.id() == nullptr) {
    status = connect(channel);
    if (call.context) channel.streams[*call.context].broken = status;
  }
  if (!status.ok()) return bulk.reset(), end(call, status), ticket;

  wire::Request head{ticket,
                     options.context.value_or(0),
                     milliseconds_in(timeout),
                     call.context.has_value(),
                     uint8_t(method.size()),
                     0,
                     0};
  if (bulk) head.input_key_size = bulk->input_key.size(), head.output_key_size = bulk->output_key.size();
  call.header.append(Bytes(bytes_of(head)).text()).append(method);
  if (bulk) {
    call.header.append(bulk->input_key).append(bulk->output_key);
    call.input = std::move(bulk->input);
    call.output = std::move(bulk->output);
  }
  enqueue(call, request);
  return ticket;
}

// A stream that is stuck must leave most of the window to other calls.
bool ClientLoop::has_room(const Channel::Stream& stream) const {
  return stream.ahead < (*options_.streaming ? wire::kWindow / 8 : 1);
}

void ClientLoop::enqueue(PendingCall& call, Bytes request) {
  Channel& channel = *call.channel;
  channel.calls.push_back(static_cast<InChannel&>(call));
  set_alarm(call.deadline);
  call.cost = wire::cost_of(call.header.size(), request.size());
  Channel::Stream* stream = call.context ? &channel.streams[*call.context] : nullptr;
  const bool behind = stream != nullptr && !has_room(*stream);
  if (stream != nullptr && !behind) stream->ahead += call.cost;
  if (!behind && channel.held.alone() && channel.window_used < wire::kWindow) return send(call, request);
  call.bytes = request.text();
  call.stage = behind ? Stage::kBehind : Stage::kHeld;
  (behind ? stream->behind : channel.held).push_back(static_cast<InQueue&>(call));
}

void ClientLoop::send(PendingCall& call, Bytes request) {
  Channel& channel = *call.channel;
  call.stage = Stage::kSent;
  channel.window_used += call.cost;
  const Status status = channel.endpoint.post(wire::kRequest, call.header, request);
  if (!status.ok()) disconnect(channel, status);
}

void ClientLoop::send_held(Channel& channel) {
  while (!channel.held.alone() && channel.window_used < wire::kWindow) {
    PendingCall& call = first_in(channel.held);
    call.InQueue::unlink();
    const std::string request = std::move(call.bytes);
    send(call, request);
  }
}

Status ClientLoop::connect(Channel& channel) {
  if (Clock::now() < channel.reconnect_at) return channel.failure;
  Result<Endpoint> made = worker().connect(channel.resolved);
  if (!made.ok()) return made.status();
  channel.endpoint = std::move(made).value();
  channel.endpoint.on_failure([this, &channel](const Status& cause) { disconnect(channel, cause); });
  connected_[channel.endpoint.id()] = &channel;
  return {};
}

void ClientLoop::disconnect(Channel& channel, const Status& cause) {
  connected_.erase(channel.endpoint.id());
  std::exchange(channel.endpoint, {}).abort();
  channel.window_used = 0;
  channel.failure = failure(cause.code(), "the server at {} is not available: {}", channel.target, cause.message());
  channel.reconnect_at = deadline_after(options_.reconnect_delay);
  // Nobody knows which of a stream's calls have run, so none may follow them.
  for (auto& [context, stream] : channel.streams) stream.broken = channel.failure;
  for_each_call(channel, [&](PendingCall& call) { end(call, stopping() ? shut_down() : channel.failure); });
}

void ClientLoop::on_reply(const Message& message) {
  const auto from = connected_.find(message.sender());
  if (from == connected_.end()) return;
  Channel& channel = *from->second;
  wire::Reply reply{0, 0, UCS_INPROGRESS};
  if (message.header().size() == sizeof reply) std::memcpy(&reply, message.header().data(), sizeof reply);
  if (reply.status > UCS_OK || reply.status < UCS_ERR_LAST || reply.cost > channel.window_used ||
      message.data().size() > rpc::kMaxMessage) {
    return disconnect(channel, {UCS_ERR_IO_ERROR, "it sent a malformed reply"});
  }
  channel.window_used -= reply.cost;
  PendingCall* call = find(reply.ticket);
  if (call != nullptr && call->channel == &channel && call->stage == Stage::kSent) {
    reply.status == UCS_OK ? end(*call, {}, message.data())
                           : end(*call, {static_cast<ucs_status_t>(reply.status), std::string(message.data().text())});
  }
  send_held(channel);
}

PendingCall* ClientLoop::find(uint64_t ticket) {
  PendingCall* call = calls_.at(ticket % kOneUse);
  return call != nullptr && call->ticket == ticket && call->stage != Stage::kEnded ? call : nullptr;
}

// If this fails, so will the connection.
void ClientLoop::recall(PendingCall& call) {
  if (call.stage == Stage::kSent) (void)call.channel->endpoint.post(wire::kCancel, bytes_of(call.ticket));
}

void ClientLoop::cancel(uint64_t ticket) {
  const Guard guard(*this);
  PendingCall* call = find(ticket);
  if (call == nullptr) return;
  Channel& channel = *call->channel;
  recall(*call);
  end(*call, {UCS_ERR_CANCELED, "the call was cancelled"});
  send_held(channel);
}

void ClientLoop::close_context(Channel& channel, uint64_t context) {
  const Guard guard(*this);
  std::vector<PendingCall*> calls;
  for_each_call(channel, [&](PendingCall& call) {
    if (call.context == context) calls.push_back(&call);
  });
  // Newest first, so that the server never skips one and runs the next.
  for (auto call = calls.rbegin(); call != calls.rend(); ++call) recall(**call);
  const Status closed = failure(UCS_ERR_CANCELED, "context {} was closed", context);
  for (PendingCall* call : calls) end(*call, closed);
  channel.streams.erase(context);
}

void ClientLoop::take_on(uint64_t ticket) {
  const Guard guard(*this);
  PendingCall* call = find(ticket);
  if (call != nullptr && !std::exchange(call->is_duty, true)) add_duty();
}

// May let calls go ahead to the held ones, which the caller then sends.
void ClientLoop::end(PendingCall& call, const Status& status, Bytes reply) {
  const Stage stage = std::exchange(call.stage, Stage::kEnded);
  call.InChannel::unlink();
  call.InQueue::unlink();
  if (call.context && stage >= Stage::kHeld) {
    Channel::Stream& stream = call.channel->streams[*call.context];
    for (stream.ahead -= call.cost; !stream.behind.alone() && has_room(stream);) {
      PendingCall& next = first_in(stream.behind);
      next.stage = Stage::kHeld;
      stream.ahead += next.cost;
      call.channel->held.push_back(static_cast<InQueue&>(next));
    }
  }
  if (call.input.bytes().data() != nullptr) call.input = {};
  if (call.output.bytes().data() != nullptr) call.output = {};
  if (call.is_duty) end_duty();
  if (!call.slot) {
    call.status = status;
    call.bytes = reply.text();
    return post(call);
  }
  status.ok() ? call.slot->outcome.emplace(std::string(reply.text())) : call.slot->outcome.emplace(status);
  publish(*std::exchange(call.slot, nullptr));
  release(call);
}

void ClientLoop::release(PendingCall& call) {
  recycle(call.header);
  recycle(call.bytes);
  release(*call.channel);
  calls_.give_back(call);
}

// The channel goes from on_alarm(), where nothing is using it.
void ClientLoop::release(Channel& channel) {
  if (--channel.holders == 0) set_alarm({});
}

void ClientLoop::on_alarm() {
  const Deadline soonest = turn_time() + kAlarmGrain;
  for (Channel& channel : channels_) {
    for_each_call(channel, [&](PendingCall& call) {
      if (call.deadline > turn_time()) return set_alarm(std::max(call.deadline, soonest));
      recall(call);
      end(call, failure(UCS_ERR_TIMED_OUT, "the server at {} did not answer in time", channel.target));
    });
    send_held(channel);
  }
  channels_.remove_if([this](Channel& channel) {
    if (channel.holders != 0) return false;
    connected_.erase(channel.endpoint.id());
    channel.endpoint.abort();
    return true;
  });
}

void ClientLoop::on_stop() {
  for (Channel& channel : channels_) disconnect(channel, shut_down());
}

}  // namespace sluice::detail
