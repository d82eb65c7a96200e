// What the tests of libsluice share: child processes, ports, and ways to wait for other threads.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sluice/group.hpp>
#include <sluice/rpc.hpp>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

namespace sluice::test {

using namespace std::chrono_literals;

// Only a failing test waits this long.
constexpr Duration kPatience = 30s;

using Strings = std::vector<std::string>;

// For a Status or a Result.
template <typename Outcome>
testing::AssertionResult is(const Outcome& outcome, ucs_status_t code, std::string_view words = "") {
  Status status;
  if constexpr (std::is_same_v<Outcome, Status>) {
    status = outcome;
  } else {
    status = outcome.status();
  }
  if (status.code() == code && status.message().find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the status is " << int{status.code()} << ", " << status.message();
}

bool eventually(const std::function<bool()>& condition);
std::string random_bytes(size_t size, unsigned seed = 1);
Worker make_worker(const Settings& settings = {});
// Runs `body` for each number on a thread of its own.
void in_parallel(unsigned count, const std::function<void(unsigned)>& body);

// Carries values between threads.
template <typename T>
class Mailbox {
 public:
  void put(T value) {
    const std::lock_guard held(mutex_);
    values_.push_back(std::move(value));
    filled_.notify_all();
  }

  T take() {
    std::unique_lock held(mutex_);
    if (!filled_.wait_for(held, kPatience, [this] { return !values_.empty(); })) throw std::runtime_error("no mail");
    T value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

  size_t size() {
    const std::lock_guard held(mutex_);
    return values_.size();
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<T> values_;
};

// A loopback port that nobody else is given, and at which a server may listen.
class Port {
 public:
  Port();
  Port(const Port&) = delete;
  ~Port();
  const std::string& address() const { return address_; }

 private:
  int socket_;
  std::string address_;
};

class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  Variable(const Variable&) = delete;
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

// A program whose standard input and output are a socket, and which dies with this object or this process.
class Process {
 public:
  explicit Process(const Strings& command, const Strings& variables = {});
  Process(const Process&) = delete;
  ~Process();

  std::string read_line() const;
  std::string read_all(Duration patience = kPatience) const;
  // And then ends the input.
  void write_all(std::string_view input) const;
  // The exit status.
  int wait();
  void kill();
  void stop() const;
  void resume() const { ::kill(pid_, SIGCONT); }
  // The states of its RPC threads, and how often they have been scheduled.
  std::string activity() const;

 private:
  size_t read(char* buffer, size_t size, Duration patience) const;

  pid_t pid_ = 0;
  int socket_ = -1;
};

// The command that runs a role of this program: the body of a child process.
Strings role(const char* name, Strings arguments = {});
using Role = void (*)(const Strings& arguments);
bool add_role(const char* name, Role body);
std::string example(const char* name);

// Runs each test on shared memory and on TCP, or else on the transport in SLUICE_TEST_TLS.
class OnEachTransport : public testing::TestWithParam<std::string> {
 protected:
  static Settings settings() { return {{"TLS", GetParam()}}; }
  static Strings variables() { return {"UCX_TLS=" + GetParam()}; }
};

inline Strings transport_names() {
  const char* chosen = getenv("SLUICE_TEST_TLS");
  return chosen != nullptr ? Strings{chosen} : Strings{"shm", "tcp"};
}
inline auto transports() { return testing::ValuesIn(transport_names()); }
inline std::string name_of(const testing::TestParamInfo<std::string>& info) { return info.param; }

// A real etcd on loopback, with its data in a directory of its own.
class Etcd {
 public:
  explicit Etcd(Strings arguments = {}, const std::string& scheme = "http");
  ~Etcd();

  const std::string& url() const { return url_; }
  const std::string& peer_url() const { return peer_url_; }
  void start(const std::string& cluster = "");
  Process& process() { return *process_; }
  // Through the gateway, with curl. Returns the response.
  std::string post(const std::string& path, const std::string& json, const Strings& curl_arguments = {}) const;
  void await_health(const Strings& curl_arguments = {}) const;

 private:
  Port client_port_, peer_port_;
  std::string directory_, url_, peer_url_;
  Strings arguments_;
  std::optional<Process> process_;
};

std::string make_directory();

}  // namespace sluice::test
