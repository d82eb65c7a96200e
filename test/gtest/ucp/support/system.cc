// Operating-system helpers for the tests.
#include "system.h"

#include <dirent.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <memory>
#include <system_error>
#include <thread>
#include <vector>

#include "checker.h"

[[gnu::weak]] void set_sanitizer_report_fd(void* fd) asm("__sanitizer_set_report_fd");

namespace api_test {
namespace {

// A sanitizer's report must not vanish into a capture when it ends the process.
void report_sanitizer_findings_to(intptr_t fd) {
  if (set_sanitizer_report_fd != nullptr) set_sanitizer_report_fd(reinterpret_cast<void*>(fd));
}

}  // namespace

bool on_valgrind() { return runs_on_valgrind(); }

size_t scaled(size_t count) { return on_valgrind() ? std::max<size_t>(count / 20, 2) : count; }

uint64_t test_seed() {
  const char* given = getenv("SLUICE_TEST_SEED");
  const std::string seed = given != nullptr ? given : "1";
  printf("SLUICE_TEST_SEED=%s\n", seed.c_str());
  return std::stoull(seed);
}

int checked(long result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return static_cast<int>(result);
}

size_t open_descriptors() {
  DIR* directory = opendir("/proc/self/fd");
  if (directory == nullptr) throw std::system_error(errno, std::generic_category(), "opendir");
  size_t count = 0;
  while (readdir(directory) != nullptr) ++count;
  closedir(directory);
  return count;
}

size_t memory_mappings() {
  std::ifstream maps("/proc/self/maps");
  size_t count = 0;
  // Only shared mappings: allocators and sanitizers add private ones as they please.
  for (std::string line; std::getline(maps, line);) count += line[line.find(' ') + 4] == 's' ? 1 : 0;
  return count;
}

bool readable(int fd, int timeout_ms) {
  pollfd entry{fd, POLLIN, 0};
  return checked(poll(&entry, 1, timeout_ms), "poll") == 1;
}

void report_exceptions(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

void in_threads(size_t count, const std::function<void(size_t)>& body) {
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (size_t i = 0; i < count; ++i) threads.emplace_back(report_exceptions, [&body, i] { body(i); });
  for (std::thread& thread : threads) thread.join();
}

std::string printed(const std::function<void(FILE*)>& print) {
  char* text = nullptr;
  size_t size = 0;
  FILE* stream = open_memstream(&text, &size);
  print(stream);
  checked(fclose(stream), "fclose");
  const std::unique_ptr<char, decltype(&free)> owner(text, free);
  return {text, size};
}

Fd::~Fd() { ::close(fd_); }

Pages::Pages(size_t size, int protection)
    : data_(static_cast<uint8_t*>(mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))), size_(size) {
  if (data_ == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
}

ScopedEnv::ScopedEnv(const char* name, const char* value) : name_(name) {
  if (const char* previous = getenv(name)) previous_ = previous;
  setenv(name, value, 1);
}

ScopedEnv::~ScopedEnv() { previous_ ? setenv(name_, previous_->c_str(), 1) : unsetenv(name_); }

StderrCapture::StderrCapture() : original_(dup(STDERR_FILENO)), file_(memfd_create("stderr", MFD_CLOEXEC)) {
  checked(dup2(file_, STDERR_FILENO), "dup2");
  report_sanitizer_findings_to(original_);
}

StderrCapture::~StderrCapture() {
  dup2(original_, STDERR_FILENO);
  report_sanitizer_findings_to(STDERR_FILENO);
  if (testing::Test::HasFailure() || std::uncaught_exceptions() > 0) std::cerr << take();
}

std::string StderrCapture::take() {
  std::string text(64 * kKiB, '\0');
  text.resize(checked(pread(file_, text.data(), text.size(), offset_), "pread"));
  offset_ += static_cast<off_t>(text.size());
  return text;
}

}  // namespace api_test
