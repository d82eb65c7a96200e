// A parameter server whose trainers find its shards through the group. Start any number of each:
//   parameter_server shard HOST      holds a slice of the model, and serves it at HOST
//   parameter_server trainer         pulls the model and pushes gradients
// The group is described by the environment: SLUICE_COORDINATOR and SLUICE_TOKEN, or SLUICE_ETCD_ENDPOINTS and
// SLUICE_JOB, and the launcher's rank and size.
#include <sluice/group.hpp>
#include <sluice/rpc.hpp>

#include <iostream>

namespace {

using namespace std::chrono_literals;
using sluice::rpc::Call;
using sluice::rpc::Client;

constexpr size_t kSlice = 4096;
constexpr int kSteps = 100;
constexpr uint64_t kContext = 1;
using Slice = std::array<float, kSlice>;

void serve(const std::string& host, sluice::Worker& worker) {
  Slice weights{};
  const auto add = [&](Call call) {
    const Slice change = call.request().as<Slice>().value();
    for (size_t i = 0; i < kSlice; ++i) weights[i] += change[i];
    call.reply();
  };
  const auto pull = [&](Call call) { call.reply(weights); };
  const auto server = sluice::rpc::Server::start(host + ":0", {{"add", add}, {"pull", pull}}).value();
  sluice::Group group(worker, {.info = host + ":" + std::to_string(server.port())});
  group.connect().check();
  group.shutdown(sluice::kForever).check();
}

// Calls in one context run in order, so a pull sees the change before it, though nobody has waited for that.
// The loss is the squared distance of each weight from the number of its shard. Returns its mean before the change.
double step(const std::vector<Client>& shards, std::vector<sluice::Future<std::string>>& changes, float rate) {
  std::vector<sluice::Future<std::string>> pulls;
  pulls.reserve(shards.size());
  for (const Client& shard : shards) pulls.push_back(shard.call("pull", {}, {.context = kContext}));
  double loss = 0;
  for (size_t shard = 0; shard < shards.size(); ++shard) {
    Slice slice = sluice::Bytes(pulls[shard].wait().value()).as<Slice>().value();
    for (float& weight : slice) {
      const float error = weight - static_cast<float>(shard);
      loss += error * error;
      weight = -rate * error;
    }
    changes.push_back(shards[shard].call("add", slice, {.context = kContext}));
  }
  return loss / static_cast<double>(kSlice * shards.size());
}

void train(sluice::Worker& worker) {
  sluice::Group group(worker);
  group.connect().check();
  const auto clients = sluice::rpc::Clients::create().value();
  std::vector<Client> shards;
  for (const sluice::Member& member : group.members()) {
    if (!member.alive) throw std::runtime_error("a member has died");
    if (!member.info.empty()) shards.push_back(clients.get(member.info).value());
  }
  if (shards.empty()) throw std::runtime_error("the job has no shard");

  if (group.elect("initialise").value()) {
    Slice start;
    start.fill(10);
    for (const Client& shard : shards) shard.call("add", start).wait().status().check();
    group.set("initialised", "yes").check();
    std::cout << "initialised " << shards.size() << " shards" << std::endl;
  }
  group.get("initialised", 1min).status().check();

  const float rate = 0.3F / static_cast<float>(group.size() - shards.size());
  std::vector<sluice::Future<std::string>> changes;
  double loss = 0;
  for (int i = 0; i < kSteps; ++i) loss = step(shards, changes, rate);
  for (auto& change : changes) change.wait().status().check();
  std::cout << "loss " << loss << std::endl;
  group.shutdown(1min).check();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string role = argc > 1 ? argv[1] : "";
  if (!(role == "shard" && argc == 3) && !(role == "trainer" && argc == 2)) {
    throw std::runtime_error("usage: parameter_server shard HOST | trainer");
  }
  sluice::Worker worker = sluice::Context::create()->create_worker().value();
  role == "shard" ? serve(argv[2], worker) : train(worker);
} catch (const std::exception& error) {
  std::cerr << "parameter_server: " << error.what() << '\n';
  return 1;
}
