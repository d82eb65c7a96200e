// sluice run: starts a command in an environment that puts it, and any ranks that it launches, on Sluice.
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <optional>

#include "tools/common/arguments.h"
#include "tools/common/handles.h"
#include "tools/sluice/commands.h"
#include "ucp/core/witness.h"

namespace tools {
namespace {

// As a shell has them.
constexpr int kExitCannotRun = 126;
constexpr int kExitNotFound = 127;
constexpr int kExitSignalled = 128;

// Each yields to the user's own value.
constexpr auto kMpiChoices = std::to_array<std::pair<const char*, const char*>>({
    // Debian's Open MPI bans these two. Only osc/sm can serve MPI_Win_allocate_shared before Open MPI 5.
    {"OMPI_MCA_pml", "ucx"},
    {"OMPI_MCA_osc", "ucx,sm"},
    // Open MPI would otherwise want a Mellanox adapter.
    {"OMPI_MCA_pml_ucx_tls", "any"},
    {"OMPI_MCA_pml_ucx_devices", "any"},
    {"MPIR_CVAR_CH4_NETMOD", "ucx"},
    // MPICH would otherwise use its own shared memory within a host.
    {"MPIR_CVAR_NOLOCAL", "1"},
});

class Environment {
 public:
  void set(const std::string& name, const std::string& value) {
    setenv(name.c_str(), value.c_str(), 1);
    changes_.push_back({name, value});
  }

  void append(const char* name, char separator, const std::string& items, const char* otherwise = "") {
    const char* own = std::getenv(name);
    const std::string before = own != nullptr ? own : otherwise;
    set(name, before.empty() ? items : before + separator + items);
  }

  const std::vector<Setting>& changes() const { return changes_; }

 private:
  std::vector<Setting> changes_;
};

// MPICH's launcher and srun pass the whole environment on. To other hosts, Open MPI passes only OMPI_* unless it is
// told.
void pass_to_ranks(Environment& environment, Words& command) {
  Words names{"LD_PRELOAD"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name = split(*entry, '=').front();
    if (name.starts_with("UCX_") || name.starts_with("MPI_UCX_") || name.starts_with("OSHMEM_UCX_") ||
        name == ucp::kWitnessVariable) {
      names.push_back(name);
    }
  }
  // Open MPI 5.
  environment.append("PMIX_MCA_pmdl_ompi_include_envars", ',', fmt::format("{}", fmt::join(names, ",")),
                     "OMPI_*,OPAL_*");
  // Open MPI 4 refuses -x beside mca_base_env_list, and that list beside the one in which it keeps what -x names.
  const std::string list = fmt::format("{}", fmt::join(names, ";"));
  const auto own_list = std::ranges::find(command, "mca_base_env_list");
  if (command.end() - own_list > 1) {
    own_list[1] += ';' + list;
  } else {
    const bool has_list = std::getenv("OMPI_MCA_mca_base_env_list") != nullptr;
    environment.append(has_list ? "OMPI_MCA_mca_base_env_list" : "OMPI_MCA_mca_base_env_list_internal", ';', list);
  }
}

Environment prepare(Words& command) {
  const std::string library = library_path();
  if (library.find_first_of(" :") != std::string::npos) {
    fail(fmt::format("the loader cannot preload {}, whose name has a space or colon; install Sluice elsewhere",
                     library));
  }
  Environment environment;
  // Last, so that a profiler or a sanitizer still comes first.
  environment.append("LD_PRELOAD", ':', library);
  for (const auto& [name, value] : kMpiChoices) {
    if (std::getenv(name) == nullptr) environment.set(name, value);
  }
  pass_to_ranks(environment, command);
  return environment;
}

// The file in which the library's processes leave their marks.
class Witness {
 public:
  Witness() {
    const char* directory = std::getenv("TMPDIR");
    path_ = fmt::format("{}/sluice-run.XXXXXX", directory != nullptr && *directory == '/' ? directory : "/tmp");
    file_ = mkostemp(path_.data(), O_CLOEXEC);
    if (file_ < 0) {
      print_error(fmt::format("cannot create {}, so cannot tell whether Sluice is used", path_));
    } else {
      setenv(ucp::kWitnessVariable, path_.c_str(), 1);
    }
  }
  Witness(const Witness&) = delete;
  ~Witness() {
    if (file_ < 0) return;
    unlink(path_.c_str());
    close(file_);
  }

  // Says nothing if all is well.
  void testify(const std::string& program) const {
    bool has_marks = false;
    for (ucp::Use mark{}; read(file_, &mark, 1) == 1; has_marks = true) {
      if (mark == ucp::Use::kEndpoint) return;
    }
    if (file_ < 0) return;
    print_error(fmt::format("{} {} on this host; see sluice-run(1)", program,
                            has_marks ? "started Sluice, but made no endpoint with it" : "never used Sluice"));
  }

 private:
  std::string path_;
  int file_;
};

// Every signal but those of job control, which must stop this process too.
sigset_t signals_to_pass_on() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&signals, signal);
  return signals;
}

// Returns the error of exec, or 0.
int start(Words& command, const sigset_t& mask, sighandler_t on_child, pid_t& child) {
  std::vector<char*> argv;
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  std::array<int, 2> errors{};
  const pid_t parent = getpid();
  if (pipe2(errors.data(), O_CLOEXEC) != 0 || (child = fork()) < 0) return errno;
  int error = 0;
  if (child == 0) {
    // The one signal that cannot be passed on.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &mask, nullptr);
    if (getppid() == parent) execvp(argv[0], argv.data());
    error = errno;
    _exit(write(errors[1], &error, sizeof(error)) > 0 ? kExitCannotRun : EXIT_FAILURE);
  }
  close(errors[1]);
  if (read(errors[0], &error, sizeof(error)) > 0) waitpid(child, nullptr, 0);
  close(errors[0]);
  return error;
}

// Returns its wait status.
int attend(pid_t child, const sigset_t& signals) {
  for (int status = 0;;) {
    siginfo_t info{};
    const int signal = sigwaitinfo(&signals, &info);
    // The terminal has sent these to the child as well, and to mpirun a second interrupt means "skip the clean-up".
    const bool from_terminal =
        info.si_code == SI_KERNEL && (signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH);
    if (signal == SIGCHLD) {
      if (waitpid(child, &status, WNOHANG) == child) return status;
    } else if (signal > 0 && !from_terminal && info.si_pid != child) {
      kill(child, signal);
    }
  }
}

// So that our parent sees the death that the command's would have seen, without a core file of ours.
void die_of(int signal) {
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
}

int supervise(Words& command, bool quiet) {
  const sigset_t signals = signals_to_pass_on();
  sigset_t mask;
  sigprocmask(SIG_BLOCK, &signals, &mask);
  const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
  int status = 0;
  {
    std::optional<Witness> witness;
    if (!quiet) witness.emplace();
    prepare(command);
    pid_t child = 0;
    if (const int error = start(command, mask, on_child, child); error != 0) {
      print_error(fmt::format("cannot run {}: {}", command.front(), std::strerror(error)));
      return error == ENOENT ? kExitNotFound : kExitCannotRun;
    }
    status = attend(child, signals);
    if (witness) witness->testify(command.front());
  }
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  die_of(WTERMSIG(status));
  return kExitSignalled + WTERMSIG(status);  // The first process of a container cannot kill itself.
}

}  // namespace

int run_command(const Words& words) {
  const auto end =
      std::ranges::find_if(words, [](const std::string& word) { return word == "--" || !word.starts_with('-'); });
  Words command(end != words.end() && *end == "--" ? end + 1 : end, words.end());
  bool quiet = false, dry = false;
  Arguments arguments("sluice run", "Runs a program, or an mpirun, mpiexec or srun line, on Sluice.",
                      "For example:\n  sluice run mpirun -n 4 ./program\n\nSee sluice-run(1).");
  arguments.each("command", "WORD", "The program or launcher, and its arguments", [](auto&) {});
  arguments.flag("-q,--quiet", quiet, "Do not say so if the command never used Sluice");
  arguments.flag("-n,--dry-run", dry, "Print the variables and the command, as a line for a shell");
  if (!arguments.parse({words.begin(), end})) return EXIT_SUCCESS;
  if (command.empty()) throw UsageError("name a command to run, such as: sluice run mpirun -n 4 ./program");
  if (!dry) return supervise(command, quiet);
  const Environment environment = prepare(command);
  Words line;
  for (const auto& [name, value] : environment.changes()) line.push_back(name + '=' + shell_word(value));
  for (const std::string& word : command) line.push_back(shell_word(word));
  fmt::print("{}\n", fmt::join(line, " "));
  return EXIT_SUCCESS;
}

}  // namespace tools
