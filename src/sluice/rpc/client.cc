// The client cache, and the handles that users hold.
#include <strings.h>

#include "sluice/core/failure.h"
#include "sluice/core/system.h"
#include "sluice/rpc/client_loop.h"

namespace sluice {
namespace detail {
namespace {

bool streaming_by_default() {
  const std::string value = environment("SLUICE_RPC_STREAMING");
  const auto is = [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; };
  if (is("") || is("y") || is("yes") || is("on") || is("true") || is("1")) return true;
  if (is("n") || is("no") || is("off") || is("false") || is("0")) return false;
  fail(UCS_ERR_INVALID_PARAM, "SLUICE_RPC_STREAMING must be y or n, not '{}'", value);
}

}  // namespace

class ClientState {
 public:
  ClientState(std::shared_ptr<ClientLoop> owner, std::string target, std::string resolved)
      : loop(std::move(owner)), channel(loop->open(std::move(target), std::move(resolved))) {}
  ClientState(const ClientState&) = delete;
  ~ClientState() { loop->close(channel); }

  const std::shared_ptr<ClientLoop> loop;
  Channel& channel;
};

class ClientCache {
 public:
  explicit ClientCache(rpc::ClientOptions options) : options_(std::move(options)) {
    check_pool(options_.threads, options_.spin);
    if (options_.timeout <= Duration::zero()) fail(UCS_ERR_INVALID_PARAM, "timeout must be positive; kForever is none");
    if (!options_.streaming) options_.streaming = streaming_by_default();
    context_ = std::make_shared<Context>(make_rpc_context(options_.settings));
  }

  ~ClientCache() {
    {
      const std::lock_guard held(mutex_);
      closing_ = true;  // The last callbacks may still ask for clients.
    }
    for (const auto& loop : loops_) loop->stop();
  }

  rpc::Client get(std::string_view target) {
    if (auto client = find(target)) return *client;
    const HostAndPort name(target);
    const std::string key = name.text();
    if (auto client = find(key)) return *client;
    std::string resolved = SocketAddress::resolve(name).name().text();
    const std::lock_guard held(mutex_);
    auto place = clients_.find(key);
    if (place == clients_.end()) {
      place = clients_.emplace(key, rpc::Client(std::make_shared<ClientState>(next_loop(), key, std::move(resolved))))
                  .first;
    }
    return place->second;
  }

  void drop(std::string_view target) {
    const std::string key = HostAndPort(target).text();
    const std::lock_guard held(mutex_);
    clients_.erase(key);
  }

 private:
  std::optional<rpc::Client> find(std::string_view key) {
    const std::lock_guard held(mutex_);
    const auto place = clients_.find(key);
    return place != clients_.end() ? std::optional(place->second) : std::nullopt;
  }

  // A thread starts with its first target.
  std::shared_ptr<ClientLoop> next_loop() {
    if (closing_) fail(UCS_ERR_CANCELED, "the client cache is being destroyed");
    if (loops_.size() < options_.threads) {
      auto loop = std::make_shared<ClientLoop>(context_, options_);
      loops_.reserve(options_.threads);
      Loop::start(loop, "sluice-client");
      loops_.push_back(std::move(loop));
    }
    return loops_[targets_++ % options_.threads];
  }

  rpc::ClientOptions options_;
  std::shared_ptr<const Context> context_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<ClientLoop>> loops_;
  std::map<std::string, rpc::Client, std::less<>> clients_;
  size_t targets_ = 0;
  bool closing_ = false;
};

}  // namespace detail

namespace rpc {

using namespace detail;

void Ticket::cancel() const {
  if (const auto loop = loop_.lock()) loop->cancel(number_);
}

Future<std::string> Client::call(std::string_view method, Bytes request, const CallOptions& options) const {
  auto slot = std::make_shared<CallSlot>(state_->loop);
  slot->loop->call(state_->channel, method, request, options, slot, nullptr);
  return Future<std::string>(std::move(slot));
}

// The callback may destroy this object before the call returns.
Ticket Client::call(std::string_view method, Bytes request, const CallOptions& options, Callback callback) const {
  if (!callback) callback = [](const Result<Bytes>& /*unwanted*/) {};
  Ticket ticket;
  ticket.loop_ = state_->loop;
  ticket.number_ = state_->loop->call(state_->channel, method, request, options, nullptr, std::move(callback));
  return ticket;
}

void Client::close_context(uint64_t context) const { state_->loop->close_context(state_->channel, context); }

Result<Clients> Clients::create(const ClientOptions& options) {
  return attempt([&] { return Clients(std::make_unique<ClientCache>(options)); });
}

Clients::Clients(std::unique_ptr<ClientCache> cache) : cache_(std::move(cache)) {}
Clients::Clients(Clients&&) noexcept = default;
Clients& Clients::operator=(Clients&&) noexcept = default;
Clients::~Clients() = default;

Result<Client> Clients::get(std::string_view target) const {
  return attempt([&] { return cache_->get(target); });
}

// A malformed target is in no cache.
void Clients::drop(std::string_view target) const {
  (void)attempt([&] { cache_->drop(target); });
}

}  // namespace rpc
}  // namespace sluice
