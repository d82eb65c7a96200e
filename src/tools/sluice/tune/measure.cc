#include "tools/sluice/tune/measure.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "tools/common/channel.h"
#include "tools/common/handles.h"

#include "ucs/util/error.h"

namespace tools::tune {
namespace {

namespace hints = ucs::hints;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t kWindowBytes = size_t{4} << 20;
// By the first, buffers have their pages. By the second, an endpoint on shm has also tried both ways to copy.
constexpr size_t kWarmBytes = size_t{8} << 20, kShmWarmBytes = size_t{48} << 20;
constexpr auto kMostWarmTime = 250ms;
constexpr auto kTimedTime = 2500us;
constexpr double kLeastCoreShare = 0.7;
constexpr int kTries = 3;

struct Trial {
  size_t round;
  const Cell* cell;
  std::string_view name;
  size_t pattern;
};

std::vector<std::string_view> candidates(const Cell& cell) {
  std::vector<std::string_view> names{kDefault};
  for (size_t i = 0; i < hints::kWayNames.size(); ++i) {
    const auto way = static_cast<hints::Way>(i);
    const bool covered = way == hints::Way::kRendezvous && cell.lane == "shm";  // By the default, read and pull.
    if (!covered && hints::obstacle(way, cell.lane, cell.size_class).empty()) names.push_back(hints::kWayNames.at(i));
  }
  return names;
}

Context context_for(const Trial& trial) {
  const Cell& cell = *trial.cell;
  std::string text = hints::Hints{hints::this_machine(), std::time(nullptr), std::time(nullptr) + 3600}.text();
  if (trial.name != kDefault) {
    const std::string end = cell.size_class + 1 < hints::kClasses ? std::to_string(cell.size()) : "inf";
    text += fmt::format("{} {} {} {}\n", cell.lane, hints::over(cell.size_class), end, trial.name);
  }
  const ucs::Descriptor file(memfd_create("hints", MFD_CLOEXEC), "cannot create a file for hints");
  if (write(file.get(), text.data(), text.size()) < 0) fail_errno("write hints");
  const size_t slash = cell.lane.find('/');
  return make_context(UCP_FEATURE_TAG,
                      {{"HINTS", fmt::format("/proc/self/fd/{}", file.get())},
                       {"RNDV_THRESH", "auto"},
                       {"TLS", cell.lane.substr(0, slash)},
                       {"NET_DEVICES", slash != std::string::npos ? cell.lane.substr(slash + 1) : "all"}});
}

double core_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// One of the two processes. The first leads: its tag says whether a batch is the last.
class Runner {
 public:
  Runner(Channel& other, bool leads, bool shares_core) : other_(other), leads_(leads), shares_core_(shares_core) {}

  // Zero if it was disturbed. Each has a new connection, since an endpoint adapts to what it has carried.
  double run(const Trial& trial) {
    const Context context = context_for(trial);
    const Worker worker = make_worker(context.get());
    worker_ = worker.get();
    endpoint_ = connect_to(worker_, trade(address_of(worker_)));
    size_ = trial.cell->size();
    streams_ = trial.pattern % 2 != 0;
    touches_ = trial.pattern >= 2;
    window_ = streams_ ? std::clamp<size_t>(kWindowBytes / size_, 1, 64) : 1;
    for (auto* buffer : {&out_, &in_}) buffer->resize(std::max(buffer->size(), window_ * size_));

    exchange(kMostWarmTime, (trial.cell->lane == "shm" ? kShmWarmBytes : kWarmBytes) / size_);
    const auto began = Clock::now();
    const double core_began = core_seconds();
    const size_t sent = exchange(kTimedTime, SIZE_MAX);
    const std::chrono::duration<double> took = Clock::now() - began;
    const double mine = (core_seconds() - core_began) / took.count();
    other_.barrier([this] { ucp_worker_progress(worker_); });
    // Both sides must come to the same share, so each rounds both.
    const std::string rounded = std::to_string(mine);
    const std::array shares{std::stod(rounded), std::stod(trade(rounded))};
    const double share = shares_core_ ? shares[0] + shares[1] : std::min(shares[0], shares[1]);
    return share < kLeastCoreShare ? 0 : 1e9 * took.count() / static_cast<double>(streams_ ? sent : 2 * sent);
  }

 private:
  std::string trade(const std::string& word) {
    other_.send({word});
    return other_.receive().at(0);
  }

  // Returns how many messages the leader sent.
  size_t exchange(Clock::duration most_time, size_t most_messages) {
    const auto deadline = Clock::now() + most_time;
    size_t sent = 0;
    for (bool last = false; !last; sent += window_) {
      const size_t reply_size = streams_ ? 0 : size_;
      if (leads_) {
        last = sent + window_ >= most_messages || Clock::now() > deadline;
        send(window_, size_, last ? 1 : 0);
        receive(1, reply_size);
      } else {
        last = receive(window_, size_) != 0;
        send(1, reply_size, 0);
      }
    }
    return sent;
  }

  void send(size_t count, size_t size, ucp_tag_t tag) {
    for (size_t i = 0; i < count; ++i) {
      if (touches_) std::memset(&out_[i * size], static_cast<int>(++stamp_), size);
      requests_.push_back(ucp_tag_send_nbx(endpoint_, &out_[i * size], size, tag, &kNoOptions));
    }
    finish();
  }

  // Returns the tag.
  ucp_tag_t receive(size_t count, size_t size) {
    ucp_request_param_t with_request{};
    with_request.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    for (size_t i = 0; i < count; ++i)
      requests_.push_back(ucp_tag_recv_nbx(worker_, &in_[i * size], size, 0, 0, &with_request));
    ucp_tag_recv_info_t info{};
    while (UCS_PTR_IS_PTR(requests_[0]) && ucp_tag_recv_request_test(requests_[0], &info) == UCS_INPROGRESS)
      ucp_worker_progress(worker_);
    finish();
    for (size_t at = 0; touches_ && at < count * size; at += 64) stamp_ += in_[at];
    return info.sender_tag;
  }

  void finish() {
    for (void* request : requests_) {
      ucs_status_t status = UCS_PTR_RAW_STATUS(request);
      if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) ucp_worker_progress(worker_);
        ucp_request_free(request);
      }
      check(status, "exchange messages");
    }
    requests_.clear();
  }

  static constexpr ucp_request_param_t kNoOptions{};

  Channel& other_;
  bool leads_;
  bool shares_core_;
  ucp_worker_h worker_ = nullptr;
  ucp_ep_h endpoint_ = nullptr;
  size_t size_ = 0, window_ = 0;
  bool streams_ = false, touches_ = false;
  unsigned stamp_ = 0;
  std::vector<uint8_t> out_, in_;
  std::vector<void*> requests_;
};

// Returns, in the leading process, the time of each trial.
Words run_trials(const std::vector<Trial>& trials, Cores cores) {
  Partner other = fork_partner("the second measuring process");
  const bool leads = other.child != 0, shows_progress = leads && isatty(STDERR_FILENO) != 0;
  std::optional<Channel::Watch> watch;
  if (leads) watch.emplace(other.channel);
  cpu_set_t core;
  CPU_ZERO(&core);
  CPU_SET(cores.at(leads ? 0 : 1), &core);
  if (sched_setaffinity(0, sizeof core, &core) != 0) fail_errno(fmt::format("run on core {}", cores.at(leads ? 0 : 1)));
  Runner runner(other.channel, leads, cores[0] == cores[1]);
  Words times;
  const Trial* spoilt = nullptr;  // The rest of its round is of no use.
  for (const Trial& trial : trials) {
    double time = 0;
    if (spoilt == nullptr || spoilt->cell != trial.cell || spoilt->round != trial.round) {
      for (int tries = 0; time == 0 && tries < kTries; ++tries) time = runner.run(trial);
    }
    if (time == 0) spoilt = &trial;
    times.push_back(std::to_string(time));
    if (shows_progress) fmt::print(stderr, "measuring: {}%\r", 100 * times.size() / trials.size());
  }
  if (shows_progress) fmt::print(stderr, "{:16}\r", "");
  watch.reset();
  other.channel.barrier();
  if (!leads) std::_Exit(EXIT_SUCCESS);
  other.join();
  return times;
}

}  // namespace

Cores usual_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) fail_errno("learn which cores it may use");
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE && cores.size() < 2; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return {cores.front(), cores.back()};
}

std::string measurable_lane(std::string_view lane) {
  if (lane == "shm" || lane.starts_with("shm/")) return "shm";
  // An adapter carries messages between two of its own queue pairs, but TCP within a host never touches the link.
  return lane == "tcp/lo" || lane.starts_with("rc_verbs/") || lane.starts_with("ud_verbs/") ? std::string(lane) : "";
}

Costs measure(const std::vector<Cell>& cells, size_t rounds, Cores cores) {
  // Round by round, so that each cell's are spread over the whole run.
  std::vector<Trial> trials;
  for (size_t round = 0; round < rounds; ++round) {
    for (const Cell& cell : cells) {
      for (size_t pattern = 0; pattern < Times().size(); ++pattern) {
        std::vector<std::string_view> names = candidates(cell);
        std::rotate(names.begin(), names.begin() + static_cast<long>(round % names.size()), names.end());
        for (const std::string_view name : names) trials.push_back({round, &cell, name, pattern});
      }
    }
  }
  if (trials.empty()) return {};
  // This process keeps its own cores, and starts no thread that a later fork would lose.
  Partner leader = fork_partner("the measuring process");
  if (leader.child == 0) {
    leader.channel.send(run_trials(trials, cores));
    std::_Exit(EXIT_SUCCESS);
  }
  const Words times = leader.channel.receive();
  leader.join();

  Costs costs;
  for (const Cell& cell : cells) costs[cell].resize(rounds);
  for (size_t i = 0; i < trials.size(); ++i) {
    const auto& [round, cell, name, pattern] = trials[i];
    costs[*cell][round][std::string(name)].at(pattern) = std::stod(times.at(i));
  }
  const auto disturbed = [](const auto& entry) { return std::ranges::count(entry.second, 0) != 0; };
  for (auto& [cell, kept] : costs)
    std::erase_if(kept, [&](const Round& round) { return std::ranges::any_of(round, disturbed); });
  return costs;
}

}  // namespace tools::tune
