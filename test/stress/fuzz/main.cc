// usage: fuzzer                                   lists the targets
//        fuzzer TARGET DIRECTORY [-OPTION...]     adds the target's seeds to that corpus, and fuzzes it with libFuzzer
//        fuzzer TARGET FILE...                    replays saved inputs
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "target.h"
#include "ucs/log/sink.h"

namespace fuzz {
namespace {

std::vector<const Target*>& all_targets() {
  static std::vector<const Target*> targets;
  return targets;
}

const Target* chosen_target = nullptr;

}  // namespace

Target::Target(std::string_view title, std::vector<Data> (*make_seeds)(), void (*run_input)(ucs::Bytes))
    : name(title), seeds(make_seeds), run(run_input) {
  all_targets().push_back(this);
}

void require(bool holds, const char* rule) {
  if (holds) return;
  fmt::print(stderr, "broken: {}\n", rule);
  std::abort();
}

void touch(ucs::Bytes bytes) { const Data copy(bytes.begin(), bytes.end()); }

Data overlay(ucs::Bytes real, ucs::Bytes flips) {
  Data result(flips.begin(), flips.end());
  for (size_t i = 0; i < std::min(real.size(), flips.size()); ++i) result[i] ^= real[i];
  return result;
}

void Listening::on_record(uct::Kind /*kind*/, uint64_t /*word*/, ucs::Bytes payload) {
  require(!failed, "no record follows a failure");
  touch(payload);
}

void Listening::on_failure(ucs_status_t status, std::string_view reason) {
  require(!std::exchange(failed, true) && status < UCS_OK && !reason.empty(), "a lane fails once, and says why");
}

ucp_context_h make_context(const char* transports, const char* budget) {
  ucp_config_t* config = nullptr;
  ucp_context_h context = nullptr;
  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES;
  params.features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64;
  require(
      ucp_config_read(nullptr, nullptr, &config) == UCS_OK && ucp_config_modify(config, "TLS", transports) == UCS_OK &&
          ucp_config_modify(config, "NET_DEVICES", "lo") == UCS_OK &&
          ucp_config_modify(config, "MAX_UNEXPECTED", budget) == UCS_OK &&
          ucp_config_modify(config, "LOG_LEVEL", "fatal") == UCS_OK && ucp_init(&params, config, &context) == UCS_OK,
      "a context can be made");
  ucp_config_release(config);
  return context;
}

ucp_worker_h make_worker(ucp_context_h context) {
  const ucp_worker_params_t params{};
  ucp_worker_h worker = nullptr;
  require(ucp_worker_create(context, &params, &worker) == UCS_OK, "a worker can be made");
  return worker;
}

}  // namespace fuzz

// A length from a peer may be any, and the library must survive its refusal. The sanitizer's own would end the run.
void* operator new(size_t size) {
  void* block = size <= size_t{32} << 20 ? std::malloc(size) : nullptr;
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(size); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// The peer is this very process, so a copy to a wild address would damage the fuzzer.
ssize_t process_vm_writev(pid_t /*pid*/, const iovec* /*lvec*/, unsigned long /*liovcnt*/, const iovec* /*rvec*/,
                          unsigned long /*riovcnt*/, unsigned long /*flags*/) noexcept {
  errno = EFAULT;
  return -1;
}

int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace fuzz;
  char** words = *argv;
  for (const Target* target : all_targets()) {
    if (*argc == 1) fmt::print("{}\n", target->name);
    if (*argc > 2 && target->name == words[1]) chosen_target = target;
  }
  if (*argc == 1) std::exit(0);
  require(chosen_target != nullptr, "the arguments are a target, and a directory or files");
  ucs::log::set_level(UCS_LOG_LEVEL_FATAL);
  if (struct stat facts{}; stat(words[2], &facts) == 0 && S_ISDIR(facts.st_mode)) {
    size_t number = 0;
    for (const Data& seed : chosen_target->seeds()) {
      std::ofstream(fmt::format("{}/seed-{}", words[2], number++))
          << std::string_view(reinterpret_cast<const char*>(seed.data()), seed.size());
    }
  }
  words[1] = words[0];
  ++*argv;
  --*argc;
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::chosen_target->run(ucs::bytes_at(data, size));
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
