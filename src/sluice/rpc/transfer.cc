// The server's access to a call's bulk arguments.
#include "sluice/core/failure.h"
#include "sluice/rpc/server_loop.h"

namespace sluice::detail {
namespace {

constexpr std::chrono::milliseconds kStaleNews{1};

struct TransferSlot final : Slot<void> {
  explicit TransferSlot(std::shared_ptr<Loop> owner) : loop(std::move(owner)) {}
  bool wait_until(Deadline deadline) override { return loop->drive(*this, deadline); }
  void abandon() override { wait_until(kNever); }

  std::shared_ptr<Loop> loop;
};

}  // namespace

// Throws.
Request ServerLoop::post_transfer(ServedCall& call, bool writing, size_t offset, MutableBytes buffer) {
  if (call.is_cancelled()) fail(UCS_ERR_CANCELED, "the caller has stopped waiting");
  const std::string_view key = writing ? call.output_key() : call.input_key();
  RemoteMemory& memory = writing ? call.output : call.input;
  if (memory.size() == 0 && !key.empty()) memory = call.connection->endpoint.attach(key).value();
  if (offset > memory.size() || buffer.size() > memory.size() - offset) {
    fail(UCS_ERR_OUT_OF_RANGE, "{} bytes at {} are outside the call's {} of {} bytes", buffer.size(), offset,
         writing ? "output" : "input", memory.size());
  }
  if (buffer.empty()) return {};
  return writing ? memory.put(offset, buffer) : memory.get(offset, buffer);
}

Future<> ServerLoop::transfer(ServedCall& call, bool writing, size_t offset, MutableBytes buffer) {
  auto slot = std::make_shared<TransferSlot>(shared_from_this());
  const Guard guard(*this);
  // After a slow handler a cancellation may be waiting, and an adapter answers a stale key by breaking the connection.
  if (Clock::now() - turn_time() > kStaleNews) take_turn();
  Connection& connection = *call.connection;
  ++call.transfers;
  if (connection.transfers++ == 0) set_alarm(connection.stalled_at = deadline_after(transfer_timeout_));
  const auto end = [this, &call, slot](const Status& status) { end_transfer(call, *slot, status); };
  Result<Request> access = attempt([&] { return post_transfer(call, writing, offset, buffer); });
  if (!access.ok()) {
    end(access.status());
  } else if (!writing) {
    std::move(access.value()).then(end);
  } else {
    // The flush goes right behind the put, so that a refusal that it reports is this put's.
    std::move(access.value()).then([end, flush = connection.endpoint.flush()](const Status& put) mutable {
      std::move(flush).then([end, put](const Status& flushed) { end(put.ok() ? flushed : put); });
    });
  }
  return Future<>(std::move(slot));
}

void ServerLoop::end_transfer(ServedCall& call, Slot<void>& slot, const Status& status) {
  --call.connection->transfers;
  call.connection->stalled_at = deadline_after(transfer_timeout_);
  slot.outcome = status;
  publish(slot);
  if (call.delayed_answer && call.delayed_answer->ok() && !status.ok()) call.delayed_answer = status;
  if (--call.transfers != 0 || !call.delayed_answer) return;
  const Result<std::string> answer = *std::exchange(call.delayed_answer, std::nullopt);
  conclude(call, answer.status(), answer.ok() ? Bytes(answer.value()) : Bytes());
}

}  // namespace sluice::detail
