// The server and the calls that users hold.
#include "sluice/core/blob.h"
#include "sluice/core/failure.h"
#include "sluice/core/system.h"
#include "sluice/rpc/server_loop.h"

namespace sluice::rpc {

using namespace detail;

namespace {

size_t size_in_key(Bytes key) {
  return key.size() < sizeof(KeyHead) ? 0 : Bytes(key.first(sizeof(KeyHead))).as<KeyHead>()->size;
}

}  // namespace

Bytes Call::request() const { return call_ != nullptr ? call_->request : Bytes(); }

uint64_t Call::client() const { return call_ != nullptr ? call_->connection->number : 0; }

std::optional<uint64_t> Call::context() const {
  return call_ != nullptr && call_->head.has_context ? std::optional(call_->head.context) : std::nullopt;
}

bool Call::cancelled() const { return call_ == nullptr || call_->is_cancelled(); }

void Call::on_cancel(std::function<void()> handler) {
  if (call_ != nullptr) loop_->set_cancel_handler(*call_, std::move(handler));
}

size_t Call::input_size() const { return call_ != nullptr ? size_in_key(call_->input_key()) : 0; }

size_t Call::output_size() const { return call_ != nullptr ? size_in_key(call_->output_key()) : 0; }

Future<> Call::read(size_t offset, MutableBytes buffer) {
  return call_ != nullptr ? loop_->transfer(*call_, false, offset, buffer) : Future<>();
}

Future<> Call::write(size_t offset, Bytes data) {
  const MutableBytes only_read(const_cast<std::byte*>(data.data()), data.size());
  return call_ != nullptr ? loop_->transfer(*call_, true, offset, only_read) : Future<>();
}

void Call::reply(Bytes response) {
  if (response.size() > kMaxMessage) {
    return fail(failure(UCS_ERR_EXCEEDS_LIMIT, "a reply of {} bytes is over the limit of {}; use a bulk argument",
                        response.size(), kMaxMessage));
  }
  if (call_ != nullptr) std::exchange(loop_, nullptr)->answer(*std::exchange(call_, nullptr), {}, response);
}

void Call::fail(const Status& error) {
  if (error.code() >= UCS_OK || error.code() < UCS_ERR_LAST)
    return fail({UCS_ERR_IO_ERROR, "the handler failed the call with a status that is no error: " + error.message()});
  if (call_ != nullptr) std::exchange(loop_, nullptr)->answer(*std::exchange(call_, nullptr), error, {});
}

void Call::drop() noexcept { loop_->drop(*call_); }

Result<Server> Server::start(std::string_view address, Methods methods, ServerOptions options) {
  return attempt([&] {
    check_pool(options.threads, options.spin);
    if (options.transfer_timeout <= Duration::zero())
      detail::fail(UCS_ERR_INVALID_PARAM, "transfer_timeout must be positive");
    for (const auto& [name, handler] : methods) {
      if (name.size() > kMaxMethodName || !handler) {
        detail::fail(UCS_ERR_INVALID_PARAM, "method '{:.40}' needs a handler and a name of at most {} bytes", name,
                     kMaxMethodName);
      }
    }
    const auto service = std::make_shared<const Service>(Service{std::move(methods), std::move(options)});
    const Context context = detail::make_rpc_context(service->options.settings);
    Server server;
    auto& loops = server.loops_;
    while (loops.size() < service->options.threads) loops.push_back(std::make_shared<ServerLoop>(context, service));
    server.address_ = loops[0]->listen(address, {loops.begin() + 1, loops.end()});
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) Loop::start(*loop, "sluice-server");
    return server;
  });
}

Server& Server::operator=(Server other) noexcept {
  loops_.swap(other.loops_);
  address_.swap(other.address_);
  return *this;
}

Server::~Server() {
  for (const auto& loop : loops_) loop->stop();
}

uint16_t Server::port() const { return HostAndPort(address_).port; }

}  // namespace sluice::rpc
