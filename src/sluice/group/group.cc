// A group's states, and what it builds on its store.
#include <future>
#include <map>

#include "sluice/core/failure.h"
#include "sluice/group/packing.h"
#include "sluice/group/store.h"

namespace sluice {

namespace detail {

// One attempt to join, and then the membership. Calls in progress share it.
struct Membership {
  explicit Membership(GroupOptions chosen)
      : options(std::move(chosen)),
        store(options.etcd.endpoints.empty() ? make_coordinator_store(options, *roster)
                                             : make_etcd_store(options, *roster)) {}

  const GroupOptions options;
  const std::shared_ptr<Roster> roster = std::make_shared<Roster>();
  const std::unique_ptr<Store> store;
};

}  // namespace detail

using namespace detail;

namespace {

// The first byte keeps the user's names of each kind apart, and from the group's own.
std::string stored_name(char kind, std::string_view name) {
  if (name.size() > Group::kMaxKey) {
    fail(UCS_ERR_EXCEEDS_LIMIT, "a name has at most {} bytes, not {}", Group::kMaxKey, name.size());
  }
  return kind + ('/' + std::string(name));
}

Status about(std::string_view action, std::string_view name, const Status& status) {
  return status.ok() ? status : failure(status.code(), "{} '{:.100}': {}", action, name, status.message());
}

}  // namespace

class Group::Core {
 public:
  Core(Worker& worker, GroupOptions options) : worker_(core_of(worker)), options_(std::move(options)) {}

  ~Core() {
    close();
    if (events_.joinable()) events_.join();
  }

  void connect() {
    if (state() != State::kNotConnected) fail(UCS_ERR_ALREADY_EXISTS, "the group has been connected or closed");
    const GroupOptions options = completed(options_);
    const Patience patience(options.startup_timeout, [this] { return closure(); });
    const Card card = Card::of_this_process(address_of(*worker_), options.info);
    for (Duration delay{};;) {
      auto membership = std::make_shared<Membership>(options);
      const Status status = attempt([&] { membership->store->join(card.packed(), patience); });
      if (status.ok()) return begin(std::move(membership), card.incarnation);
      if (!is_passing(status.code())) status.check();
      membership.reset();
      patience.pause(delay, status.message());
    }
  }

  State state() const {
    const std::lock_guard held(mutex_);
    return roster_ && !roster_->ending().ok() ? State::kClosed : state_;
  }

  // Empty before connect().
  std::shared_ptr<Roster> roster() const {
    const std::lock_guard held(mutex_);
    return roster_ ? roster_ : std::make_shared<Roster>();
  }

  Endpoint* endpoint(unsigned rank) {
    if (!roster_) fail(UCS_ERR_NOT_CONNECTED, "the group has not been connected");
    const auto known = peers_.find(rank);
    const uint64_t working =
        known != peers_.end() && known->second.endpoint.status().ok() ? known->second.incarnation : 0;
    const auto [incarnation, address] = roster_->contact(rank, working).value();
    Peer& peer = known != peers_.end() ? known->second : peers_[rank];
    if (incarnation != working) {
      peer.endpoint.abort();
      peer.endpoint = connect_to_worker(*worker_, address);
      peer.incarnation = incarnation;
    }
    return &peer.endpoint;
  }

  void set(std::string_view key, Bytes value) {
    if (value.size() > kMaxValue)
      fail(UCS_ERR_EXCEEDS_LIMIT, "a value has at most {} bytes, not {}", kMaxValue, value.size());
    with_store(current(), [&](Membership& in) {
      in.store->put(stored_name('k', key), value.text(), true, patience(in, in.options.startup_timeout));
    });
  }

  std::string get(std::string_view key, Duration timeout) {
    std::optional<std::string> value;
    with_store(current(), [&](Membership& in) {
      const Patience whole = patience(in, timeout);
      if (whole.is_short()) value = in.store->get(stored_name('k', key), false, whole.for_asking());
      if (!value) whole.check("nobody has set it"), value = in.store->get(stored_name('k', key), true, whole);
    });
    return value.value();
  }

  bool elect(std::string_view name) {
    bool elected = false;
    with_store(current(), [&](Membership& in) {
      const std::string me = pack(incarnation_);
      elected = in.store->put(stored_name('e', name), me, false, patience(in, in.options.startup_timeout)) == me;
    });
    return elected;
  }

  void barrier(std::string_view name, Duration timeout) { pass(current(), stored_name('b', name), timeout); }

  void shutdown(Duration timeout) {
    std::shared_ptr<Membership> membership;
    {
      const std::lock_guard held(mutex_);
      if (state_ == State::kShuttingDown) fail(UCS_ERR_BUSY, "another thread is shutting the group down");
      state_ = state_ == State::kConnected ? State::kShuttingDown : State::kClosed;
      membership = membership_;
    }
    if (!membership) return;
    membership->roster->begin_leaving();
    const Status status = attempt([&] { pass(membership, "shutdown", timeout); });
    close();
    status.check();
  }

 private:
  struct Peer {
    uint64_t incarnation = 0;
    Endpoint endpoint;
  };

  Status closure() const {
    const std::lock_guard held(mutex_);
    return state_ == State::kClosed ? Status(UCS_ERR_CANCELED, "the group has been closed") : Status();
  }

  void begin(std::shared_ptr<Membership> membership, uint64_t incarnation) {
    const std::lock_guard held(mutex_);
    if (state_ == State::kClosed) fail(UCS_ERR_CANCELED, "the group has been closed");
    events_ = std::thread([roster = membership->roster, handler = options_.on_event] {
      while (const auto event = roster->next_event()) {
        if (handler) shielded("a group's on_event", [&] { handler(*event); });
      }
    });
    state_ = State::kConnected;
    incarnation_ = incarnation;
    workers_thread_ = std::this_thread::get_id();
    roster_ = membership->roster;
    membership_ = std::move(membership);
  }

  void close() {
    std::shared_ptr<Membership> last;
    const std::lock_guard held(mutex_);
    state_ = State::kClosed;
    if (roster_) roster_->begin_leaving();
    last.swap(membership_);
  }

  std::shared_ptr<Membership> current() const {
    const std::lock_guard held(mutex_);
    if (state_ == State::kConnected) return membership_;
    fail(UCS_ERR_NOT_CONNECTED, "the group is {}",
         state_ == State::kNotConnected ? "not connected" : "shutting down or closed");
  }

  Patience patience(const Membership& in, Duration timeout, bool needs_everyone = false) const {
    return Patience(timeout, [this, &roster = *in.roster, needs_everyone] {
      Status status = closure();
      if (status.ok()) status = roster.ending();
      return status.ok() && needs_everyone ? roster.absence() : status;
    });
  }

  // Stores block, so while the worker needs this thread the work gets another.
  void with_store(const std::shared_ptr<Membership>& membership, const std::function<void(Membership&)>& work) {
    membership->roster->ending().check();
    if (!options_.progress_worker || std::this_thread::get_id() != workers_thread_) return work(*membership);
    std::atomic<bool> done = false;
    std::future<Status> outcome = std::async(std::launch::async, [&] {
      Status status = attempt([&] { work(*membership); });
      done = true;
      worker_->signal();
      return status;
    });
    worker_->wait_until([&] { return done.load(); }, kForever);
    outcome.get().check();
  }

  void pass(const std::shared_ptr<Membership>& membership, const std::string& barrier, Duration timeout) {
    with_store(membership, [&](Membership& in) {
      const Patience together = patience(in, timeout, true);
      std::unique_lock held(mutex_);
      const auto known = rounds_.find(barrier);
      std::optional<uint64_t> round = known != rounds_.end() ? std::optional(known->second) : std::nullopt;
      held.unlock();
      // A replacement comes in where the others are.
      if (!round) note_round(barrier, *(round = in.store->rounds_passed(barrier, together.for_asking())));
      in.store->arrive(barrier, *round, together);
      note_round(barrier, *round + 1);
    });
  }

  void note_round(const std::string& barrier, uint64_t round) {
    const std::lock_guard held(mutex_);
    rounds_[barrier] = round;
  }

  const Ref<WorkerCore> worker_;
  const GroupOptions options_;
  std::unordered_map<unsigned, Peer> peers_;

  mutable std::mutex mutex_;
  State state_ = State::kNotConnected;
  std::shared_ptr<Membership> membership_;
  std::map<std::string, uint64_t> rounds_;
  // These are set once, before the state becomes kConnected.
  std::shared_ptr<Roster> roster_;
  uint64_t incarnation_ = 0;
  std::thread::id workers_thread_;
  std::thread events_;
};

Group::Group(Worker& worker, GroupOptions options) : core_(std::make_unique<Core>(worker, std::move(options))) {}
Group::Group(Group&&) noexcept = default;
Group& Group::operator=(Group&&) noexcept = default;
Group::~Group() = default;

Status Group::connect() {
  return attempt([&] { core_->connect(); });
}

Group::State Group::state() const { return core_->state(); }
unsigned Group::rank() const { return core_->roster()->seat().rank; }
unsigned Group::size() const { return core_->roster()->seat().size; }
uint64_t Group::session() const { return core_->roster()->seat().session; }
std::vector<Member> Group::members() const { return core_->roster()->members(); }

Result<Endpoint*> Group::endpoint(unsigned rank) {
  return attempt([&] { return core_->endpoint(rank); });
}

Status Group::set(std::string_view key, Bytes value) {
  return about("setting", key, attempt([&] { core_->set(key, value); }));
}

Result<std::string> Group::get(std::string_view key, Duration timeout) {
  Result<std::string> value = attempt([&] { return core_->get(key, timeout); });
  return value.ok() ? std::move(value) : about("getting", key, value.status());
}

Status Group::barrier(std::string_view name, Duration timeout) {
  return about("barrier", name, attempt([&] { core_->barrier(name, timeout); }));
}

Result<bool> Group::elect(std::string_view name) {
  return attempt([&] { return core_->elect(name); });
}

Status Group::shutdown(Duration timeout) {
  return attempt([&] { core_->shutdown(timeout); });
}

}  // namespace sluice
