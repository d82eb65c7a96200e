// The default store's server, which lives in rank 0. All of its state belongs to its one thread.
//
// A member asks for a challenge, and joins with a proof that it has the token, which itself never travels. From then on
// its connection stands for it. The calls, with packed arguments and results:
//   challenge () -> (challenge)
//   join (proof, challenge, session, rank or kUnknown, size or kUnknown, card) -> (proof, rank, size, session,
//   interval, misses) beat ()    watch (version) -> (version, formed, {rank, card}...) put (key, value, overwrite) ->
//   earlier value    get (key, wait) -> (found, value) rounds (barrier) -> (rounds)    arrive (barrier, round, wait) ->
//   (passed)
#pragma once

#include <sluice/group.hpp>
#include <sluice/rpc.hpp>

#include <set>

#include "sluice/group/packing.h"

namespace sluice::detail {

constexpr uint64_t kUnknown = UINT64_MAX;

// The two roles differ, so that neither side can be used to answer its own challenge.
enum class Prover : uint8_t { kMember, kCoordinator };
std::string prove(std::string_view token, Prover prover, std::string_view challenge);
bool is_proof(std::string_view proof, std::string_view token, Prover prover, std::string_view challenge);

class Coordinator {
 public:
  explicit Coordinator(const GroupOptions& options);

 private:
  struct Place {
    uint64_t client = 0;  // 0 while it is vacant.
    std::string card;
    uint64_t version = 0;
    uint64_t silent_ticks = 0;
  };

  struct Barrier {
    uint64_t rounds = 0;
    std::set<unsigned> arrived;
  };

  // Calls that wait for something, by its name and then in order of arrival.
  using Waiting = std::map<std::pair<std::string, uint64_t>, rpc::Call>;
  using Method = void (Coordinator::*)(rpc::Call&, unsigned rank, Unpacker);

  rpc::Methods methods();
  std::string challenge_for(uint64_t client) const;
  unsigned choose_rank(std::optional<unsigned> wanted) const;
  void join(rpc::Call& call);
  void beat(rpc::Call& call, unsigned rank, Unpacker arguments);
  void watch(rpc::Call& call, unsigned rank, Unpacker arguments);
  void put(rpc::Call& call, unsigned rank, Unpacker arguments);
  void get(rpc::Call& call, unsigned rank, Unpacker arguments);
  void rounds(rpc::Call& call, unsigned rank, Unpacker arguments);
  void arrive(rpc::Call& call, unsigned rank, Unpacker arguments);

  void record(unsigned rank, uint64_t client, std::string_view card);
  void vacate(uint64_t client);
  bool tell_changes(rpc::Call& watcher);
  void tell_watchers();
  void hold(Waiting& waiting, std::string_view name, rpc::Call& call);
  static void release(Waiting& waiting, std::string_view name, Bytes reply);

  const GroupOptions options_;
  const uint64_t session_, secret_;
  std::vector<Place> places_;
  std::unordered_map<uint64_t, unsigned> ranks_;  // By client.
  std::map<uint64_t, unsigned> changes_;          // Each changed rank, by its version.
  uint64_t version_ = 0, held_ = 0;
  bool formed_ = false;
  std::map<unsigned, rpc::Call> watchers_;
  std::map<std::string, std::string, std::less<>> values_;
  std::map<std::string, Barrier, std::less<>> barriers_;
  Waiting getters_, arrivals_;
  rpc::Server server_;  // Last, so that its thread has the rest for all its life.
};

}  // namespace sluice::detail
