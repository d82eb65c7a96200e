#include "tools/sluice/top/survey.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "ucs/util/error.h"

namespace tools::top {
namespace {

namespace monitor = ucs::monitor;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kAnswerPatience{500};
constexpr size_t kCallsAtOnce = 256;

struct Call {
  std::string name;
  pid_t pid;  // As the name has it. Anyone may bind any name, so only an answer's credentials prove anything.
  ucs::Descriptor socket{};
};

std::vector<Call> find_contexts(const Pids& only) {
  const std::string prefix = " @" + monitor::name_prefix();
  std::set<std::string> names;
  // One reading may skip or repeat a line while other sockets come and go.
  for (int readings = 0; readings < 2; ++readings) {
    std::ifstream sockets("/proc/net/unix");
    if (!sockets) ucs::throw_errno("cannot read /proc/net/unix");
    for (std::string line; std::getline(sockets, line);) {
      if (const size_t at = line.find(prefix); at != std::string::npos) names.insert(line.substr(at));
    }
  }
  std::vector<Call> calls;
  for (const std::string& name : names) {
    const auto pid = static_cast<pid_t>(std::strtol(&name[prefix.size()], nullptr, 10));
    if (only.empty() || only.contains(pid)) calls.push_back({name.substr(2), pid});
  }
  return calls;
}

bool ask(const Call& call, const monitor::Question& question, std::string_view hints = {}) {
  const std::string text = std::string(reinterpret_cast<const char*>(&question), sizeof question).append(hints);
  return send(call.socket.get(), text.data(), text.size(), MSG_NOSIGNAL) >= 0;
}

// Takes the first answer and asks for the other pages. Returns what went wrong, or null.
const char* hear_out(const Call& call, Clock::time_point deadline, Sighting& sighting) {
  constexpr const char* kSilent = "does not answer; it may be stopped";
  std::vector<std::byte> room(monitor::kMaxDatagram);
  for (bool first = true;; first = false) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    pollfd watch{call.socket.get(), POLLIN, 0};
    poll(&watch, 1, std::max(static_cast<int>(left.count()), 0));
    auto datagram = monitor::receive(call.socket, room);
    monitor::Answer answer;
    if (!datagram) return kSilent;
    if (!ucs::take(datagram->bytes, answer) || answer.version != monitor::kVersion)
      return "runs another version of Sluice; use the command that came with that";
    if (first) sighting = {datagram->process, answer, {}};
    for (Row row; ucs::take(datagram->bytes, row);) sighting.rows[{row.worker, row.endpoint}] = row;
    if (answer.below == 0) return nullptr;
    if (!ask(call, {.below = answer.below})) return kSilent;
    deadline = Clock::now() + kAnswerPatience;
  }
}

bool is_ours(pid_t pid) {
  struct stat facts {};
  return stat(fmt::format("/proc/{}", pid).c_str(), &facts) == 0 && facts.st_uid == geteuid();
}

bool connect_to_context(const Call& call) {
  monitor::Address address(call.name);
  return connect(call.socket.get(), address.get(), address.size) == 0;
}

}  // namespace

std::optional<Row> Survey::earlier(const std::string& context, const Row& row) const {
  const auto known = contexts.find(context);
  if (known == contexts.end()) return std::nullopt;
  const auto found = known->second.rows.find({row.worker, row.endpoint});
  return found != known->second.rows.end() ? found->second : Row{};
}

Survey take_survey(const Pids& only, std::string_view hints) {
  Survey survey;
  for (std::vector<Call> all = find_contexts(only); !all.empty();) {
    std::vector<Call> calls;
    for (; !all.empty() && calls.size() < kCallsAtOnce; all.pop_back()) {
      all.back().socket = monitor::open_socket();
      if (!connect_to_context(all.back())) continue;
      ask(calls.emplace_back(std::move(all.back())), {}, hints);
    }
    const auto deadline = Clock::now() + kAnswerPatience;
    for (const Call& call : calls) {
      Sighting sighting;
      const char* trouble = hear_out(call, deadline, sighting);
      if (trouble == nullptr) {
        survey.contexts[call.name] = std::move(sighting);
      } else if (connect_to_context(call) && is_ours(call.pid)) {  // It has not simply ended.
        survey.troubles[call.pid] = trouble;
      }
    }
  }
  return survey;
}

bool report_troubles(const Survey& survey, const Pids& named) {
  Pids missing = named;
  for (const auto& [name, sighting] : survey.contexts) missing.erase(sighting.pid);
  for (const auto& [pid, trouble] : survey.troubles) print_error(fmt::format("process {} {}", pid, trouble));
  for (const pid_t pid : missing) {
    if (!survey.troubles.contains(pid))
      print_error(fmt::format("no process {} of this user has a Sluice worker in this network namespace", pid));
  }
  return missing.empty();
}

void add_pid_option(Arguments& arguments, Pids& pids) {
  arguments.each("-p,--pid", "PID,...", "Only these processes", [&](const std::string& list) {
    for (const std::string& pid : split(list, ',')) pids.insert(static_cast<pid_t>(to_number(pid, 1, INT32_MAX)));
  });
}

}  // namespace tools::top
