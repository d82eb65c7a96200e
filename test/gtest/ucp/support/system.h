// What the tests need from the operating system: descriptors, mappings, threads, the environment and stderr.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>

namespace api_test {

constexpr size_t kKiB = size_t{1} << 10;
constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGiB = size_t{1} << 30;

struct Pinned {
  Pinned() = default;
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
};

bool on_valgrind();
// A loop count or size, cut down under Valgrind.
size_t scaled(size_t count);
// SLUICE_TEST_SEED, or else 1. It is printed.
uint64_t test_seed();
// Returns the result of a system call, and ends the test if it is negative.
int checked(long result, const char* call);

size_t open_descriptors();
size_t memory_mappings();
bool readable(int fd, int timeout_ms = 0);

// Runs body(0) ... body(count - 1) at once and joins them. An exception fails the test.
void in_threads(size_t count, const std::function<void(size_t)>& body);
// Turns an exception into a test failure, where GoogleTest is not there to catch it.
void report_exceptions(const std::function<void()>& body);
// What `print` writes to a stream that has no descriptor, as in Open MPI.
std::string printed(const std::function<void(FILE*)>& print);

class Fd : Pinned {
 public:
  explicit Fd(int fd) : fd_(checked(fd, "opening a descriptor")) {}
  ~Fd();
  operator int() const { return fd_; }

 private:
  int fd_;
};

// Private anonymous pages.
class Pages : Pinned {
 public:
  explicit Pages(size_t size, int protection = PROT_READ | PROT_WRITE);
  ~Pages() { munmap(data_, size_); }
  uint8_t* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  uint8_t* data_;
  size_t size_;
};

class ScopedEnv : Pinned {
 public:
  ScopedEnv(const char* name, const char* value);
  ~ScopedEnv();

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

// What is not taken is shown only if the test fails.
class StderrCapture : Pinned {
 public:
  StderrCapture();
  ~StderrCapture();
  // What was written since the previous call.
  std::string take();

 private:
  Fd original_;
  Fd file_;
  off_t offset_ = 0;
};

}  // namespace api_test
