// A member's side of the default store. Its one connection is its membership: when that ends, the store is lost.
#include <poll.h>
#include <unistd.h>

#include <system_error>

#include "sluice/core/system.h"
#include "sluice/group/coordinator.h"
#include "sluice/group/heartbeat.h"
#include "sluice/group/store.h"

namespace sluice::detail {
namespace {

// Members usually start before the coordinator, and libucp would log each of their tries as an error.
void require_listener(const std::string& coordinator, const Patience& patience) {
  const auto address = SocketAddress::resolve(HostAndPort(coordinator));
  struct Socket : pollfd {
    ~Socket() { close(fd); }
  } probe{{socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), POLLOUT, 0}};
  int error = probe.fd >= 0 && connect(probe.fd, address.get(), address.length) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    while (poll(&probe, 1, static_cast<int>(patience.slice() / std::chrono::milliseconds(1))) <= 0) {
      patience.check(fmt::format("the coordinator's host at {} does not answer", coordinator));
    }
    socklen_t size = sizeof error;
    getsockopt(probe.fd, SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0) {
    fail(UCS_ERR_UNREACHABLE, "cannot reach the coordinator at {}: {}", coordinator,
         std::generic_category().message(error));
  }
}

class CoordinatorStore final : public Store {
 public:
  CoordinatorStore(const GroupOptions& options, Roster& roster) : options_(options), roster_(roster) {}

  ~CoordinatorStore() override {
    heartbeat_.reset();
    clients_.reset();
  }

  void join(std::string_view card, const Patience& patience) override {
    if (options_.rank == 0U) coordinator_.emplace(options_);
    require_listener(options_.coordinator, patience);
    clients_ = rpc::Clients::create({.threads = 1,
                                     .timeout = kForever,
                                     .streaming = true,
                                     .reconnect_delay = kForever,
                                     .spin = Duration::zero()})
                   .value();
    client_ = clients_->get(options_.coordinator).value();

    const std::string proof = prove(options_.token, Prover::kMember, call("challenge", "", patience));
    const std::string challenge = pack(random_id(), random_id());
    const auto known = [](std::optional<unsigned> number) { return number ? *number : kUnknown; };
    const std::string reply = call(
        "join", pack(proof, challenge, options_.session, known(options_.rank), known(options_.size), card), patience);
    Unpacker results(reply);
    if (!is_proof(results.text(), options_.token, Prover::kCoordinator, challenge)) {
      fail(UCS_ERR_REJECTED, "what listens at {} does not have the job's token", options_.coordinator);
    }
    const Seat seat{static_cast<unsigned>(results.number()), static_cast<unsigned>(results.number()), results.number()};
    check_seat(seat.rank, options_.size, seat.size);
    roster_.take_seat(seat);
    // The coordinator's pace counts, since it is the judge.
    const Duration interval(results.number());
    heartbeat_.emplace(roster_, interval, results.number(), [this](const Patience& brief) { call("beat", "", brief); });
    watch(0);
    roster_.await_formed(patience);
  }

  std::string put(std::string_view key, std::string_view value, bool overwrite, const Patience& patience) override {
    return call("put", pack(key, value, overwrite), patience);
  }

  std::optional<std::string> get(std::string_view key, bool wait, const Patience& patience) override {
    const std::string reply = call("get", pack(key, wait), patience, "nobody has set it");
    Unpacker results(reply);
    return results.number() != 0 ? std::optional<std::string>(results.text()) : std::nullopt;
  }

  uint64_t rounds_passed(std::string_view barrier, const Patience& patience) override {
    return Unpacker(call("rounds", pack(barrier), patience)).number();
  }

  void arrive(std::string_view barrier, uint64_t round, const Patience& patience) override {
    if (patience.is_short() &&
        Unpacker(call("arrive", pack(barrier, round, false), patience.for_asking())).number() != 0)
      return;
    call("arrive", pack(barrier, round, true), patience, "not every member has arrived");
  }

 private:
  std::string call(std::string_view method, Bytes arguments, const Patience& patience,
                   std::string_view obstacle = "the coordinator does not answer") {
    Future<std::string> reply = client_->call(method, arguments);
    while (true) {
      Result<std::string> result = reply.wait(patience.slice());
      if (reply.ready() && result.code() != UCS_ERR_TIMED_OUT) return std::move(result).value();
      const Status verdict = attempt([&] { patience.check(obstacle); });
      // A reply comes before the news of what members did once they had theirs.
      if (verdict.ok() || reply.ready()) continue;
      reply.cancel();
      verdict.check();
    }
  }

  void watch(uint64_t version) {
    client_->call("watch", pack(version), {}, [this](const Result<Bytes>& reply) {
      const Status status = attempt([&] {
        Unpacker changes(reply.value());
        const uint64_t latest = changes.number();
        const bool formed = changes.number() != 0;
        while (!changes.done()) {
          const uint64_t rank = changes.number();
          roster_.update(rank, changes.text());
        }
        if (formed) roster_.form();
        watch(latest);
      });
      if (!status.ok()) end_membership(roster_, status);
    });
  }

  const GroupOptions& options_;
  Roster& roster_;
  std::optional<Coordinator> coordinator_;
  std::optional<rpc::Clients> clients_;
  std::optional<rpc::Client> client_;
  std::optional<Heartbeat> heartbeat_;
};

}  // namespace

std::unique_ptr<Store> make_coordinator_store(const GroupOptions& options, Roster& roster) {
  return std::make_unique<CoordinatorStore>(options, roster);
}

}  // namespace sluice::detail
