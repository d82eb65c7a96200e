// The life of one test, which is the same on both sides.
#include "tools/perftest/session.h"

#include <fmt/core.h>
#include <sched.h>

#include <deque>
#include <latch>
#include <optional>

#include "tools/perftest/pass.h"
#include "tools/perftest/report.h"

namespace tools::perftest {
namespace {

void send_words(Channel& channel, const Words& words) {
  channel.send(std::to_string(words.size()));
  for (const std::string& word : words) {
    channel.send(word);
  }
}

Words receive_words(Channel& channel) {
  Words words;
  for (size_t count = std::stoul(channel.receive()); count > 0; --count) {
    words.push_back(channel.receive());
  }
  return words;
}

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
    const bool show_transports = report_ != nullptr && report_->format().show_transports;
    const std::string note = show_transports ? links_.front().transports() : "";
    close();
    // Neither side may hang up while the other still takes that for a failure.
    watch.reset();
    barrier();
    if (report_ != nullptr) {
      report_->finish(job_, figures, note);
    }
  }

 private:
  void connect() {
    context_ = make_context(features_for(params_));
    for (unsigned i = 0; i < params_.threads; ++i) {
      Link& link = links_.emplace_back(context_.get(), params_);
      Words description = link.describe();
      if (channel_ != nullptr) {
        send_words(*channel_, description);
        description = receive_words(*channel_);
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
      const Figures warmup = run_pass(pass);
      pass.iterations = params_.iterations;
      if (params_.test->pattern != Pattern::kPingPong) {
        pass.stride = Meter::stride_for(warmup.percentile);
      }
      if (report_ != nullptr) {
        pass.rank = report_->format().percentile;
        if (!report_->format().final_only) {
          pass.listener = [this, thread](const Figures& so_far) { report_->interim(job_, thread, so_far); };
        }
      }
      // Rates are added up, so threads must run at the same time.
      link.meet();
      warm.arrive_and_wait();
      figures[thread] = run_pass(pass);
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
    on_each_link([&](Link& link, unsigned /*thread*/) {
      run_pass({link, params_, role_, params_.iterations, &payload});
    });
  }

  void close() {
    barrier();
    std::vector<void*> requests;
    for (Link& link : links_) {
      requests.push_back(link.close());
    }
    for (void* request : requests) {
      if (request != nullptr) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
          progress();
        }
        ucp_request_free(request);
      }
    }
    barrier();
  }

  Figures run_pass(const Pass& pass) const {
    return params_.test->is_one_sided() ? run_one_sided(pass) : run_messages(pass);
  }

  void on_each_link(const std::function<void(Link&, unsigned)>& body) {
    const auto pinned = [&](unsigned thread) {
      pin_this_thread(cpus_.empty() ? cpus_ : cpus_.subspan(thread, 1));
      body(links_[thread], thread);
    };
    std::vector<std::jthread> others;
    for (unsigned thread = 1; thread < links_.size(); ++thread) {
      others.emplace_back(pinned, thread);
    }
    pinned(0);
  }

  void progress() {
    for (const Link& link : links_) {
      ucp_worker_progress(link.worker());
    }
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
  std::deque<Link> links_;
};

}  // namespace

void run_client(const Options& options, const Plan& plan, Channel* channel) {
  if (options.server.empty() && plan.columns.empty() && !options.format.csv) {
    print_description(plan.jobs.front().params, false);
  }
  const Report report(options.format, plan);
  for (const Job& job : plan.jobs) {
    if (channel != nullptr) {
      send_words(*channel, job.words);
    }
    report.begin(job);
    Session(job, options.cpus, channel, &report).run();
  }
  if (channel != nullptr) {
    send_words(*channel, {});
  }
}

void run_server(const Options& options, Channel& channel) {
  for (Words words; !(words = receive_words(channel)).empty();) {
    const Job job{{}, words, parse_test(words)};
    if (!options.local) {
      print_description(job.params, true);
    }
    Session(job, options.cpus, &channel, nullptr).run();
  }
}

}  // namespace tools::perftest
