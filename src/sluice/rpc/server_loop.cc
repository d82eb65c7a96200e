#include "sluice/rpc/server_loop.h"

#include "sluice/core/failure.h"

namespace sluice::detail {
namespace {

using Verdict = ServedCall::Verdict;

constexpr size_t kMostUnread = size_t{16} << 20;
constexpr size_t kLongestErrorText = 4096;

void index_calls(Connection& connection) {
  while (!connection.unindexed.alone()) {
    auto& call = static_cast<ServedCall&>(static_cast<InConnection&>(*connection.unindexed.next()));
    connection.by_ticket.emplace(call.head.ticket, &call);
    call.InConnection::unlink();
  }
}

void unindex(ServedCall& call) {
  if (!call.InConnection::alone()) return call.InConnection::unlink();
  auto& index = call.connection->by_ticket;
  auto place = index.equal_range(call.head.ticket).first;
  while (place->second != &call) ++place;
  index.erase(place);
}

Status unanswered(const ServedCall& call, const Status& thrown) {
  if (!thrown.ok()) return thrown;
  return failure(UCS_ERR_IO_ERROR, "the handler of '{}' dropped the call without an answer", call.method());
}

}  // namespace

void ServedCall::run() noexcept {
  const rpc::Methods& methods = loop.service_->methods;
  const auto found = methods.find(method());
  verdict = Verdict::kRefused;
  if (cancelled.load(std::memory_order_relaxed)) {
    thrown = UCS_ERR_CANCELED;
  } else if (connection->congested.load(std::memory_order_relaxed)) {
    verdict = Verdict::kPostponed;
  } else if (found == methods.end()) {
    thrown = failure(UCS_ERR_NOT_IMPLEMENTED, "the server has no method '{}'", method());
  } else if (is_cancelled()) {
    thrown = {UCS_ERR_TIMED_OUT, "the call's time ran out before its turn came"};
  } else {
    verdict = Verdict::kHandled;
    thrown = attempt([&] { found->second(rpc::Call(loop.shared_from_this(), *this)); });
  }
}

void ServedCall::retire() { loop.retire(*this); }

ServerLoop::ServerLoop(const Context& context, std::shared_ptr<const Service> service)
    : Loop(context, service->options.spin),
      service_(std::move(service)),
      transfer_timeout_(service_->options.transfer_timeout) {
  add_duty();  // Clients may call at any time.
  worker().on_message(wire::kRequest, [this](const Message& message) { on_request(message); }).check();
  worker().on_message(wire::kCancel, [this](const Message& message) { on_cancel(message); }).check();
}

std::string ServerLoop::listen(std::string_view address, std::vector<std::shared_ptr<ServerLoop>> others) {
  listener_ = worker().listen(address).value();
  others_ = std::move(others);
  listener_->on_client([this] {
    const size_t turn = accepted_++ % (others_.size() + 1);
    if (turn == 0) return accept(*listener_, accepted_);
    // Only this loop ever holds two locks.
    const Guard guard(*others_[turn - 1]);
    others_[turn - 1]->accept(*listener_, accepted_);
  });
  return listener_->address();
}

void ServerLoop::accept(Listener& listener, uint64_t number) {
  if (stopping()) return;
  Result<Endpoint> accepted = listener.accept_on(worker());
  if (!accepted.ok()) return;  // libucp has logged it, and told the client.
  Connection& connection = connections_.emplace_back();
  connection.number = number;
  connection.endpoint = std::move(accepted).value();
  connection.endpoint.on_failure([this, &connection](const Status& /*cause*/) { disconnect(connection, false); });
  open_[connection.endpoint.id()] = &connection;
}

// Its calls go on to their ends, and those that have not started end in their turn.
void ServerLoop::disconnect(Connection& connection, bool gracefully) {
  connection.closed = true;
  open_.erase(connection.endpoint.id());
  std::erase(congested_, &connection);
  if (!gracefully) connection.endpoint.abort();
  connection.endpoint = {};
  index_calls(connection);
  for (const auto& [ticket, call] : connection.by_ticket) {
    cancel(*call);
    call->input = {};
    call->output = {};
  }
  connection.congested = false;
  for (ServedCall* call : std::exchange(connection.postponed, {})) begin(*call);
  post([this, number = connection.number] {
    if (service_->options.on_disconnect) service_->options.on_disconnect(number);
  });
  set_alarm({});
}

void ServerLoop::on_request(const Message& message) {
  const auto from = open_.find(message.sender());
  if (from == open_.end()) return;
  Connection& connection = *from->second;
  const Bytes header = message.header();
  wire::Request head{};
  if (header.size() >= sizeof head) std::memcpy(&head, header.data(), sizeof head);
  if (header.size() != sizeof head + head.name_size + head.input_key_size + head.output_key_size ||
      message.data().size() > rpc::kMaxMessage || connection.window_used >= wire::kWindow) {
    return disconnect(connection, false);
  }
  ServedCall& call = calls_.take(*this);
  call.connection = &connection;
  call.head = head;
  call.deadline =
      head.timeout_ms == wire::Request::kNoTimeout ? kNever : turn_time() + std::chrono::milliseconds(head.timeout_ms);
  call.header.append(header.text());
  call.request.append(message.data().text());
  call.cancelled.store(false, std::memory_order_relaxed);
  call.begun = call.dropped = call.answered = false;
  ++call.uses;
  ++connection.calls;
  connection.window_used += wire::cost_of(header.size(), call.request.size());
  connection.unindexed.push_back(static_cast<InConnection&>(call));
  if (head.has_context) {
    Link& stream = connection.streams[head.context];
    const bool first = stream.alone();
    stream.push_back(static_cast<InStream&>(call));
    if (!first) return;
  }
  begin(call);
}

void ServerLoop::on_cancel(const Message& message) {
  const auto from = open_.find(message.sender());
  if (from == open_.end()) return;
  Connection& connection = *from->second;
  const Result<uint64_t> ticket = message.header().as<uint64_t>();
  if (!ticket.ok()) return disconnect(connection, false);
  index_calls(connection);
  const auto found = connection.by_ticket.find(ticket.value());
  if (found == connection.by_ticket.end()) return;
  ServedCall& call = *found->second;
  call.begun ? cancel(call) : conclude(call, UCS_ERR_CANCELED, {});
}

void ServerLoop::cancel(ServedCall& call) {
  call.cancelled.store(true, std::memory_order_relaxed);
  if (!call.on_cancel) return;
  // An earlier job may yet answer the call, and free what its handler uses.
  post([this, &call, use = call.uses] {
    std::function<void()> handler;
    if (const Guard guard(*this); call.uses == use) handler.swap(call.on_cancel);
    if (handler) handler();
  });
}

void ServerLoop::set_cancel_handler(ServedCall& call, std::function<void()> handler) {
  {
    const Guard guard(*this);
    if (!call.is_cancelled()) return set_alarm(call.deadline), call.on_cancel.swap(handler);
  }
  if (handler) handler();
}

void ServerLoop::begin(ServedCall& call) {
  call.begun = call.in_job = true;
  post(call);
}

void ServerLoop::retire(ServedCall& call) {
  call.in_job = false;
  const Status thrown = std::move(call.thrown);
  call.thrown = {};
  if (call.verdict == Verdict::kPostponed) {
    return call.connection->congested ? call.connection->postponed.push_back(&call) : begin(call);
  }
  if (call.verdict == Verdict::kRefused || call.dropped) return conclude(call, unanswered(call, thrown), {});
  if (!thrown.ok()) shielded("an RPC handler that had given up its call", [&] { thrown.check(); });
  if (call.answered) release(call);
}

void ServerLoop::answer(ServedCall& call, const Status& status, Bytes reply) {
  std::function<void()> unwanted;
  const Guard guard(*this);
  if (call.on_cancel) unwanted.swap(call.on_cancel);
  conclude(call, status, reply);
}

void ServerLoop::drop(ServedCall& call) {
  const Status thrown = coroutine_failure();
  std::function<void()> unwanted;
  const Guard guard(*this);
  unwanted.swap(call.on_cancel);
  // An exception may be on its way out of the handler, and only the job will see which.
  call.dropped = call.in_job && thrown.ok() && std::uncaught_exceptions() != 0;
  if (!call.dropped) conclude(call, unanswered(call, thrown), {});
}

void ServerLoop::conclude(ServedCall& call, const Status& status, Bytes reply) {
  if (call.transfers != 0) {
    call.delayed_answer = status.ok() ? Result(std::string(reply.text())) : status;
    return;
  }
  Connection& connection = *call.connection;
  const size_t cost = wire::cost_of(call.header.size(), call.request.size());
  bool sent = true;
  if (!connection.closed) {
    const wire::Reply head{call.head.ticket, static_cast<uint32_t>(cost), status.code()};
    const std::string text = status.ok() ? std::string() : status.message().substr(0, kLongestErrorText);
    sent = connection.endpoint.post(wire::kReply, bytes_of(head), status.ok() ? reply : text).ok();
    if (connection.endpoint.backlog() > kMostUnread && !connection.congested.exchange(true)) {
      congested_.push_back(&connection);
    }
  }
  connection.window_used -= cost;
  call.answered = true;
  if (call.head.input_key_size != 0) call.input = {};
  if (call.head.output_key_size != 0) call.output = {};
  unindex(call);
  if (call.head.has_context) advance_stream(call);
  if (!call.in_job) release(call);
  if (!sent) disconnect(connection, false);
}

void ServerLoop::advance_stream(ServedCall& call) {
  call.InStream::unlink();
  auto& streams = call.connection->streams;
  const auto stream = streams.find(call.head.context);
  if (stream->second.alone()) return void(streams.erase(stream));
  if (!call.begun) return;
  // Once the thread has gone no job runs, and those that are left own nothing but memory.
  begin(static_cast<ServedCall&>(static_cast<InStream&>(*stream->second.next())));
}

void ServerLoop::release(ServedCall& call) {
  recycle(call.header);
  recycle(call.request);
  if (--call.connection->calls == 0 && call.connection->closed) set_alarm({});
  calls_.give_back(call);
}

void ServerLoop::on_turn() {
  if (congested_.empty()) return;
  std::erase_if(congested_, [this](Connection* connection) {
    if (connection->endpoint.backlog() > kMostUnread / 2) return false;
    connection->congested = false;
    for (ServedCall* call : std::exchange(connection->postponed, {})) begin(*call);
    return true;
  });
}

void ServerLoop::on_alarm() {
  for (Connection& connection : connections_) {
    if (connection.closed) continue;
    // A client that is stopped sends no cancellation.
    index_calls(connection);
    for (const auto& [ticket, call] : connection.by_ticket) {
      if (!call->on_cancel || call->cancelled) continue;
      call->deadline <= turn_time() ? cancel(*call) : set_alarm(std::max(call->deadline, turn_time() + kAlarmGrain));
    }
    if (connection.transfers == 0) continue;
    connection.stalled_at <= turn_time() ? disconnect(connection, false) : set_alarm(connection.stalled_at);
  }
  connections_.remove_if([](const Connection& connection) { return connection.closed && connection.calls == 0; });
}

void ServerLoop::on_stop() {
  listener_.reset();
  others_.clear();
  for (Connection& connection : connections_) {
    if (!connection.closed) disconnect(connection, connection.transfers == 0);
  }
}

// The handlers may own calls, which own this loop.
void ServerLoop::on_exit() { service_.reset(); }

}  // namespace sluice::detail
