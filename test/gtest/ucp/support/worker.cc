// Contexts, workers, endpoints and progress.
#include "worker.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <sstream>

#include "ib/real_devices.h"

void PrintTo(ucs_status_t status, std::ostream* out) { *out << "status " << static_cast<int>(status); }

namespace api_test {
namespace {

using Clock = std::chrono::steady_clock;

thread_local std::vector<ucp_worker_h> driven;

// The lines of the tests' own source that have led here, innermost first.
std::string callers() {
  std::array<void*, 48> frames{};
  Dl_info program{}, place{};
  dladdr(reinterpret_cast<void*>(&callers), &program);
  std::ostringstream command;
  command << "addr2line -e /proc/" << getpid() << "/exe" << std::hex;
  for (void* frame : std::span(frames.data(), backtrace(frames.data(), frames.size()))) {
    if (dladdr(frame, &place) != 0 && place.dli_fbase == program.dli_fbase)
      command << ' ' << static_cast<char*>(frame) - static_cast<char*>(program.dli_fbase) - 1;
  }
  command << " | grep -o '/test/[^ ]*' | uniq";
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.str().c_str(), "r"), pclose);
  std::string lines(4 * kKiB, '\0');
  lines.resize(output ? fread(lines.data(), 1, lines.size(), output.get()) : 0);
  return lines;
}

}  // namespace

void require(ucs_status_t status, const char* call) {
  if (status != UCS_OK) throw ErrorStatus(std::string(call) + " gave " + testing::PrintToString(status));
}

const char* name_of(Transport transport) {
  static constexpr const char* kNames[] = {"self", "shm", "tcp", "all", "rc", "ud"};
  return kNames[static_cast<int>(transport)];
}

testing::internal::ParamGenerator<Transport> with_rdma(std::vector<Transport> transports, bool wanted) {
  if (wanted && next_rdma_port != nullptr) transports.insert(transports.end(), {Transport::kRc, Transport::kUd});
  return testing::ValuesIn(transports);
}

testing::internal::ParamGenerator<Transport> every_transport() {
  return with_rdma({Transport::kSelf, Transport::kShm, Transport::kTcp});
}

testing::internal::ParamGenerator<Transport> transports_between_workers() {
  return with_rdma({Transport::kShm, Transport::kTcp});
}

testing::internal::ParamGenerator<Transport> remote_transports() {
  return with_rdma({Transport::kShm, Transport::kTcp}, test_verbs::on_real_devices());
}

std::string transport_suffix(const testing::TestParamInfo<Transport>& info) { return name_of(info.param); }

Config::Config(Transport choice) : transport(choice), settings{{"TLS", name_of(choice)}} {
  context.field_mask = UCP_PARAM_FIELD_FEATURES;
  context.features =
      UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64;
}

Config Config::with(const char* name, const char* value) const {
  Config changed = *this;
  changed.settings.emplace_back(name, value);
  return changed;
}

Config Config::with_errors(ucp_err_handling_mode_t mode) const {
  Config changed = *this;
  changed.errors = mode;
  return changed;
}

Config Config::with_wakeup() const {
  Config changed = *this;
  changed.context.features |= UCP_FEATURE_WAKEUP;
  return changed;
}

Config Config::with_threads(ucs_thread_mode_t mode) const {
  Config changed = *this;
  changed.context.field_mask |= UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  changed.context.mt_workers_shared = 1;
  changed.worker.field_mask |= UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  changed.worker.thread_mode = mode;
  return changed;
}

Settings read_settings(const char* prefix) {
  ucp_config_t* settings = nullptr;
  require(ucp_config_read(prefix, nullptr, &settings), "ucp_config_read");
  return {settings, ucp_config_release};
}

Context make_context(const Config& config) {
  const Settings settings = read_settings();
  const std::string device = is_rdma(config.transport) ? next_rdma_port() : "lo";
  require(ucp_config_modify(settings.get(), "NET_DEVICES", device.c_str()), "ucp_config_modify");
  for (const auto& [name, value] : config.settings) {
    require(ucp_config_modify(settings.get(), name.c_str(), value.c_str()), "ucp_config_modify");
  }
  ucp_context_h context = nullptr;
  require(ucp_init(&config.context, settings.get(), &context), "ucp_init");
  return {context, ucp_cleanup};
}

Worker::Worker(const Config& config, Context context) : context_(std::move(context)), error_mode_(config.errors) {
  require(ucp_worker_create(context_.get(), &config.worker, &handle_), "ucp_worker_create");
  driven.push_back(handle_);
}

Worker::~Worker() {
  std::erase(driven, handle_);
  ucp_worker_destroy(handle_);
}

ucp_worker_attr_t Worker::query(uint64_t fields) const {
  ucp_worker_attr_t attr{};
  attr.field_mask = fields;
  require(ucp_worker_query(handle_, &attr), "ucp_worker_query");
  return attr;
}

Bytes Worker::address() const {
  const ucp_worker_attr_t attr = query(UCP_WORKER_ATTR_FIELD_ADDRESS);
  Bytes copy = copy_of(view(attr.address, attr.address_length));
  ucp_worker_release_address(handle_, attr.address);
  return copy;
}

Driving::Driving(std::initializer_list<ucp_worker_h> workers) : previous_(std::exchange(driven, workers)) {}

Driving::~Driving() { driven.swap(previous_); }

int deadline_ms(int seconds) { return seconds * (on_valgrind() ? 10'000 : 1'000); }

unsigned progress() {
  unsigned events = 0;
  for (ucp_worker_h worker : driven) events += ucp_worker_progress(worker);
  return events;
}

void progress_until(const Condition& done, int seconds) {
  const auto deadline = Clock::now() + std::chrono::milliseconds(deadline_ms(seconds));
  for (unsigned idle = 0; !done();) {
    if (Clock::now() > deadline) throw std::runtime_error("gave up waiting at the deadline, in\n" + callers());
    idle = progress() == 0 ? idle + 1 : 0;
    // Peers and service threads may need this core. A yield would give away a whole time slice.
    if (idle % 64 == 63) usleep(50);
  }
}

void settle() {
  const auto end = Clock::now() + std::chrono::milliseconds(10);
  int rounds = 0;
  progress_until([&] { return ++rounds > 200 && Clock::now() > end; });
}

ucp_ep_params_t to_address(const void* address) {
  ucp_ep_params_t params{};
  params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
  params.address = static_cast<const ucp_address_t*>(address);
  return params;
}

Endpoint::Endpoint(const Worker& worker, ucp_ep_params_t params) {
  if (worker.error_mode() == UCP_ERR_HANDLING_MODE_PEER) {
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.arg = this;
    params.err_handler.cb = [](void* arg, ucp_ep_h ep, ucs_status_t status) {
      auto* self = static_cast<Endpoint*>(arg);
      EXPECT_EQ(ep, self->handle_) << "error handler ran inside ucp_ep_create, or after the close";
      EXPECT_LT(status, UCS_OK);
      EXPECT_EQ(++self->failures, 1) << "error handler ran again";
      if (self->on_failure) self->on_failure();
    };
  }
  ucp_ep_h created = nullptr;
  require(ucp_ep_create(worker, &params, &created), "ucp_ep_create");
  handle_ = created;
}

Endpoint::~Endpoint() {
  if (handle_ == nullptr) return;
  // Forced, because the peer may be gone. If the library refuses, destroying the worker frees the endpoint.
  ucs_status_ptr_t request = ucp_ep_close_nb(handle_, UCP_EP_CLOSE_MODE_FORCE);
  if (UCS_PTR_IS_PTR(request)) ucp_request_free(request);
}

ucp_ep_attr_t Endpoint::query(uint64_t fields) const {
  ucp_ep_attr_t attr{};
  attr.field_mask = fields;
  require(ucp_ep_query(handle_, &attr), "ucp_ep_query");
  return attr;
}

std::vector<std::string> Endpoint::transports() const {
  ucp_transport_entry_t entries[8]{};
  ucp_ep_attr_t attr{};
  attr.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS;
  attr.transports = {entries, std::size(entries), sizeof(entries[0])};
  require(ucp_ep_query(handle_, &attr), "ucp_ep_query");
  std::vector<std::string> names;
  for (const ucp_transport_entry_t& entry : std::span(entries, attr.transports.num_entries)) {
    EXPECT_NE(entry.device_name, nullptr);
    names.emplace_back(entry.transport_name);
  }
  return names;
}

void Endpoint::wait_for_failure() const {
  progress_until([this] { return failures > 0; });
}

Pair::Pair(const Config& config)
    : second_(config.transport == Transport::kSelf ? nullptr : std::make_unique<Worker>(config)),
      sender(config),
      receiver(second_ ? *second_ : sender),
      ep(sender, receiver.address()) {}

}  // namespace api_test
