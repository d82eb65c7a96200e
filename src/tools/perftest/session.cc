// The life of one test, which is the same on both sides.
#include "tools/perftest/session.h"

#include <fmt/core.h>
#include <sched.h>

#include <latch>
#include <optional>

#include "tools/perftest/lane_link.h"
#include "tools/perftest/pass.h"
#include "tools/perftest/report.h"
#include "tools/perftest/ucp_link.h"

namespace tools::perftest {
namespace {

void pin_this_thread(std::span<const unsigned> cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const unsigned cpu : cpus) {
    CPU_SET(cpu, &set);
  }
  if (!cpus.empty() && sched_setaffinity(0, sizeof(set), &set) != 0) {
    fail(fmt::format("-c: this process may not run on processor {}", cpus.front()));
  }
}

class Session {
 public:
  // Only a client has a report.
  Session(const Job& job, std::span<const unsigned> cpus, Channel* channel, const Report* report)
      : job_(job),
        params_(job.params),
        cpus_(cpus),
        channel_(channel),
        report_(report),
        role_{.client = report != nullptr, .server = report == nullptr || channel == nullptr} {}

  void run() {
    if (!cpus_.empty() && cpus_.size() < params_.threads) {
      fail(fmt::format("-c: give a processor for each of the {} threads of this side", params_.threads));
    }
    // Before anything is allocated, so that memory is near the processors that use it.
    pin_this_thread(cpus_);
    std::optional<Channel::Watch> watch;
    if (channel_ != nullptr) {
      watch.emplace(*channel_);
    }
    connect();
    const std::vector<Figures> figures = time();
    if (params_.verify) {
      verify();
    }
    const std::string transports = report_ != nullptr ? links_.front()->transports() : "";
    close();
    // Neither side may hang up while the other still takes that for a failure.
    watch.reset();
    barrier();
    if (report_ != nullptr) {
      report_->finish(job_, figures, transports);
    }
  }

 private:
  void connect() {
    if (!params_.test->bare) context_ = make_context(features_for(params_), params_.settings());
    for (unsigned i = 0; i < params_.threads; ++i) {
      if (context_) {
        links_.push_back(std::make_unique<UcpLink>(context_.get(), params_));
      } else {
        links_.push_back(std::make_unique<LaneLink>(params_, role_));
      }
      Link& link = *links_.back();
      Words description = link.describe();
      if (channel_ != nullptr) {
        channel_->send(description);
        description = channel_->receive();
      }
      link.connect(description);
    }
    barrier();
  }

  std::vector<Figures> time() {
    std::vector<Figures> figures(links_.size());
    std::latch warm(static_cast<ptrdiff_t>(links_.size()));
    on_each_link([&](Link& link, unsigned thread) {
      link.flush();  // Finishes connecting.
      Pass pass{link, params_, role_, params_.warmup};
      pass.listener = listener("warming up", thread, params_.warmup);
      const Figures warmup = link.run(pass);
      pass.iterations = params_.iterations;
      pass.listener = listener(nullptr, thread, params_.iterations);
      if (params_.test->pattern != Pattern::kPingPong) pass.stride = Meter::stride_for(warmup.percentiles.front());
      if (report_ != nullptr) pass.ranks = report_->format().ranks;
      // Rates are added up, so threads must run at the same time.
      link.meet();
      warm.arrive_and_wait();
      figures[thread] = link.run(pass);
      if (!params_.idle_server) {
        link.meet();  // Keeps a passive server making progress to the end.
      }
    });
    if (params_.idle_server && channel_ != nullptr) {
      channel_->barrier();
    }
    return figures;
  }

  void verify() {
    const Payload payload(std::max(params_.size(), params_.am_header_size));
    on_each_link([&](Link& link, unsigned thread) {
      Pass pass{link, params_, role_, params_.iterations, &payload};
      pass.listener = listener("verifying", thread, pass.iterations);
      link.run(pass);
    });
  }

  void close() {
    barrier();
    while (!std::ranges::all_of(links_, &Link::close)) progress();
    barrier();
  }

  // `stage` is null for the timed pass.
  Meter::Listener listener(const char* stage, unsigned thread, uint64_t iterations) const {
    if (report_ == nullptr) return {};
    return [=, this](const Figures& so_far) {
      if (stage == nullptr) report_->interim(job_, thread, so_far);
      if (thread == 0) report_->progress(job_, stage != nullptr ? stage : "timing", so_far, iterations);
    };
  }

  void on_each_link(const std::function<void(Link&, unsigned)>& body) {
    const auto pinned = [&](unsigned thread) {
      pin_this_thread(cpus_.empty() ? cpus_ : cpus_.subspan(thread, 1));
      body(*links_[thread], thread);
    };
    std::vector<std::jthread> others;
    for (unsigned thread = 1; thread < links_.size(); ++thread) {
      others.emplace_back(pinned, thread);
    }
    pinned(0);
  }

  void progress() {
    for (const auto& link : links_) link->progress();
  }

  void barrier() {
    if (channel_ != nullptr) {
      channel_->barrier([this] { progress(); });
    }
  }

  const Job& job_;
  const Params& params_;
  std::span<const unsigned> cpus_;
  Channel* channel_;
  const Report* report_;
  Role role_;
  Context context_;
  std::vector<std::unique_ptr<Link>> links_;
};

}  // namespace

void run_client(const Options& options, const Plan& plan, Channel* channel) {
  if (options.server.empty() && plan.columns.empty() && options.format.style == Style::kTable) {
    print_description(plan.jobs.front().params, false);
  }
  const Report report(options.format, plan);
  for (const Job& job : plan.jobs) {
    if (channel != nullptr) {
      channel->send(job.words);
    }
    report.begin(job);
    Session(job, options.cpus, channel, &report).run();
  }
  if (channel != nullptr) {
    channel->send({});
  }
}

void run_server(const Options& options, Channel& channel) {
  for (Words words; !(words = channel.receive()).empty();) {
    if (!options.device.empty() && !options.local) words.insert(words.end(), {"-d", options.device});
    const Job job{{}, words, parse_test(words)};
    if (!options.local) {
      print_description(job.params, true);
    }
    Session(job, options.cpus, &channel, nullptr).run();
  }
}

}  // namespace tools::perftest
