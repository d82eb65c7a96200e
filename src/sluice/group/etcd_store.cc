// The store in etcd. A job's keys, under /sluice/JOB/:
//   size                   the desired number of members: an operator's, or else a copy under the first member's lease
//   session                "ID SIZE" of the latest session, which lasts while any slot is held
//   live/slots/RANK        a member's card, under its lease
//   live/formed            written once every member has seen all the slots held
//   live/knocks/LEASE      a newcomer's question whether anyone is there
//   data/SESSION/...       values/KEY, passed/BARRIER (its version counts the rounds), arrived/...
//
// The slots of a job that was killed stay until their leases end, and its next run must not take them for members. So a
// session forms through a barrier, and a newcomer enters one that has formed only after a living member has removed its
// knock. Every write checks that the writer still holds its slot.

#include "sluice/core/failure.h"
#include "sluice/core/system.h"
#include "sluice/group/etcd_client.h"
#include "sluice/group/heartbeat.h"
#include "sluice/group/store.h"

namespace sluice::detail {
namespace {

using etcd::Condition;
using etcd::Entry;
using etcd::Keys;
using etcd::Step;

// For what is worth one try, but no hang.
constexpr std::chrono::seconds kLastWord{2};

Condition absent(Keys keys) { return {std::move(keys), Condition::kVersion, 0}; }

Status expelled() { return {UCS_ERR_REJECTED, "this member's slot in etcd has expired, or a newer session has begun"}; }

class EtcdStore final : public Store {
 public:
  EtcdStore(const GroupOptions& options, Roster& roster)
      : options_(options), roster_(roster), etcd_(options.etcd), root_(fmt::format("/sluice/{}/", options.etcd.job)) {}

  ~EtcdStore() override {
    stopping_ = true;
    if (heartbeat_ && roster_.ending().code() != UCS_ERR_ENDPOINT_TIMEOUT) (void)attempt([this] { leave(); });
    heartbeat_.reset();
    if (watcher_.joinable()) watcher_.join();
  }

  void join(std::string_view card, const Patience& patience) override {
    // The beat after the last tolerated miss needs time to arrive.
    const Duration tolerance = options_.heartbeat_interval * (options_.tolerated_misses + 2);
    etcd_.grant(lease_, std::chrono::ceil<std::chrono::seconds>(tolerance).count(), patience);
    heartbeat_.emplace(roster_, options_.heartbeat_interval, options_.tolerated_misses, [this](const Patience& brief) {
      const Status status = attempt([&] { etcd_.keep_alive(lease_, brief); });
      (status.code() == UCS_ERR_NO_ELEM ? expelled() : status).check();
    });
    const Status seated = attempt([&] {
      for (Duration delay{}; !seat_;) {
        const std::string obstacle = try_to_sit(card, patience);
        if (!roster_.ending().ok()) fail(UCS_ERR_CONNECTION_RESET, "{}", roster_.ending().message());
        if (!seat_) obstacle.empty() ? patience.check("others keep taking the slots") : patience.pause(delay, obstacle);
      }
    });
    if (seated.code() == UCS_ERR_NO_ELEM) fail(UCS_ERR_CONNECTION_RESET, "{}", seated.message());
    seated.check();
    roster_.take_seat(*seat_);
    watcher_ = std::thread([this] { follow_slots(); });
    roster_.await_formed(patience, /*or_full=*/true);
    if (!roster_.formed()) announce(formed(), "formed", 0, patience);
    roster_.await_formed(patience);
  }

  std::string put(std::string_view key, std::string_view value, bool overwrite, const Patience& patience) override {
    const Keys keys = data(seat_->session, "values/", key);
    if (!overwrite) return put_once(keys, value, patience);
    write({}, {{Step::kPut, keys, value}}, {}, patience);
    return {};
  }

  std::optional<std::string> get(std::string_view key, bool wait, const Patience& patience) override {
    const Keys keys = data(seat_->session, "values/", key);
    Entry entry = wait ? await(keys, 0, patience, "nobody has set it") : read(keys, patience);
    return entry.version != 0 ? std::optional(std::move(entry.value)) : std::nullopt;
  }

  uint64_t rounds_passed(std::string_view barrier, const Patience& patience) override {
    return read(data(seat_->session, "passed/", barrier), patience).version;
  }

  void arrive(std::string_view barrier, uint64_t round, const Patience& patience) override {
    const Keys passed = data(seat_->session, "passed/", barrier);
    const Status status = attempt([&] {
      if (announce(passed, barrier, static_cast<int64_t>(round), patience.for_asking())) return;
      constexpr std::string_view kObstacle = "not every member has arrived";
      patience.check(kObstacle);
      await(passed, static_cast<int64_t>(round), patience, kObstacle);
    });
    // The news that a member has left may overtake the news that let it go.
    if (status.code() == UCS_ERR_CONNECTION_RESET && rounds_passed(barrier, Patience(kLastWord)) > round) return;
    status.check();
  }

 private:
  // The job as a newcomer finds it.
  struct Scene {
    int64_t session_revision = 0;
    uint64_t session = 0, size = 0;
    Entry desired_size;
    bool formed = false;
    std::vector<Entry> slots;
  };

  Keys key(std::string_view name) const { return {root_ + std::string(name)}; }
  Keys under(std::string_view name) const { return {root_ + std::string(name), true}; }
  Keys slot(unsigned rank) const { return key(fmt::format("live/slots/{}", rank)); }
  Keys formed() const { return key("live/formed"); }
  Keys knock() const { return key(fmt::format("live/knocks/{}", lease_)); }
  Keys data(uint64_t session, std::string_view kind, std::string_view name = "") const {
    return key(fmt::format("data/{}/{}{}", session, kind, name));
  }

  std::optional<unsigned> rank_of(const Entry& entry) const {
    const std::string& prefix = under("live/slots/").key;
    if (!entry.key.starts_with(prefix)) return std::nullopt;
    return parse_number(entry.key.substr(prefix.size()), Group::kMaxSize, "the number of a slot in etcd");
  }

  Entry read(const Keys& keys, const Patience& patience) {
    return etcd_.transact({}, {{Step::kRead, keys}}, {}, patience).found[0].first();
  }

  // A transaction that also throws unless this member holds its slot.
  etcd::Transacted write(std::vector<Condition> conditions, const std::vector<Step>& then, std::vector<Step> otherwise,
                         const Patience& patience) {
    conditions.push_back({slot(seat_->rank), Condition::kLease, lease_});
    otherwise.push_back({Step::kRead, slot(seat_->rank)});
    etcd::Transacted result = etcd_.transact(conditions, then, otherwise, patience);
    if (!result.held && result.found.back().first().lease != lease_) expelled().check();
    return result;
  }

  std::string put_once(const Keys& keys, std::string_view value, const Patience& patience) {
    const auto result = write({absent(keys)}, {{Step::kPut, keys, value}}, {{Step::kRead, keys}}, patience);
    return result.held ? std::string(value) : result.found[0].first().value;
  }

  // Arrives at a barrier, and returns whether it has opened. Only the last to arrive writes the key that the others
  // watch, so a round costs each member one event.
  bool announce(const Keys& passed, std::string_view barrier, int64_t round, const Patience& patience) {
    const Keys all{data(seat_->session, "arrived/", fmt::format("{}:{}/", barrier.size(), barrier)).key, true};
    const Condition still_shut{passed, Condition::kVersion, round};
    const Step mine{Step::kPut, {all.key + std::to_string(seat_->rank)}, "", lease_};
    const auto arrival = write({still_shut}, {mine, {Step::kCount, all}}, {}, patience);
    if (arrival.held && arrival.found[1].count < seat_->size) return false;
    if (arrival.held) write({still_shut}, {{Step::kPut, passed}, {Step::kDelete, all}}, {}, patience);
    return true;
  }

  // Until the key has been written more often than `version` times.
  Entry await(const Keys& keys, int64_t version, const Patience& patience, std::string_view obstacle) {
    for (Duration delay{};; patience.pause(delay, obstacle)) {
      const auto now = etcd_.transact({}, {{Step::kRead, keys}}, {}, patience);
      Entry entry = now.found[0].first();
      const auto suffices = [&](const Entry& change) { return (entry = change).version > version; };
      if (entry.version > version || etcd_.watch(keys, now.revision, patience, obstacle, suffices)) return entry;
    }
  }

  Scene look(const Patience& patience) {
    const std::vector<Step> reads{{Step::kRead, key("session")},
                                  {Step::kRead, key("size")},
                                  {Step::kRead, formed()},
                                  {Step::kReadNames, under("live/slots/")}};
    auto found = etcd_.transact({}, reads, {}, patience).found;
    const Entry session = found[0].first();
    Scene scene{session.modified, 0, 0, found[1].first(), found[2].first().version != 0, std::move(found[3].entries)};
    if (session.version == 0) return scene;
    const size_t space = session.value.find(' ');
    scene.session = parse_number(session.value.substr(0, space), INT64_MAX, key("session").key);
    scene.size = parse_number(session.value.substr(space + 1), Group::kMaxSize, key("session").key);
    return scene;
  }

  // Returns what must be waited for, or nothing if it has succeeded or lost a race.
  std::string try_to_sit(std::string_view card, const Patience& patience) {
    const Scene scene = look(patience);
    check_session(options_.session, scene.session);
    const Condition same_session{key("session"), Condition::kModified, scene.session_revision};
    if (scene.slots.empty()) return found_session(scene, same_session, card, patience);
    if (options_.session > scene.session) {
      const std::string id = fmt::format("{} 0", options_.session);
      etcd_.transact({same_session}, {{Step::kDelete, under("live/slots/")}, {Step::kPut, key("session"), id}}, {},
                     patience);
      return "";
    }
    if (!scene.formed) check_seat(options_.rank, options_.size, scene.size);
    const std::optional<unsigned> rank = choose_rank(scene.slots, scene.size);
    if (!rank) {
      knocked_at_ = 0;
      return options_.rank ? fmt::format("rank {} is held by another process", *options_.rank)
                           : fmt::format("all {} ranks are held", scene.size);
    }
    if (scene.formed && !is_welcome(scene, patience))
      return fmt::format("no member of session {} answers", scene.session);
    check_seat(rank, options_.size, scene.size);
    std::vector<Condition> conditions{
        same_session, absent(slot(*rank)), {under("live/slots/"), Condition::kVersion, 0, true}};
    if (!scene.formed) conditions.push_back(absent(formed()));
    claim({*rank, static_cast<unsigned>(scene.size), scene.session}, card, conditions, {}, patience);
    return "";
  }

  std::string found_session(const Scene& scene, const Condition& same_session, std::string_view card,
                            const Patience& patience) {
    const bool ordained = scene.desired_size.version != 0 && scene.desired_size.lease == 0;
    if (!options_.size && !ordained)
      return fmt::format("no member has given the size, and {} is not set", key("size").key);
    const uint64_t size =
        ordained ? parse_number(scene.desired_size.value, Group::kMaxSize, key("size").key) : *options_.size;
    check_seat(options_.rank, options_.size, size);
    const Seat seat{options_.rank.value_or(0), static_cast<unsigned>(size),
                    options_.session != 0 ? options_.session : scene.session + 1};
    const std::string id = fmt::format("{} {}", seat.session, size), count = std::to_string(size);
    std::vector<Step> steps{
        {Step::kDelete, under("data/")}, {Step::kDelete, formed()}, {Step::kPut, key("session"), id}};
    if (!ordained) steps.push_back({Step::kPut, key("size"), count, lease_});
    claim(seat, card, {same_session, absent(under("live/slots/"))}, steps, patience);
    return "";
  }

  void claim(const Seat& seat, std::string_view card, const std::vector<Condition>& conditions, std::vector<Step> steps,
             const Patience& patience) {
    steps.push_back({Step::kPut, slot(seat.rank), card, lease_});
    steps.push_back({Step::kDelete, knock()});
    const auto result = etcd_.transact(conditions, steps, {{Step::kRead, slot(seat.rank)}}, patience);
    // A claim whose answer was lost fails when it is repeated.
    if (result.held || result.found[0].first().lease == lease_) seat_ = seat;
  }

  // At random, so that members that start together seldom collide.
  std::optional<unsigned> choose_rank(const std::vector<Entry>& slots, size_t size) const {
    std::vector<bool> held(Group::kMaxSize + 1);
    for (const Entry& entry : slots) held[*rank_of(entry)] = true;
    if (options_.rank) return *options_.rank < size && held[*options_.rank] ? std::nullopt : options_.rank;
    std::vector<unsigned> vacant;
    for (unsigned rank = 0; rank < size; ++rank) {
      if (!held[rank]) vacant.push_back(rank);
    }
    return vacant.empty() ? std::nullopt : std::optional(vacant[random_id() % vacant.size()]);
  }

  bool is_welcome(const Scene& scene, const Patience& patience) {
    if (knocked_at_ == scene.session_revision) return read(knock(), patience).version == 0;
    etcd_.transact({}, {{Step::kPut, knock(), "", lease_}}, {}, patience);
    knocked_at_ = scene.session_revision;
    return false;
  }

  // The watcher's thread: reads all slots in one request, and then follows their changes.
  void follow_slots() {
    const Patience patience(kForever, [this] { return stopping_ ? UCS_ERR_CANCELED : roster_.ending(); });
    const auto apply = [&](const Entry& entry) { return note(entry, patience), false; };
    end_membership(roster_, attempt([&] {
                     for (Duration delay{};; patience.pause(delay, "")) {
                       const auto all = etcd_.transact({}, {{Step::kRead, under("live/")}}, {}, patience);
                       const std::vector<Entry>& entries = all.found[0].entries;
                       std::vector<int64_t> leases(Group::kMaxSize + 1);
                       for (const Entry& entry : entries) {
                         if (const auto rank = rank_of(entry)) leases[*rank] = entry.lease;
                       }
                       if (leases[seat_->rank] != lease_) expelled().check();
                       for (unsigned rank = 0; rank < seat_->size; ++rank) {
                         if (leases[rank] == 0) roster_.update(rank, {});
                       }
                       // The slots, then "formed", and then the knocks.
                       for (const Entry& entry : entries) {
                         if (rank_of(entry)) apply(entry);
                       }
                       for (const Entry& entry : entries) {
                         if (!rank_of(entry)) apply(entry);
                       }
                       leases = std::vector<int64_t>();
                       etcd_.watch(under("live/"), all.revision, patience, "", apply);
                     }
                   }));
  }

  void note(const Entry& entry, const Patience& patience) {
    if (const auto rank = rank_of(entry)) {
      if (rank == seat_->rank && entry.lease != lease_) expelled().check();
      roster_.update(*rank, entry.value);
    } else if (entry.key == formed().key) {
      if (entry.version != 0) roster_.form();
    } else if (entry.version != 0 && roster_.formed() && !roster_.leaving()) {
      write({}, {{Step::kDelete, {entry.key}}}, {}, patience);
    }
  }

  // The last one out removes the session's data.
  void leave() {
    const Patience patience(kLastWord);
    etcd_.revoke(lease_, patience);
    if (seat_) etcd_.transact({absent(under("live/slots/"))}, {{Step::kDelete, under("data/")}}, {}, patience);
  }

  const GroupOptions& options_;
  Roster& roster_;
  etcd::Client etcd_;
  const std::string root_;
  const int64_t lease_ = static_cast<int64_t>(random_id());
  std::optional<Seat> seat_;
  int64_t knocked_at_ = 0;  // The revision of the session's key.

  std::atomic<bool> stopping_ = false;
  std::optional<Heartbeat> heartbeat_;
  std::thread watcher_;
};

}  // namespace

std::unique_ptr<Store> make_etcd_store(const GroupOptions& options, Roster& roster) {
  return std::make_unique<EtcdStore>(options, roster);
}

}  // namespace sluice::detail
