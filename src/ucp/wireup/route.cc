#include "ucp/wireup/route.h"

#include "ucp/core/worker.h"

namespace ucp {

Route::Route(Worker& worker, Address address, std::unique_ptr<Escort> escort)
    : worker_(worker), address_(std::move(address)), escort_(std::move(escort)) {
  skip_hopeless();
  if (next_traits() != nullptr) return;
  if (escort_) escort_->on_none_left();
  throw ucs::Error(UCS_ERR_UNREACHABLE, "cannot reach worker {:016x}: {}", peer(), failures());
}

Route::Route(Worker& worker, Address address, std::string_view first) : worker_(worker), address_(std::move(address)) {
  while (next_traits() != nullptr && next_traits()->transport != first) ++next_;
  skip_hopeless();
}

const uct::LaneTraits* Route::next_traits() const {
  return next_ < worker_.transports().size() ? &worker_.transports()[next_]->traits() : nullptr;
}

std::unique_ptr<uct::Lane> Route::connect_next(uint64_t pair) {
  if (next_traits() != nullptr) {
    uct::Transport& transport = *worker_.transports()[next_++];
    skip_hopeless();
    ucs::Bytes address;
    address_.find(transport.traits().transport, address);
    try {
      if (escort_) return escort_->connect(transport, address_.worker(), pair, address);
      return transport.connect(address_.worker(), pair, address);
    } catch (const ucs::Error& error) {
      note_failure(transport.traits(), error.what());
    }
  }
  return nullptr;
}

void Route::note_failure(const uct::LaneTraits& transport, std::string_view reason) {
  failed_attempts_ += fmt::format("{}: {}; ", transport.transport, reason);
  if (escort_ && next_traits() == nullptr) escort_->on_none_left();
}

std::string Route::failures() const {
  std::string text = failed_attempts_;
  for (const auto& transport : worker_.transports()) {
    const std::string reason = obstacle(*transport);
    if (!reason.empty()) text += fmt::format("{}: {}; ", transport->traits().transport, reason);
  }
  for (const auto& [name, address] : address_.entries()) {
    const auto named = [wanted = name](const auto& transport) { return transport->traits().transport == wanted; };
    if (std::ranges::none_of(worker_.transports(), named))
      text += fmt::format("{}: the peer offers it, but it is off here; ", name);
  }
  return text + "UCX_TLS and UCX_NET_DEVICES choose the transports at each end";
}

std::string Route::obstacle(uct::Transport& transport) const {
  ucs::Bytes address;
  // A worker knows its own transports, even from an address that was meant for other hosts.
  if (!address_.find(transport.traits().transport, address) &&
      (peer() != worker_.id().uid || !transport.address().empty())) {
    return escort_ ? "the client does not offer it" : "the peer's address does not offer it";
  }
  return escort_ && escort_->has_way_by(transport) ? "" : transport.obstacle(peer(), address);
}

void Route::skip_hopeless() {
  while (next_traits() != nullptr && !obstacle(*worker_.transports()[next_]).empty()) ++next_;
}

}  // namespace ucp
