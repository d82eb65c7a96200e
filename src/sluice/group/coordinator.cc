#include "sluice/group/coordinator.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "sluice/core/system.h"
#include "sluice/group/store.h"

namespace sluice::detail {
namespace {

// A host's own name often resolves to an address that only it can reach.
std::string listening_address(std::string_view coordinator) {
  HostAndPort name(coordinator);
  if (!name.is_literal()) name.host = SocketAddress::resolve(name).storage.ss_family == AF_INET6 ? "::" : "";
  return name.text();
}

// Later for each start of the coordinator.
uint64_t new_session() {
  return std::chrono::floor<std::chrono::microseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::optional<unsigned> if_known(uint64_t number) {
  return number == kUnknown ? std::nullopt : std::optional<unsigned>(std::min<uint64_t>(number, UINT32_MAX));
}

Status not_a_member() { return {UCS_ERR_REJECTED, "the coordinator does not count this process as a member"}; }

}  // namespace

std::string prove(std::string_view token, Prover prover, std::string_view challenge) {
  const std::string text = pack(static_cast<uint64_t>(prover), challenge);
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  if (HMAC(EVP_sha256(), token.data(), static_cast<int>(token.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest, &size) == nullptr) {
    fail(UCS_ERR_IO_ERROR, "OpenSSL cannot compute an HMAC");
  }
  return std::string(Bytes(digest, size).text());
}

bool is_proof(std::string_view proof, std::string_view token, Prover prover, std::string_view challenge) {
  const std::string expected = prove(token, prover, challenge);
  return proof.size() == expected.size() && CRYPTO_memcmp(proof.data(), expected.data(), proof.size()) == 0;
}

Coordinator::Coordinator(const GroupOptions& options)
    : options_(options),
      session_(options.session != 0 ? options.session : new_session()),
      secret_(random_id()),
      places_(*options.size),
      server_(
          rpc::Server::start(listening_address(options.coordinator), methods(),
                             {.spin = Duration::zero(), .on_disconnect = [this](uint64_t client) { vacate(client); }})
              .value()) {}

rpc::Methods Coordinator::methods() {
  const auto for_members = [this](Method method) {
    return [this, method](rpc::Call call) {
      const auto member = ranks_.find(call.client());
      if (member == ranks_.end()) return call.fail(not_a_member());
      (this->*method)(call, member->second, Unpacker(call.request()));
    };
  };
  return {{"challenge", [this](rpc::Call call) { call.reply(challenge_for(call.client())); }},
          {"join", [this](rpc::Call call) { join(call); }},
          {"beat", for_members(&Coordinator::beat)},
          {"watch", for_members(&Coordinator::watch)},
          {"put", for_members(&Coordinator::put)},
          {"get", for_members(&Coordinator::get)},
          {"rounds", for_members(&Coordinator::rounds)},
          {"arrive", for_members(&Coordinator::arrive)}};
}

std::string Coordinator::challenge_for(uint64_t client) const { return pack(secret_, client); }

unsigned Coordinator::choose_rank(std::optional<unsigned> wanted) const {
  if (wanted && places_[*wanted].client != 0) fail(UCS_ERR_BUSY, "rank {} is held by another process", *wanted);
  if (wanted) return *wanted;
  for (unsigned rank = 1; rank < places_.size(); ++rank) {
    if (places_[rank].client == 0) return rank;
  }
  fail(UCS_ERR_BUSY, "all {} ranks are held", places_.size());
}

void Coordinator::join(rpc::Call& call) {
  Unpacker arguments(call.request());
  if (!is_proof(arguments.text(), options_.token, Prover::kMember, challenge_for(call.client()))) {
    fail(UCS_ERR_REJECTED, "the coordinator refuses this process's token");
  }
  const std::string proof = prove(options_.token, Prover::kCoordinator, arguments.text());
  const uint64_t session = arguments.number();
  check_session(session, session_);
  if (session > session_) fail(UCS_ERR_BUSY, "the coordinator is still that of session {}", session_);
  const auto wanted = if_known(arguments.number());
  check_seat(wanted, if_known(arguments.number()), places_.size());
  const std::string_view card = arguments.text();
  if (card.empty() || card.size() > Card::kMostPacked || ranks_.contains(call.client())) {
    fail(UCS_ERR_INVALID_PARAM, "a malformed request to join");
  }
  const unsigned rank = choose_rank(wanted);
  ranks_[call.client()] = rank;
  formed_ |= ranks_.size() == places_.size();
  record(rank, call.client(), card);
  call.reply(
      pack(proof, rank, places_.size(), session_, options_.heartbeat_interval.count(), options_.tolerated_misses));
}

void Coordinator::record(unsigned rank, uint64_t client, std::string_view card) {
  changes_.erase(places_[rank].version);
  places_[rank] = {client, std::string(card), ++version_, 0};
  changes_[version_] = rank;
  // While the group forms, telling everyone of each arrival would take the square of its size.
  if (formed_) tell_watchers();
}

void Coordinator::vacate(uint64_t client) {
  const auto member = ranks_.extract(client);
  if (!member) return;
  const unsigned rank = member.mapped();
  if (const auto watcher = watchers_.extract(rank)) watcher.mapped().fail(not_a_member());
  for (auto& [name, barrier] : barriers_) barrier.arrived.erase(rank);
  record(rank, 0, {});
}

// Rank 0's heartbeats are the clock, so nobody is blamed for a time in which the coordinator was stopped.
void Coordinator::beat(rpc::Call& call, unsigned rank, Unpacker /*arguments*/) {
  places_[rank].silent_ticks = 0;
  call.reply();
  if (rank != 0) return;
  for (Place& place : places_) {
    // One tick may fall before the next beat is due, and one while it is on its way.
    if (place.client != 0 && ++place.silent_ticks > uint64_t{options_.tolerated_misses} + 2) vacate(place.client);
  }
  tell_watchers();
}

void Coordinator::watch(rpc::Call& call, unsigned rank, Unpacker arguments) {
  const bool first = arguments.number() == 0;
  if (!(formed_ || first) || !tell_changes(call)) watchers_[rank] = std::move(call);
}

bool Coordinator::tell_changes(rpc::Call& watcher) {
  constexpr size_t kPage = size_t{1} << 20;
  uint64_t version = Unpacker(watcher.request()).number();
  std::string page;
  for (auto change = changes_.upper_bound(version); change != changes_.end() && page.size() < kPage; ++change) {
    version = change->first;
    page += pack(change->second, places_[change->second].card);
  }
  if (!page.empty()) watcher.reply(pack(version, formed_ && version == version_) + page);
  return !page.empty();
}

void Coordinator::tell_watchers() {
  for (auto watcher = watchers_.begin(); watcher != watchers_.end();) {
    watcher = tell_changes(watcher->second) ? watchers_.erase(watcher) : std::next(watcher);
  }
}

void Coordinator::hold(Waiting& waiting, std::string_view name, rpc::Call& call) {
  const Waiting::key_type key(name, ++held_);
  (waiting[key] = std::move(call)).on_cancel([&waiting, key] { waiting.erase(key); });
}

void Coordinator::release(Waiting& waiting, std::string_view name, Bytes reply) {
  auto held = waiting.lower_bound({std::string(name), 0});
  for (; held != waiting.end() && held->first.first == name; held = waiting.erase(held)) held->second.reply(reply);
}

void Coordinator::put(rpc::Call& call, unsigned /*rank*/, Unpacker arguments) {
  const std::string_view key = arguments.text(), value = arguments.text();
  const bool overwrite = arguments.number() != 0;
  const auto [stored, is_new] = values_.try_emplace(std::string(key));
  if (is_new || overwrite) stored->second = value;
  if (is_new) release(getters_, key, pack(true, value));
  call.reply(overwrite ? Bytes() : stored->second);
}

void Coordinator::get(rpc::Call& call, unsigned /*rank*/, Unpacker arguments) {
  const std::string_view key = arguments.text();
  if (const auto stored = values_.find(key); stored != values_.end()) return call.reply(pack(true, stored->second));
  arguments.number() != 0 ? hold(getters_, key, call) : call.reply(pack(false));
}

void Coordinator::rounds(rpc::Call& call, unsigned /*rank*/, Unpacker arguments) {
  const auto barrier = barriers_.find(arguments.text());
  call.reply(pack(barrier != barriers_.end() ? barrier->second.rounds : 0));
}

void Coordinator::arrive(rpc::Call& call, unsigned rank, Unpacker arguments) {
  const std::string name(arguments.text());
  Barrier& barrier = barriers_[name];
  if (arguments.number() < barrier.rounds) return call.reply(pack(true));
  barrier.arrived.insert(rank);
  if (barrier.arrived.size() < places_.size()) {
    return arguments.number() != 0 ? hold(arrivals_, name, call) : call.reply(pack(false));
  }
  ++barrier.rounds;
  barrier.arrived.clear();
  release(arrivals_, name, pack(true));
  call.reply(pack(true));
}

}  // namespace sluice::detail
