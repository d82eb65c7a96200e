// Owners of contexts, workers and endpoints, and the loops that progress them.
// A failed step or a missed deadline throws, which GoogleTest reports as a failure of the running test.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "buffers.h"

void PrintTo(ucs_status_t status, std::ostream* out);

namespace api_test {

struct ErrorStatus : std::runtime_error {
  using std::runtime_error::runtime_error;
};
// Throws ErrorStatus unless `status` is UCS_OK.
void require(ucs_status_t status, const char* call);

enum class Transport : uint8_t { kSelf, kShm, kTcp, kAll, kRc, kUd };
const char* name_of(Transport transport);
inline bool is_rdma(Transport transport) { return transport == Transport::kRc || transport == Transport::kUd; }
inline bool maps_peer_memory(Transport transport) { return transport != Transport::kTcp && !is_rdma(transport); }

// Set by a program that has RDMA devices, the test device or real ones. Gives each context the port after the last's.
inline std::string (*next_rdma_port)() = nullptr;

// Base of the suites that run once for each transport.
using TransportTest = testing::TestWithParam<Transport>;
// Adds RC and UD, if the program has them.
testing::internal::ParamGenerator<Transport> with_rdma(std::vector<Transport> transports, bool wanted = true);
testing::internal::ParamGenerator<Transport> every_transport();
testing::internal::ParamGenerator<Transport> transports_between_workers();
// Those that also join processes, which the test device does not.
testing::internal::ParamGenerator<Transport> remote_transports();
std::string transport_suffix(const testing::TestParamInfo<Transport>& info);

// How to make a context, its workers and their endpoints. The network is loopback alone, or one RDMA port.
struct Config {
  Config(Transport choice);
  Config with(const char* name, const char* value) const;
  Config with_rendezvous() const { return with("RNDV_THRESH", "1024"); }
  Config without_rendezvous() const { return with("RNDV_THRESH", "inf"); }
  Config with_errors(ucp_err_handling_mode_t mode = UCP_ERR_HANDLING_MODE_PEER) const;
  // For a peer that is killed: on an RDMA fabric, only silence tells of that.
  Config with_short_patience() const { return is_rdma(transport) ? with("PEER_TIMEOUT", "3s") : *this; }
  Config with_wakeup() const;
  Config with_threads(ucs_thread_mode_t mode) const;

  Transport transport;
  std::vector<std::pair<std::string, std::string>> settings;
  ucp_params_t context{};
  ucp_worker_params_t worker{};
  ucp_err_handling_mode_t errors = UCP_ERR_HANDLING_MODE_NONE;
};

using Settings = std::unique_ptr<ucp_config_t, decltype(&ucp_config_release)>;
Settings read_settings(const char* prefix = nullptr);
using Context = std::shared_ptr<ucp_context>;
Context make_context(const Config& config);

// A worker is progressed by every wait of the thread that made it.
class Worker : Pinned {
 public:
  explicit Worker(const Config& config) : Worker(config, make_context(config)) {}
  Worker(const Config& config, Context context);
  ~Worker();
  operator ucp_worker_h() const { return handle_; }
  ucp_context_h context() const { return context_.get(); }
  ucp_err_handling_mode_t error_mode() const { return error_mode_; }
  ucp_worker_attr_t query(uint64_t fields) const;
  Bytes address() const;

 private:
  Context context_;
  ucp_err_handling_mode_t error_mode_;
  ucp_worker_h handle_ = nullptr;
};

// Within its scope, this thread's waits progress exactly the given workers.
class Driving : Pinned {
 public:
  Driving(std::initializer_list<ucp_worker_h> workers);
  ~Driving();

 private:
  std::vector<ucp_worker_h> previous_;
};

constexpr int kDeadlineSeconds = 20;
using Condition = std::function<bool()>;
int deadline_ms(int seconds = kDeadlineSeconds);
unsigned progress();
void progress_until(const Condition& done, int seconds = kDeadlineSeconds);
// Progresses for a moment, before a check that something has not happened.
void settle();

ucp_ep_params_t to_address(const void* address);

class Endpoint : Pinned {
 public:
  Endpoint(const Worker& worker, ucp_ep_params_t params);
  Endpoint(const Worker& worker, const Bytes& address) : Endpoint(worker, to_address(address.data())) {}
  ~Endpoint();
  operator ucp_ep_h() const { return handle_; }
  // Gives up ownership, for a test that closes the endpoint itself.
  ucp_ep_h release() { return std::exchange(handle_, nullptr); }
  ucp_ep_attr_t query(uint64_t fields) const;
  std::vector<std::string> transports() const;
  void wait_for_failure() const;

  // The error handler is installed in error mode PEER only.
  int failures = 0;
  std::function<void()> on_failure;

 private:
  ucp_ep_h handle_ = nullptr;
};

// Two workers in this process and an endpoint from one to the other. With `self` they are the same worker.
class Pair : Pinned {
  std::unique_ptr<Worker> second_;

 public:
  explicit Pair(const Config& config);

  Worker sender;
  Worker& receiver;
  Endpoint ep;
};

}  // namespace api_test
