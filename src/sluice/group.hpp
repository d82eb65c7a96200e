// Group: how the processes of a job find and watch each other.
#pragma once

#include <sluice/sluice.hpp>

#pragma GCC visibility push(default)
namespace sluice {

struct NumaNode {
  unsigned index = 0;
  uint64_t memory = 0;  // In bytes.
  std::string cpus;     // Such as "0-7,16-23".
};

struct Adapter {
  std::string name;  // Such as "eth0" or "mlx5_0".
  bool rdma = false;
  std::optional<unsigned> numa_node;  // If it is nearer to one than to the others.
};

struct Member {
  unsigned rank = 0;
  bool alive = false;  // If not, the rest describes the last process that had the rank.
  std::string host;
  unsigned local_rank = 0;  // How many lower ranks are on that host.
  std::string cpus;         // Where the process may run.
  std::vector<NumaNode> numa_nodes;
  std::vector<Adapter> adapters;
  std::string info;  // Its GroupOptions::info.
};

struct GroupEvent {
  enum class Kind : uint8_t {
    kMemberLost,      // The store reports that the member has died or left.
    kMemberReplaced,  // A new process has taken the rank of a lost one.
    kExpelled,        // The store has given this member up, or a newer session has begun. The group is closed.
    kStoreLost,       // The coordinator, or etcd, has itself gone. The group is closed.
  };

  Kind kind;
  unsigned rank;  // For the last two kinds, this member's own.
  Status cause;
};

// Each empty text is taken from the variable that is named beside it.
struct EtcdOptions {
  std::string endpoints{};  // SLUICE_ETCD_ENDPOINTS: "https://one:2379,https://two:2379". Selects etcd as the store.
  std::string job{};        // SLUICE_JOB, or else Slurm's job and step. The job's keys lie under /sluice/JOB/.
  std::string user{};       // SLUICE_ETCD_USER
  std::string password{};   // SLUICE_ETCD_PASSWORD
  std::string ca_file{};    // SLUICE_ETCD_CA_FILE, or else the system's authorities.
  std::string cert_file{};  // SLUICE_ETCD_CERT_FILE
  std::string key_file{};   // SLUICE_ETCD_KEY_FILE
};

struct GroupOptions {
  // By default from the launcher. Without a rank a member takes any free one, and without a size it learns the job's.
  std::optional<unsigned> rank{}, size{};
  // SLUICE_SESSION. If not 0, the only session that this process will join; a newer one refuses it.
  uint64_t session = 0;

  std::string coordinator{};  // SLUICE_COORDINATOR: the "host:port" at which rank 0 listens.
  std::string token{};        // SLUICE_TOKEN: the job's secret, which the coordinator demands.
  EtcdOptions etcd{};

  Duration startup_timeout = std::chrono::minutes(5);
  // A member, or the store, is given up when it misses more heartbeats in a row than this.
  Duration heartbeat_interval = std::chrono::seconds(1);
  unsigned tolerated_misses = 10;

  // Up to 4 KiB for the other members, such as the address of this one's RPC server.
  std::string info{};
  // Runs on the group's own thread, one event at a time, until shutdown() begins.
  std::function<void(const GroupEvent&)> on_event{};
  // Whether calls that wait on the thread that called connect() progress the worker, as peers may need.
  // Turn it off if another thread uses the worker.
  bool progress_worker = true;
};

// Its construction, connect(), endpoint() and destruction use the worker, and belong on that one's thread.
// Any thread may make the other calls.
class Group {
 public:
  enum class State : uint8_t { kNotConnected, kConnected, kShuttingDown, kClosed };

  static constexpr unsigned kMaxSize = 65536;
  static constexpr size_t kMaxKey = 1024, kMaxValue = size_t{1} << 20;

  explicit Group(Worker& worker, GroupOptions options = {});
  Group(Group&&) noexcept;
  Group& operator=(Group&&) noexcept;
  // Without shutdown(), the others see this member as lost.
  ~Group();

  // Returns once every member has joined. After a failure it may be tried again.
  Status connect();
  State state() const;

  // These five answer from the time of connect() on, even when the group is closed.
  unsigned rank() const;
  unsigned size() const;
  uint64_t session() const;
  // The topology of the whole job, by rank.
  std::vector<Member> members() const;
  // Made on first use. A rank's pointer lasts as long as the group. After a replacement, or a failure of
  // the connection, the next call for the rank puts a new one in its place.
  Result<Endpoint*> endpoint(unsigned rank);

  Status set(std::string_view key, Bytes value);
  // Waits until the key has been set.
  Result<std::string> get(std::string_view key, Duration timeout);
  // Waits for every member, and fails while one is lost. After a failure, the next call resumes the same round.
  Status barrier(std::string_view name, Duration timeout);
  // True in exactly one process of the session: the first to ask about this name. It does not wait for the others.
  Result<bool> elect(std::string_view name);

  // A barrier, after which the group is closed whatever the result.
  Status shutdown(Duration timeout);

 private:
  class Core;

  std::unique_ptr<Core> core_;
};

}  // namespace sluice
#pragma GCC visibility pop
