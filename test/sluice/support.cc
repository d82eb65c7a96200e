#include "test/sluice/support.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>
#include <fstream>
#include <random>

namespace sluice::test {
namespace {

template <typename T>
T checked(T result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

std::map<std::string, Role>& roles() {
  static std::map<std::string, Role> all;
  return all;
}

std::vector<char*> pointers_to(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

std::string random_bytes(size_t size, unsigned seed) {
  // A prime period shows any misplaced piece, and is quick to make under a sanitizer.
  std::string period(1009, '\0'), bytes;
  std::generate(period.begin(), period.end(), std::minstd_rand(seed));
  while (bytes.size() < size) bytes += period;
  return bytes.substr(0, size);
}

Worker make_worker(const Settings& settings) {
  return Context::create({.settings = settings})->create_worker().value();
}

void in_parallel(unsigned count, const std::function<void(unsigned)>& body) {
  std::vector<std::thread> threads(count);
  for (unsigned i = 0; i < count; ++i) threads[i] = std::thread([&, i] { EXPECT_NO_THROW(body(i)); });
  for (std::thread& thread : threads) thread.join();
}

Port::Port() : socket_(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")) {
  const int yes = 1;
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  checked(bind(socket_, reinterpret_cast<sockaddr*>(&address), size), "bind");
  checked(setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes), "setsockopt");
  checked(getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  address_ = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
}

Port::~Port() { close(socket_); }

Process::Process(const Strings& command, const Strings& variables) {
  const Strings whole = Strings{"/usr/bin/env"} + variables + command;
  const std::vector<char*> arguments = pointers_to(whole);
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "socketpair");
  pid_ = checked(fork(), "fork");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDIN_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    execv(arguments[0], arguments.data());
    _exit(127);
  }
  close(ends[1]);
  socket_ = ends[0];
}

Process::~Process() {
  kill();
  close(socket_);
}

size_t Process::read(char* buffer, size_t size, Duration patience) const {
  pollfd wanted{socket_, POLLIN, 0};
  if (poll(&wanted, 1, static_cast<int>(patience / 1ms)) != 1) throw std::runtime_error("a child process is silent");
  return std::max<ssize_t>(::read(socket_, buffer, size), 0);
}

std::string Process::read_line() const {
  std::string line;
  for (char next = 0; read(&next, 1, kPatience) == 1; line += next) {
    if (next == '\n') return line;
  }
  throw std::runtime_error("a child process has ended");
}

std::string Process::read_all(Duration patience) const {
  std::string all;
  char piece[65536];
  while (const size_t size = read(piece, sizeof piece, patience)) all.append(piece, size);
  return all;
}

void Process::write_all(std::string_view input) const {
  while (!input.empty()) input.remove_prefix(checked(send(socket_, input.data(), input.size(), MSG_NOSIGNAL), "send"));
  shutdown(socket_, SHUT_WR);
}

int Process::wait() {
  int status = 0;
  if (!eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; })) return -1;
  pid_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void Process::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

void Process::stop() const {
  ::kill(pid_, SIGSTOP);
  waitpid(pid_, nullptr, WUNTRACED);
}

std::string Process::activity() const {
  std::string all;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/" + std::to_string(pid_) + "/task")) {
    std::ifstream status(thread.path() / "status");
    std::string line;
    if (!std::getline(status, line) || !(line.ends_with("sluice-server") || line.ends_with("sluice-client"))) continue;
    while (std::getline(status, line)) {
      if (line.starts_with("State:") || line.find("ctxt_switches") != std::string::npos) all += line;
    }
  }
  return all;
}

Strings role(const char* name, Strings arguments) {
  arguments.insert(arguments.begin(), {std::filesystem::read_symlink("/proc/self/exe"), "--role", name});
  return arguments;
}

bool add_role(const char* name, Role body) { return roles().emplace(name, body).second; }

std::string example(const char* name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../../examples" / name;
}

std::string make_directory() {
  std::string name = std::filesystem::temp_directory_path() / "sluice-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make a directory");
  return name;
}

Etcd::Etcd(Strings arguments, const std::string& scheme)
    : directory_(make_directory()),
      url_(scheme + "://" + client_port_.address()),
      peer_url_("http://" + peer_port_.address()),
      arguments_(std::move(arguments)) {}

Etcd::~Etcd() {
  process_.reset();
  std::filesystem::remove_all(directory_);
}

// Each member of a cluster is named by its peer URL.
void Etcd::start(const std::string& cluster) {
  process_.emplace(Strings{"etcd", "--name=" + peer_url_, "--data-dir=" + directory_ + "/data",
                           "--listen-client-urls=" + url_, "--advertise-client-urls=" + url_,
                           "--listen-peer-urls=" + peer_url_, "--initial-advertise-peer-urls=" + peer_url_,
                           "--initial-cluster=" + (cluster.empty() ? peer_url_ + "=" + peer_url_ : cluster),
                           "--heartbeat-interval=20", "--election-timeout=200", "--bcrypt-cost=4", "--logger=zap",
                           "--log-outputs=" + directory_ + "/log"} +
                   arguments_);
}

std::string Etcd::post(const std::string& path, const std::string& json, const Strings& curl_arguments) const {
  return Process(Strings{"curl", "-qs", "-m10", "--noproxy", "*", "-d", json, url_ + "/v3/" + path} + curl_arguments)
      .read_all();
}

void Etcd::await_health(const Strings& curl_arguments) const {
  if (!eventually([&] {
        return post("kv/range", R"({"key":"AA=="})", curl_arguments).find("revision") != std::string::npos;
      })) {
    throw std::runtime_error("etcd has not started; Debian's etcd-server and curl are needed");
  }
}

// Most of the tests' time is spent waiting for heartbeats and leases, so several run at once.
int run_in_shards() {
  constexpr int kShards = 4;
  std::deque<Process> shards;
  for (int i = 0; i < kShards; ++i) {
    shards.emplace_back(
        Strings{std::filesystem::read_symlink("/proc/self/exe")},
        Strings{"GTEST_TOTAL_SHARDS=" + std::to_string(kShards), "GTEST_SHARD_INDEX=" + std::to_string(i)});
  }
  bool failed = false;
  for (Process& shard : shards) {
    std::cout << shard.read_all(10 * kPatience) << std::flush;
    failed |= shard.wait() != 0;
  }
  return failed ? 1 : 0;
}

}  // namespace sluice::test

int main(int argc, char** argv) {
  if (argc >= 3 && argv[1] == std::string("--role"))
    return sluice::test::roles().at(argv[2])({argv + 3, argv + argc}), 0;
  // The tests may themselves be running in a job, whose store they must leave alone.
  for (char** variable = environ; *variable != nullptr;) {
    const std::string name(*variable, std::strcspn(*variable, "="));
    const bool of_a_job = (name.starts_with("SLUICE_") && !name.starts_with("SLUICE_TEST")) ||
                          name.starts_with("SLURM_") || name.starts_with("PMI_") || name.starts_with("OMPI_") ||
                          name.starts_with("ETCD_") || name == "RANK";
    variable = of_a_job ? (unsetenv(name.c_str()), environ) : variable + 1;
  }
  if (const char* chosen = getenv("SLUICE_TEST_TLS")) setenv("UCX_TLS", chosen, 1);
  if (argc == 1 && getenv("GTEST_TOTAL_SHARDS") == nullptr) return sluice::test::run_in_shards();
#ifdef __SANITIZE_THREAD__
  // These move megabytes, which takes ThreadSanitizer long and shows it nothing new.
  if (getenv("SLUICE_TEST_LONG") == nullptr && GTEST_FLAG_GET(filter) == "*") {
    GTEST_FLAG_SET(
        filter,
        "-*KeepValues*/etcd:*FullWindow*:*MovesBulk*:*CutsOff*:*PostsMessages*:*Unread*:*IsStuck*:*MidTransfer/"
        "shm:SecureEtcd.*");
  }
#endif
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
