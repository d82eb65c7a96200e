// What the benchmarks share: a peer process, timing, and the cases on which the two RPC systems are compared.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

inline void require(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

// A forked process that lives as long as this object. It gives one short text to its parent.
class Peer {
 public:
  using Tell = std::function<void(const std::string&)>;

  explicit Peer(const std::function<void(const Tell&)>& body) {
    int ends[2];
    require(pipe(ends) == 0 && fflush(nullptr) == 0 && (pid_ = fork()) >= 0, "cannot start a process");
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      body([&](const std::string& text) { require(write(ends[1], text.data(), text.size()) > 0, "no parent"); });
      while (true) pause();
    }
    close(ends[1]);
    pipe_ = ends[0];
  }
  Peer(const Peer&) = delete;
  ~Peer() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
    close(pipe_);
  }

  std::string hear() const {
    char text[4096];
    const ssize_t size = read(pipe_, text, sizeof text);
    require(size > 0, "a peer process has failed");
    return {text, static_cast<size_t>(size)};
  }

 private:
  pid_t pid_ = 0;
  int pipe_ = -1;
};

inline double seconds_for(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

// The median over nine rounds, each of about 50 ms. `run` does the given number of operations.
inline double seconds_each(const std::function<void(size_t)>& run) {
  size_t count = 64;
  run(count);
  while (seconds_for([&] { run(count); }) < 0.04) count *= 2;
  std::vector<double> rounds(9);
  for (double& round : rounds) round = seconds_for([&] { run(count); }) / static_cast<double>(count);
  return median(rounds);
}

constexpr size_t kSmall = 32;
constexpr size_t kLarge = size_t{1} << 20;
constexpr size_t kSmallWindow = 64;
constexpr size_t kLargeWindow = 4;

// Each does a number of calls.
struct RpcCases {
  std::function<void(size_t)> one_by_one, pipelined, upload, download;
};

inline void report(const char* system, const RpcCases& cases) {
  const double latency = seconds_each(cases.one_by_one);
  const double pipelined = seconds_each(cases.pipelined);
  const double upload = seconds_each(cases.upload);
  const double download = seconds_each(cases.download);
  std::printf("%-22s %7.2f us a call  %10.0f calls/s  %6.2f GB/s up  %6.2f GB/s down\n", system, latency * 1e6,
              1 / pipelined, kLarge / upload / 1e9, kLarge / download / 1e9);
}

}  // namespace bench
