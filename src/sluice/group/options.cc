// A group's options: their defaults from the environment, and their checks.
#include "sluice/core/failure.h"
#include "sluice/core/system.h"
#include "sluice/group/store.h"

namespace sluice::detail {
namespace {

void default_to(std::string& option, const char* variable) {
  option = trimmed(option);
  if (option.empty()) option = environment(variable);
}

std::optional<unsigned> count_in(const char* variable) {
  const std::string text = environment(variable);
  return text.empty() ? std::nullopt : std::optional<unsigned>(parse_number(text, Group::kMaxSize, variable));
}

// The innermost launcher comes first, as the variables of the others describe its own processes.
void take_seat_from_launcher(GroupOptions& options) {
  static constexpr std::pair<const char*, const char*> kLaunchers[] = {{"RANK", "WORLD_SIZE"},
                                                                       {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                                                       {"PMI_RANK", "PMI_SIZE"},

                                                                       {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
                                                                       {"SLURM_PROCID", "SLURM_NTASKS"}};
  if (!options.rank) options.rank = count_in("SLUICE_RANK");
  if (!options.size) options.size = count_in("SLUICE_SIZE");
  for (const auto& [rank, size] : kLaunchers) {
    if (environment(rank).empty() || environment(size).empty()) continue;
    if (!options.rank) options.rank = count_in(rank);
    if (!options.size) options.size = count_in(size);
  }
}

void complete_etcd(EtcdOptions& etcd) {
  default_to(etcd.job, "SLUICE_JOB");
  if (const std::string job = environment("SLURM_JOB_ID"); etcd.job.empty() && !job.empty()) {
    etcd.job = fmt::format("slurm-{}.{}", job, environment("SLURM_STEP_ID"));
  }
  if (etcd.job.empty() || etcd.job.size() > Group::kMaxKey || etcd.job.find('/') != std::string::npos) {
    fail(UCS_ERR_INVALID_PARAM, "etcd needs a job name (SLUICE_JOB) of up to {} bytes, without '/'", Group::kMaxKey);
  }
  default_to(etcd.user, "SLUICE_ETCD_USER");
  if (etcd.password.empty()) etcd.password = environment("SLUICE_ETCD_PASSWORD");
  default_to(etcd.ca_file, "SLUICE_ETCD_CA_FILE");
  default_to(etcd.cert_file, "SLUICE_ETCD_CERT_FILE");
  default_to(etcd.key_file, "SLUICE_ETCD_KEY_FILE");
  if (!etcd.key_file.empty() && etcd.cert_file.empty())
    fail(UCS_ERR_INVALID_PARAM, "etcd's key file needs a certificate");
}

void complete_coordinator(GroupOptions& options) {
  default_to(options.coordinator, "SLUICE_COORDINATOR");
  default_to(options.token, "SLUICE_TOKEN");
  if (options.coordinator.empty()) {
    fail(UCS_ERR_INVALID_PARAM,
         "a group needs a store: set SLUICE_COORDINATOR to the host:port of rank 0, or SLUICE_ETCD_ENDPOINTS");
  }
  if (HostAndPort(options.coordinator).port == 0) fail(UCS_ERR_INVALID_PARAM, "the coordinator's port cannot be 0");
  if (options.token.empty())
    fail(UCS_ERR_INVALID_PARAM, "the coordinator needs a secret for the job: set SLUICE_TOKEN");
  if (options.rank == 0U && !options.size) fail(UCS_ERR_INVALID_PARAM, "rank 0 must know the size: set SLUICE_SIZE");
}

}  // namespace

void check_session(uint64_t claimed, uint64_t current) {
  if (claimed != 0 && claimed < current) {
    fail(UCS_ERR_REJECTED, "this process is from session {}, and the job has moved on to session {}", claimed, current);
  }
}

void check_seat(std::optional<unsigned> rank, std::optional<unsigned> claimed_size, uint64_t size) {
  if (size == 0 || size > Group::kMaxSize) {
    fail(UCS_ERR_INVALID_PARAM, "a group has from 1 to {} members, not {}", Group::kMaxSize, size);
  }
  if (claimed_size.value_or(size) != size) {
    fail(UCS_ERR_INVALID_PARAM, "this process expects {} members, but the job has {}", *claimed_size, size);
  }
  if (rank.value_or(0) >= size) fail(UCS_ERR_INVALID_PARAM, "a group of {} has no rank {}", size, *rank);
}

GroupOptions completed(GroupOptions options) {
  using namespace std::chrono_literals;
  constexpr size_t kLongestInfo = 4096;
  constexpr unsigned kMostMisses = 100'000;
  take_seat_from_launcher(options);
  if (options.size) check_seat(options.rank, std::nullopt, *options.size);
  if (const std::string session = environment("SLUICE_SESSION"); options.session == 0 && !session.empty()) {
    options.session = parse_number(session, UINT64_MAX, "SLUICE_SESSION");
  }
  if (options.session > INT64_MAX) fail(UCS_ERR_INVALID_PARAM, "a session's id is below 2^63");
  if (options.heartbeat_interval < 1ms || options.heartbeat_interval > 1h || options.tolerated_misses > kMostMisses) {
    fail(UCS_ERR_INVALID_PARAM, "heartbeats need an interval from 1 ms to 1 h, and at most {} tolerated misses",
         kMostMisses);
  }
  if (options.info.size() > kLongestInfo) {
    fail(UCS_ERR_EXCEEDS_LIMIT, "a member's info has at most {} bytes, not {}", kLongestInfo, options.info.size());
  }
  // A store that the program names wins over one in the environment.
  if (!options.coordinator.empty() && !options.etcd.endpoints.empty()) {
    fail(UCS_ERR_INVALID_PARAM, "give either a coordinator or etcd's endpoints, not both");
  }
  if (options.coordinator.empty()) default_to(options.etcd.endpoints, "SLUICE_ETCD_ENDPOINTS");
  options.etcd.endpoints.empty() ? complete_coordinator(options) : complete_etcd(options.etcd);
  return options;
}

}  // namespace sluice::detail
