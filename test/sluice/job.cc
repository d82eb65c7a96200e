#include "test/sluice/job.h"

namespace sluice::test {
namespace {

std::string describe(const GroupEvent& event) {
  static constexpr const char* kKinds[] = {"lost ", "replaced ", "expelled ", "no store "};
  return kKinds[static_cast<int>(event.kind)] + std::to_string(event.rank);
}

const bool member = add_role("member", [](const Strings& arguments) {
  Worker worker = make_worker();
  GroupOptions options{.on_event = [](const GroupEvent& event) { std::cout << describe(event) + '\n' << std::flush; }};
  Job::make_hasty(options);
  Group group(worker, options);
  group.connect().check();
  std::cout << "rank " + std::to_string(group.rank()) + '\n' << std::flush;
  for (unsigned asker = 0; worker.receive(bytes_of(asker), 0).wait().ok();) {
    group.endpoint(asker).value()->send(arguments.at(0), 0).wait().check();
    if (arguments.at(0) == "again") group.barrier("step", kPatience).check();
  }
});

}  // namespace

Local::Local(GroupOptions options)
    : group(worker, (
                        options.on_event = [this](const GroupEvent& event) { events.put(describe(event)); }, options)) {
}

Locals connect_all(const std::vector<GroupOptions>& options) {
  Locals members(options.size());
  std::vector<Status> results(options.size());
  in_parallel(options.size(), [&](unsigned i) {
    members[i] = std::make_unique<Local>(options[i]);
    results[i] = members[i]->group.connect();
  });
  for (const Status& result : results) result.check();
  return members;
}

Job::Job(std::string etcd_url) : etcd_url_(std::move(etcd_url)) {
  static unsigned jobs = 0;
  name_ = "job \"" + std::to_string(++jobs) + '"';
}

// The threads that connect do not last, and their ids may be given to others.
GroupOptions Job::options(std::optional<unsigned> rank, std::optional<unsigned> size) const {
  GroupOptions options{.rank = rank,
                       .size = size,
                       .startup_timeout = kPatience,
                       .heartbeat_interval = 500ms,
                       .tolerated_misses = 100,
                       .progress_worker = false};
  if (etcd_url_.empty()) options.coordinator = port_.address(), options.token = name_;
  options.etcd = {.endpoints = etcd_url_, .job = name_};
  return options;
}

void Job::make_hasty(GroupOptions& options) {
  options.heartbeat_interval = 200ms;
  options.tolerated_misses = 8;
}

Locals Job::connect(unsigned size) const {
  std::vector<GroupOptions> all(size);
  for (unsigned rank = 0; rank < size; ++rank) all[rank] = options(rank, size);
  return connect_all(all);
}

Strings Job::variables(unsigned rank, unsigned size) const {
  return {"SLURM_PROCID=" + std::to_string(rank),  "SLURM_NTASKS=" + std::to_string(size),
          "SLUICE_COORDINATOR=" + port_.address(), "SLUICE_TOKEN=" + name_,
          "SLUICE_ETCD_ENDPOINTS=" + etcd_url_,    "SLUICE_JOB=" + name_};
}

Process Job::spawn(unsigned rank, unsigned size, const std::string& word) const {
  return Process(role("member", {word}), variables(rank, size));
}

Etcd& shared_etcd() {
  static Etcd etcd;
  [[maybe_unused]] static const bool started = (etcd.start(), etcd.await_health(), true);
  return etcd;
}

}  // namespace sluice::test
