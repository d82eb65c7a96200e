// What a group does on either store, and what only the coordinator does.
#include <sys/utsname.h>

#include <filesystem>
#include <set>

#include "test/sluice/job.h"

namespace sluice::test {
namespace {

using State = Group::State;

class Groups : public OnEachStore {
 protected:
  // Rank 0 is here, and judges the others hastily.
  std::unique_ptr<Local> lead(unsigned size) {
    GroupOptions options = job.options(0, size);
    if (!on_etcd()) Job::make_hasty(options);
    return std::move(connect_all({options})[0]);
  }

  static std::string ask(Local& asker, unsigned rank) {
    std::string word(16, '\0');
    asker.group.endpoint(rank).value()->send(bytes_of(asker.group.rank()), 0).wait(kPatience).check();
    word.resize(asker.worker.receive(word, 0).wait(kPatience)->size);
    return word;
  }
};
INSTANTIATE_TEST_SUITE_P(Each, Groups, stores(), name_of);

TEST_P(Groups, GiveEachMemberARankTheSessionAndTheTopology) {
  std::vector<GroupOptions> options(6, job.options({}, {}));
  options[0] = job.options(0, 6);
  for (size_t i = 0; i < options.size(); ++i) options[i].info = random_bytes(i);
  const Locals all = connect_all(options);
  utsname system{};
  uname(&system);
  std::set<unsigned> ranks;
  const std::vector<Member> members = all[5]->group.members();
  for (size_t i = 0; i < all.size(); ++i) {
    const Group& group = all[i]->group;
    ranks.insert(group.rank());
    EXPECT_EQ(std::tuple(group.state(), group.size(), group.session()),
              std::tuple(State::kConnected, 6, all[0]->group.session()));
    const Member& member = members.at(group.rank());
    EXPECT_EQ(std::tuple(member.alive, member.host, member.local_rank, member.info),
              std::tuple(true, system.nodename, group.rank(), random_bytes(i)));
    EXPECT_FALSE(member.cpus.empty());
    EXPECT_GT(member.numa_nodes.at(0).memory, 0);
  }
  // Every interface that has a PCI device is listed.
  for (const auto& interface : std::filesystem::directory_iterator("/sys/class/net")) {
    if (!std::filesystem::canonical(interface).string().starts_with("/sys/devices/pci")) continue;
    EXPECT_THAT(members[0].adapters,
                testing::Contains(testing::Field(&Adapter::name, interface.path().filename().string())));
  }
  EXPECT_EQ(ranks.size(), 6);
  EXPECT_NE(all[0]->group.session(), 0);
}

TEST_P(Groups, ConnectEveryPairAndServePeersDuringABarrier) {
  constexpr unsigned kSize = 3;
  in_parallel(kSize, [&](unsigned rank) {
    const Context context = Context::create({.settings = {{"TLS", transport_names().back()}}}).value();
    Worker worker = context.create_worker().value();
    std::array<unsigned, kSize> heard{};
    const Memory memory = context.map(heard).value();
    GroupOptions options = job.options(rank, kSize);
    options.info = memory.key();
    options.progress_worker = true;
    Group group(worker, options);
    group.connect().check();
    // Rank 0 goes straight to the barrier, where the others' puts must still reach it.
    for (unsigned peer = 0; rank != 0 && peer < kSize; ++peer) {
      Endpoint& endpoint = *group.endpoint(peer).value();
      endpoint.attach(group.members()[peer].info)->put(rank * sizeof rank, bytes_of(rank)).wait(kPatience).check();
      endpoint.flush().wait(kPatience).check();
    }
    group.barrier("puts", kPatience).check();
    EXPECT_EQ(heard, (std::array{0U, 1U, 2U}));
    EXPECT_TRUE(is(group.endpoint(kSize), UCS_ERR_OUT_OF_RANGE));
    EXPECT_TRUE(is(group.shutdown(kPatience), UCS_OK));
  });
}

TEST_P(Groups, KeepValuesAndWaitForThem) {
  const Locals all = job.connect(2);
  Group &writer = all[0]->group, &reader = all[1]->group;
  EXPECT_TRUE(is(reader.get("late", 30ms), UCS_ERR_TIMED_OUT, "getting 'late'"));
  in_parallel(2, [&](unsigned i) {
    if (i == 0) return std::this_thread::sleep_for(30ms), writer.set("late", "at last").check();
    EXPECT_EQ(reader.get("late", kPatience).value(), "at last");
  });
  for (const size_t size : {size_t{0}, size_t{1}, size_t{2}, size_t{3}, Group::kMaxValue}) {
    for (const std::string& key : {std::string("\"/../\0\xff/", 8), random_bytes(size % 1025)}) {
      writer.set(key, random_bytes(size)).check();
      EXPECT_TRUE(reader.get(key, kPatience).value() == random_bytes(size)) << size;
    }
  }
  EXPECT_EQ(reader.get("late", 0s).value(), "at last");
  EXPECT_TRUE(is(writer.set("big", random_bytes(Group::kMaxValue + 1)), UCS_ERR_EXCEEDS_LIMIT));
  EXPECT_TRUE(is(writer.set(random_bytes(Group::kMaxKey + 1), ""), UCS_ERR_EXCEEDS_LIMIT));
}

TEST_P(Groups, HoldEveryoneAtABarrierAndElectExactlyOne) {
  constexpr unsigned kSize = 5, kRounds = 6;
  const Locals all = job.connect(kSize);
  std::atomic<unsigned> arrived = 0, elected[kRounds] = {};
  in_parallel(kSize, [&](unsigned rank) {
    Group& group = all[rank]->group;
    for (unsigned round = 0; round < kRounds; ++round) {
      const bool won = group.elect(std::to_string(round)).value();
      EXPECT_EQ(group.elect(std::to_string(round)).value(), won);
      elected[round] += won ? 1 : 0;
      ++arrived;
      group.barrier("round", kPatience).check();
      EXPECT_GE(arrived, kSize * (round + 1));
      EXPECT_EQ(elected[round], 1);
    }
  });
}

TEST_P(Groups, ResumeABarrierThatTimedOut) {
  const Locals all = job.connect(2);
  EXPECT_TRUE(is(all[0]->group.barrier("a", 50ms), UCS_ERR_TIMED_OUT, "barrier 'a'"));
  EXPECT_TRUE(is(all[1]->group.barrier("a/", 50ms), UCS_ERR_TIMED_OUT));
  in_parallel(2, [&](unsigned rank) { all[rank]->group.barrier("a", kPatience).check(); });
  EXPECT_TRUE(is(all[1]->group.barrier("a", 0s), UCS_ERR_TIMED_OUT));
  for (const unsigned rank : {0, 1}) EXPECT_TRUE(eventually([&] { return all[rank]->group.barrier("a", 0s).ok(); }));
}

TEST_P(Groups, MoveOnlyForwardThroughTheirStates) {
  Local lonely(job.options(0, 2));
  EXPECT_EQ(lonely.group.state(), State::kNotConnected);
  EXPECT_TRUE(is(lonely.group.set("key", ""), UCS_ERR_NOT_CONNECTED));
  EXPECT_TRUE(is(lonely.group.endpoint(0), UCS_ERR_NOT_CONNECTED));

  const Locals all = job.connect(2);
  Group &first = all[0]->group, &second = all[1]->group;
  EXPECT_TRUE(is(first.connect(), UCS_ERR_ALREADY_EXISTS));
  in_parallel(3, [&](unsigned i) {
    if (i == 0) return first.shutdown(kPatience).check();
    if (i == 1) {
      EXPECT_FALSE(first.get("never", kForever).ok());
      return;
    }
    EXPECT_TRUE(eventually([&] { return first.state() == State::kShuttingDown; }));
    EXPECT_EQ(second.state(), State::kConnected);
    second.shutdown(kPatience).check();
  });
  EXPECT_EQ(std::pair(first.state(), second.state()), std::pair(State::kClosed, State::kClosed));
  EXPECT_TRUE(is(first.connect(), UCS_ERR_ALREADY_EXISTS));
  EXPECT_TRUE(is(first.barrier("late", 1s), UCS_ERR_NOT_CONNECTED));
  EXPECT_TRUE(is(first.shutdown(0s), UCS_OK));
  EXPECT_EQ(all[0]->events.size() + all[1]->events.size(), 0);
}

TEST_P(Groups, CloseWhenShutdownTimesOut) {
  const Locals all = job.connect(2);
  EXPECT_TRUE(is(all[1]->group.shutdown(50ms), UCS_ERR_TIMED_OUT));
  EXPECT_EQ(all[1]->group.state(), State::kClosed);
  EXPECT_EQ(all[0]->events.take(), "lost 1");
  EXPECT_TRUE(is(all[0]->group.shutdown(kPatience), UCS_ERR_CONNECTION_RESET, "lost rank 1"));
}

TEST_P(Groups, NameWhoIsMissingAtTheStartUpTimeout) {
  GroupOptions options = job.options(0, 3);
  // A loaded machine may need longer to get as far as waiting.
  for (options.startup_timeout = 200ms; options.startup_timeout < kPatience; options.startup_timeout *= 2) {
    Local lonely(options);
    const Status status = lonely.group.connect();
    EXPECT_EQ(std::pair(status.code(), lonely.group.state()), std::pair(UCS_ERR_TIMED_OUT, State::kNotConnected));
    if (is(status, UCS_ERR_TIMED_OUT, "1 of 3 members have joined; no word of rank 1, 2")) return;
  }
  FAIL();
}

TEST_P(Groups, RefuseAnOlderSessionAndAnotherSize) {
  std::vector<GroupOptions> options{job.options(0, 2), job.options(1, 2)};
  options[0].session = options[1].session = 7;
  Locals all = connect_all(options);
  EXPECT_EQ(all[1]->group.session(), 7);
  all.pop_back();
  EXPECT_EQ(all[0]->events.take(), "lost 1");
  options[1].session = 6;
  EXPECT_TRUE(is(Local(options[1]).group.connect(), UCS_ERR_REJECTED, "from session 6"));
  EXPECT_TRUE(is(Local(job.options(1, 3)).group.connect(), UCS_ERR_INVALID_PARAM, "expects 3 members"));
  EXPECT_EQ(all[0]->events.size(), 0);
}

TEST_P(Groups, ReportAKilledMemberAndRebuildTheEndpointToItsReplacement) {
  Process first = job.spawn(1, 2, "again");
  const auto leader = lead(2);
  Group& group = leader->group;
  EXPECT_EQ(ask(*leader, 1), "again");
  group.barrier("step", kPatience).check();
  const Endpoint* endpoint = group.endpoint(1).value();
  group.endpoint(1).value()->abort();
  EXPECT_TRUE(is(group.endpoint(1).value()->flush().wait(kPatience), UCS_OK));
  first.kill();
  EXPECT_TRUE(is(group.barrier("step", kForever), UCS_ERR_CONNECTION_RESET, "lost rank 1"));
  EXPECT_EQ(leader->events.take(), "lost 1");
  EXPECT_TRUE(is(group.endpoint(1), UCS_ERR_CONNECTION_RESET));
  EXPECT_FALSE(group.members()[1].alive);

  Process second = job.spawn(1, 2, "again");
  EXPECT_EQ(leader->events.take(), "replaced 1");
  EXPECT_EQ(ask(*leader, 1), "again");
  EXPECT_EQ(group.endpoint(1).value(), endpoint);
  EXPECT_TRUE(is(group.barrier("step", kPatience), UCS_OK));
}

TEST_P(Groups, ExpelAMemberThatMissesItsHeartbeats) {
  Process frozen = job.spawn(1, 2);
  const auto leader = lead(2);
  EXPECT_EQ(frozen.read_line(), "rank 1");
  frozen.stop();
  EXPECT_EQ(leader->events.take(), "lost 1");
  frozen.resume();
  EXPECT_EQ(frozen.read_line(), "expelled 1");
}

TEST(Coordinator, IsReportedWhenItIsKilledOrStopped) {
  for (const bool killed : {true, false}) {
    const Job job;
    Process coordinator = job.spawn(0, 2);
    const Locals all = connect_all({job.options(1, 2)});
    killed ? coordinator.kill() : coordinator.stop();
    EXPECT_TRUE(is(all[0]->group.get("never", kForever), killed ? UCS_ERR_CONNECTION_RESET : UCS_ERR_ENDPOINT_TIMEOUT));
    EXPECT_EQ(all[0]->events.take(), "no store 1");
    EXPECT_EQ(all[0]->group.state(), State::kClosed);
  }
}

TEST(Coordinator, IsAwaitedAndMayRestartWhileTheGroupForms) {
  const Job job;
  GroupOptions hurried = job.options(1, 3);
  hurried.startup_timeout = 50ms;
  EXPECT_TRUE(is(Local(hurried).group.connect(), UCS_ERR_TIMED_OUT, hurried.coordinator));
  Local early(job.options(1, 3));
  std::thread waiting([&] { EXPECT_TRUE(is(early.group.connect(), UCS_OK)); });
  hurried.rank = 0;
  hurried.startup_timeout = 400ms;
  EXPECT_TRUE(is(Local(hurried).group.connect(), UCS_ERR_TIMED_OUT));
  const Locals rest = connect_all({job.options(0, 3), job.options(2, 3)});
  waiting.join();
  EXPECT_EQ(early.group.session(), rest[0]->group.session());
}

TEST(Coordinator, AdmitsOnlyHoldersOfTheToken) {
  const Job job;
  Locals all = job.connect(2);
  all[0]->group.set("secret", "value").check();
  GroupOptions options = job.options(1, 2);
  options.startup_timeout = 1s;
  EXPECT_TRUE(is(Local(options).group.connect(), UCS_ERR_TIMED_OUT));
  all.pop_back();
  options = job.options(1, 2);
  options.token += "x";
  EXPECT_TRUE(is(Local(options).group.connect(), UCS_ERR_REJECTED, "token"));
  const auto clients = rpc::Clients::create().value();
  const rpc::Client stranger = clients.get(options.coordinator).value();
  for (const char* method : {"beat", "watch", "put", "get", "rounds", "arrive"}) {
    EXPECT_TRUE(is(stranger.call(method).wait(), UCS_ERR_REJECTED)) << method;
  }
  EXPECT_TRUE(is(stranger.call("join", random_bytes(100)).wait(), UCS_ERR_INVALID_PARAM, "cut short"));
}

TEST(GroupOptions, ComeFromTheLauncherAndAreChecked) {
  const Job job;
  const auto connect = [](const GroupOptions& options) { return Local(options).group.connect(); };
  EXPECT_TRUE(is(connect({}), UCS_ERR_INVALID_PARAM, "SLUICE_COORDINATOR"));
  EXPECT_TRUE(is(connect({.coordinator = "127.0.0.1:1"}), UCS_ERR_INVALID_PARAM, "SLUICE_TOKEN"));
  EXPECT_TRUE(is(connect({.etcd = {.endpoints = "127.0.0.1:1", .job = "a/b"}}), UCS_ERR_INVALID_PARAM, "SLUICE_JOB"));
  EXPECT_TRUE(is(connect({.etcd = {.endpoints = "ftp://127.0.0.1", .job = "a"}}), UCS_ERR_INVALID_PARAM,
                 "not an etcd endpoint"));
  EXPECT_TRUE(is(connect({.heartbeat_interval = 0s}), UCS_ERR_INVALID_PARAM, "interval"));
  EXPECT_TRUE(is(connect(job.options(0, {})), UCS_ERR_INVALID_PARAM, "SLUICE_SIZE"));
  EXPECT_TRUE(is(connect(job.options(0, 0)), UCS_ERR_INVALID_PARAM, "not 0"));

  const Variable slurm_rank("SLURM_PROCID", "9"), slurm_size("SLURM_NTASKS", "4");
  EXPECT_TRUE(is(connect(job.options({}, {})), UCS_ERR_INVALID_PARAM, "a group of 4 has no rank 9"));
  const Variable mpich_rank("PMI_RANK", "zero"), mpich_size("PMI_SIZE", "1");
  EXPECT_TRUE(is(connect(job.options({}, {})), UCS_ERR_INVALID_PARAM, "PMI_RANK must be a whole number"));
  const Variable mpi_rank("OMPI_COMM_WORLD_RANK", " 0\r"), mpi_size("OMPI_COMM_WORLD_SIZE", "1\n");
  EXPECT_TRUE(is(connect(job.options({}, {})), UCS_OK));
}

}  // namespace
}  // namespace sluice::test
