// What only etcd does: restarts, clusters, sessions that outlive their jobs, TLS and authentication.
#include <filesystem>

#include "test/sluice/job.h"

namespace sluice::test {
namespace {

void expect_working(const Locals& all, const std::string& key) {
  in_parallel(all.size(), [&](unsigned rank) {
    if (rank == 0) all[0]->group.set(key, "value").check();
    EXPECT_EQ(all[rank]->group.get(key, kPatience).value(), "value");
    EXPECT_TRUE(is(all[rank]->group.barrier(key, kPatience), UCS_OK));
  });
}

// A wait that spans the harm ends well, and the watch on the slots still works afterwards.
void expect_survival(Locals all, const std::function<void()>& harm) {
  std::thread waiting([&] { EXPECT_TRUE(is(all[1]->group.get("after", kPatience), UCS_OK)); });
  std::this_thread::sleep_for(50ms);
  harm();
  expect_working(all, "after");
  waiting.join();
  EXPECT_EQ(all[0]->events.size() + all[1]->events.size(), 0);
  all.pop_back();
  EXPECT_EQ(all[0]->events.take(), "lost 1");
}

TEST(EtcdStore, IsAwaitedAtTheStartAndMayRestartInMidJob) {
  Etcd etcd;
  const Job job(etcd.url());
  etcd.start();
  expect_survival(job.connect(2), [&] { etcd.start(); });
}

TEST(EtcdStore, IsReportedWhenItStaysAway) {
  Etcd etcd;
  etcd.start();
  etcd.await_health();
  GroupOptions options = Job(etcd.url()).options(0, 1);
  Job::make_hasty(options);
  const Locals all = connect_all({options});
  etcd.process().kill();
  EXPECT_TRUE(is(all[0]->group.get("never", kForever), UCS_ERR_ENDPOINT_TIMEOUT, "missed 9 heartbeats"));
  EXPECT_EQ(all[0]->events.take(), "no store 0");
}

TEST(EtcdStore, MovesOnFromEndpointsThatRefuseOrHang) {
  Etcd cluster[3];
  const Port closed;
  std::string peers, endpoints = closed.address();
  for (const Etcd& etcd : cluster) {
    peers += (peers.empty() ? "" : ",") + etcd.peer_url() + "=" + etcd.peer_url();
    endpoints += " , " + etcd.url() + "/";
  }
  for (Etcd& etcd : cluster) etcd.start(peers);
  cluster[0].await_health();
  expect_survival(Job(endpoints + ",\r\n").connect(2), [&] { cluster[0].process().stop(); });
}

TEST(EtcdStore, TakesTheSizeFromItsKey) {
  GroupOptions options = Job(shared_etcd().url()).options({}, {});
  options.etcd.job = "sized";
  // "/sluice/sized/size" is "2\n".
  shared_etcd().post("kv/put", R"({"key":"L3NsdWljZS9zaXplZC9zaXpl","value":"Mgo="})");
  const Locals all = connect_all({options, options});
  EXPECT_EQ(all[0]->group.size(), 2);
  EXPECT_EQ(all[0]->group.rank() + all[1]->group.rank(), 1);
}

TEST(EtcdStore, BeginsANewSessionAfterAWholeJobIsKilled) {
  const Job job(shared_etcd().url());
  Process survivor_in_name = job.spawn(1, 2);
  Locals old = connect_all({job.options(0, 2)});
  const uint64_t session = old[0]->group.session();
  old[0]->group.set("stale", "value").check();
  EXPECT_TRUE(old[0]->group.elect("init").value());
  survivor_in_name.kill();
  old.clear();

  // Rank 0 is vacant at once, while the other slot lingers.
  const Locals all = job.connect(2);
  EXPECT_GT(all[0]->group.session(), session);
  EXPECT_TRUE(is(all[0]->group.get("stale", 0s), UCS_ERR_TIMED_OUT));
  EXPECT_TRUE(all[1]->group.elect("init").value());
  EXPECT_EQ(all[0]->events.size(), 0);
}

TEST(EtcdStore, DoesNotCountAMemberThatWasKilledWhileTheGroupFormed) {
  Etcd& etcd = shared_etcd();
  const Job job(etcd.url());
  Strings variables = job.variables(1, 2);
  variables.emplace_back("SLUICE_JOB=early");
  Process early(role("member", {""}), variables);
  // "/sluice/early/live/slots/1"
  const std::string slot = R"({"key":"L3NsdWljZS9lYXJseS9saXZlL3Nsb3RzLzE="})";
  ASSERT_TRUE(eventually([&] { return etcd.post("kv/range", slot).find("kvs") != std::string::npos; }));
  early.kill();
  std::vector<GroupOptions> options{job.options(0, 2), job.options(1, 2)};
  for (GroupOptions& each : options) each.etcd.job = "early", each.info = "new";
  const Locals all = connect_all(options);
  EXPECT_EQ(all[0]->group.members()[1].info, "new");
  expect_working(all, "key");
  EXPECT_EQ(all[0]->events.size(), 0);
}

TEST(EtcdStore, LetsANewerSessionExpelAnOlder) {
  GroupOptions options = Job(shared_etcd().url()).options(0, 1);
  const Locals old = connect_all({options});
  options.session = old[0]->group.session() + 1;
  const Locals all = connect_all({options});
  EXPECT_TRUE(is(old[0]->group.set("key", "stale"), UCS_ERR_REJECTED));
  EXPECT_EQ(old[0]->events.take(), "expelled 0");
  expect_working(all, "key");
}

class SecureEtcd : public testing::Test {
 protected:
  ~SecureEtcd() override { std::filesystem::remove_all(directory); }

  // Each is its own authority. The gateway refuses a client's certificate that has a common name.
  std::string make_certificate(const std::string& name) const {
    std::string path = directory + "/" + name;
    EXPECT_EQ(Process({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
                       "-days", "2", "-subj", "/O=" + name, "-addext", "subjectAltName=IP:127.0.0.1", "-keyout",
                       path + ".key", "-out", path})
                  .wait(),
              0);
    return path;
  }

  const std::string directory = make_directory();
};

TEST_F(SecureEtcd, NeedsTheRightCertificatesAndPassword) {
  const std::string ours = make_certificate("ours"), other = make_certificate("other");
  Etcd etcd({"--cert-file=" + ours, "--key-file=" + ours + ".key", "--trusted-ca-file=" + ours, "--client-cert-auth"},
            "https");
  const Strings tls{"--cacert", ours, "--cert", ours, "--key", ours + ".key"};
  etcd.start();
  etcd.await_health(tls);
  // The user may touch only what lies under "/sluice/".
  const std::pair<const char*, const char*> kSetUp[] = {
      {"user/add", R"({"name":"root","password":"root"})"},
      {"user/grant", R"({"user":"root","role":"root"})"},
      {"user/add", R"({"name":"job","password":"pa\"ss word"})"},
      {"role/add", R"({"name":"job"})"},
      {"role/grant",
       R"({"name":"job","perm":{"permType":"READWRITE","key":"L3NsdWljZS8=","range_end":"L3NsdWljZTA="}})"},
      {"user/grant", R"({"user":"job","role":"job"})"},
      {"enable", "{}"}};
  for (const auto& [path, json] : kSetUp) {
    ASSERT_THAT(etcd.post(std::string("auth/") + path, json, tls), testing::HasSubstr("revision"));
  }

  const Job job(etcd.url());
  std::vector<GroupOptions> options{job.options(0, 2), job.options(1, 2)};
  for (GroupOptions& each : options)
    each.etcd = {etcd.url(), "secure", "job", "pa\"ss word", ours, ours, ours + ".key"};
  const auto connect_with = [&](std::string EtcdOptions::*field, const std::string& value,
                                Duration timeout = kPatience) {
    GroupOptions changed = options[0];
    changed.etcd.*field = value;
    changed.startup_timeout = timeout;
    if (changed.etcd.cert_file != ours) changed.etcd.key_file = changed.etcd.cert_file + ".key";
    return Local(changed).group.connect();
  };
  EXPECT_TRUE(is(connect_with(&EtcdOptions::ca_file, other), UCS_ERR_INVALID_PARAM, "certificate"));
  EXPECT_TRUE(is(connect_with(&EtcdOptions::ca_file, ours + ".missing"), UCS_ERR_INVALID_PARAM, ".missing"));
  EXPECT_TRUE(is(connect_with(&EtcdOptions::cert_file, other, 300ms), UCS_ERR_TIMED_OUT, "etcd"));
  EXPECT_TRUE(is(connect_with(&EtcdOptions::endpoints, "http://127.0.0.1:1"), UCS_ERR_INVALID_PARAM, "not https"));
  EXPECT_TRUE(is(connect_with(&EtcdOptions::user, ""), UCS_ERR_REJECTED, "SLUICE_ETCD_USER"));
  EXPECT_TRUE(is(connect_with(&EtcdOptions::password, "password"), UCS_ERR_REJECTED, "authentication failed"));
  // A restart makes etcd forget its tokens.
  expect_survival(connect_all(options), [&] { etcd.start(); });
}

}  // namespace
}  // namespace sluice::test
