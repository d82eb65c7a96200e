// sluice doctor: tries each transport in a process of its own, and reads what the library logged meanwhile.
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <set>

#include "tools/common/arguments.h"
#include "tools/common/handles.h"
#include "tools/common/json.h"
#include "tools/common/station.h"
#include "tools/sluice/commands.h"
#include "tools/sluice/trial.h"
#include "uct/module_loader.h"

namespace tools {
namespace {

enum class Verdict : uint8_t { kOk, kAbsent, kDegraded, kFailed };
constexpr auto kVerdictNames = std::to_array<const char*>({"ok", "absent", "degraded", "failed"});
constexpr int kExitDegraded = 3;

struct Remedy {
  std::string_view symptom;  // Part of a message.
  const char* advice;
};

// The first that fits applies. A message with none, such as one about a setting, holds its own.
constexpr auto kRemedies = std::to_array<Remedy>({
    {"cannot read from process",
     "Allow cross-process copy: sysctl kernel.yama.ptrace_scope=0, and in a container a seccomp profile that allows "
     "process_vm_readv and process_vm_writev, or --cap-add SYS_PTRACE."},
    {"cannot map the memory of process",
     "Mount /proc, without hidepid, for the process namespace that the programs run in."},
    {"shared memory is off", "Allow memfd_create in the seccomp profile, and lift any limit on file size (ulimit -f)."},
    {"locked-memory limit",
     "Raise it with 'ulimit -l unlimited', memlock in /etc/security/limits.conf, LimitMEMLOCK=infinity for the batch "
     "system's daemon, or --ulimit memlock=-1 for a container."},
    {"is not active",
     "Check the cable and the link ('rdma link'), and on InfiniBand that a subnet manager runs; or leave the port out "
     "with UCX_NET_DEVICES."},
    {"has no GID at", "Unset UCX_IB_GID_INDEX, or choose an entry that 'ibv_devinfo -v' lists."},
    {"has no GID", "Give the port's network interface an IP address, and bring it up."},
    {"partition", "Unset UCX_IB_PKEY, or have the subnet manager add the port to the partition."},
    {"registered anew", "Allow userfaultfd in the seccomp profile, on Linux 5.13 or later."},
    {"cannot load", "Install libibverbs, librdmacm and hwloc, or what else the message names."},
    {"cannot reach worker",
     "Give the device's network interface an IP address, and let this host's packets to itself through any firewall "
     "(UDP port 4791 for RoCE)."},
    {"Bad system call", "A seccomp filter kills the process. Have it allow the call, or return an error instead."},
    {"no result within",
     "Check that no firewall drops this host's packets to itself; on a busy host, raise --timeout."},
});

// What a child process printed, and how it ended.
struct Outcome {
  Words complaints, results;  // The second are few enough to wait in their pipe.
  bool succeeded = false;
};

// Reads to the end, and closes the pipe.
Words lines_of(const std::array<int, 2>& pipe) {
  std::string text;
  std::array<char, 4096> block{};
  close(pipe[1]);
  for (ssize_t count = 0; (count = read(pipe[0], block.data(), block.size())) > 0;) text.append(block.data(), count);
  close(pipe[0]);
  Words lines = split(text, '\n');
  std::erase(lines, "");
  return lines;
}

// Drops "[time] [host:pid] sluice LEVEL " or "sluice: ", and tells whether that was short of an error.
bool strip_origin(std::string& line) {
  constexpr std::string_view kLog = "] sluice ", kTool = "sluice: ";
  const size_t at = line.find(kLog);
  const bool is_mild = at != std::string::npos && line.compare(at + kLog.size(), 5, "ERROR") != 0;
  if (at != std::string::npos) line.erase(0, at + kLog.size() + sizeof("LEVEL"));
  if (line.starts_with(kTool)) line.erase(0, kTool.size());
  return is_mild;
}

class Doctor {
 public:
  Doctor(unsigned timeout, bool json) : timeout_(timeout), json_(json) {}

  int examine() {
    setenv("UCX_LOG_FILE", "stderr", 1);
    setenv("UCX_LOG_LEVEL", "diag", 1);
    setenv("UCX_PROTO_INFO", "n", 1);
    report(Verdict::kOk, "library", library_path());
    const Outcome settings = isolate([] { read_config(); });
    judge("settings", settings, "no mistakes in UCX_* or ucx.conf");
    if (!settings.succeeded) return EXIT_FAILURE;
    const Outcome devices = isolate(list_devices);
    judge("devices", devices, "none is unusable");
    for (const std::string& line : devices.results) {
      const Words fields = split(line, '\t');
      if (fields.size() == 1) {
        report(Verdict::kAbsent, "RDMA", line);
      } else {
        judge(fields[0] + '/' + fields[1], isolate([&] {
                try_transport({fields[0], fields[1]});
              }),
              "messages, puts, gets and atomics arrive intact");
      }
    }
    return worst_ == Verdict::kFailed ? EXIT_FAILURE : worst_ == Verdict::kDegraded ? kExitDegraded : EXIT_SUCCESS;
  }

 private:
  // A line for each transport and device, and one with the reason if there is no RDMA.
  static void list_devices() {
    const ucs::Settings settings = read_config().settings();
    const std::vector<uct::Resource> resources = uct::list_resources(settings);
    if (resources.empty()) fail("the settings allow none of this host's:" + uct::describe_host_transports(settings));
    for (const auto& [transport, device] : resources) fmt::print("{}\t{}\n", transport, device);
    if (std::ranges::any_of(resources, [](const auto& found) { return found.transport.ends_with("_verbs"); })) return;
    const Words excuses = uct::load_modules(settings).excuses;
    fmt::print("{}\n", excuses.empty() ? "no usable port that the settings allow" : excuses.front());
  }

  // A transport that hangs or crashes must not take the report with it.
  Outcome isolate(const std::function<void()>& body) const {
    std::array<int, 2> out{}, errors{};
    const pid_t child = pipe(out.data()) == 0 && pipe(errors.data()) == 0 ? fork() : -1;
    if (child < 0) fail_errno("start a trial");
    if (child == 0) {
      dup2(out[1], STDOUT_FILENO);
      dup2(errors[1], STDERR_FILENO);
      alarm(timeout_);
      body();
      _exit(EXIT_SUCCESS);
    }
    Outcome outcome{.complaints = lines_of(errors), .results = lines_of(out)};
    int status = 0;
    waitpid(child, &status, 0);
    outcome.succeeded = status == 0;
    if (WIFSIGNALED(status)) {
      outcome.complaints.push_back(WTERMSIG(status) == SIGALRM
                                       ? fmt::format("no result within {} s", timeout_)
                                       : fmt::format("the trial was killed: {}", strsignal(WTERMSIG(status))));
    }
    return outcome;
  }

  void judge(const std::string& subject, Outcome outcome, const char* all_well) {
    const bool is_trial = subject.find('/') != std::string::npos;
    Verdict worst = Verdict::kOk;
    std::set<std::string> said = known_;
    for (std::string& line : outcome.complaints) {
      const Verdict verdict = strip_origin(line) || outcome.succeeded ? Verdict::kDegraded : Verdict::kFailed;
      const auto fits = [&](const Remedy& remedy) { return line.find(remedy.symptom) != std::string::npos; };
      const auto* remedy = std::ranges::find_if(kRemedies, fits);
      const char* advice = remedy != kRemedies.end() ? remedy->advice : nullptr;
      // Both sides of a trial tend to meet the same obstacle, and the first failure brings on the others.
      if (!said.insert(is_trial && advice != nullptr ? advice : line).second && verdict != Verdict::kFailed) continue;
      if (known_.contains(line) || worst == Verdict::kFailed) continue;
      if (!is_trial) known_.insert(line);
      report(worst = verdict, subject, line, advice);
    }
    if (!outcome.succeeded && worst != Verdict::kFailed) report(Verdict::kFailed, subject, "it ended with no message");
    if (outcome.succeeded && worst == Verdict::kOk) report(Verdict::kOk, subject, all_well);
  }

  void report(Verdict verdict, const std::string& subject, const std::string& finding, const char* remedy = nullptr) {
    worst_ = std::max(worst_, verdict);
    const std::string name = kVerdictNames.at(static_cast<size_t>(verdict));
    if (json_) {
      return fmt::print("{}\n", to_json({{"verdict", name},
                                         {"subject", subject},
                                         {"finding", finding},
                                         {"remedy", std::string(remedy != nullptr ? remedy : "")}}));
    }
    fmt::print("{:<9} {:<19} {}\n", name, subject, finding);
    if (remedy != nullptr && advised_.insert(remedy).second) fmt::print("{:<29} Remedy: {}\n", "", remedy);
  }

  unsigned timeout_;
  bool json_;
  Verdict worst_ = Verdict::kOk;
  std::set<std::string> known_;  // Complaints that every later child repeats.
  std::set<const char*> advised_;
};

}  // namespace

int doctor_command(const Words& words) {
  unsigned timeout = 30;
  bool json = false;
  Arguments arguments("sluice doctor",
                      "Tries each transport on this host, and says what works and how to mend the rest.",
                      "UCX_TLS and UCX_NET_DEVICES narrow what is tried. See sluice-doctor(1).");
  arguments.flag("--json", json, "Print JSON, one finding to a line");
  arguments.value("--timeout", "SECONDS", "Give each trial this long (30)",
                  [&](auto& v) { timeout = to_number(v, 1, 3600); });
  std::signal(SIGCHLD, SIG_DFL);
  return arguments.parse(words) ? Doctor(timeout, json).examine() : EXIT_SUCCESS;
}

}  // namespace tools
