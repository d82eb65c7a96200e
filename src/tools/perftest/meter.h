// Times the iterations of one thread.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <vector>

namespace tools::perftest {

// Times are in seconds for one message.
struct Figures {
  uint64_t iterations = 0;
  double percentile = 0;
  double average = 0;  // Since the previous report.
  double overall = 0;  // Since the start.
};

class Meter {
 public:
  using Listener = std::function<void(const Figures&)>;

  // Starts the clock. A sample is the mean of `stride` iterations, each of `messages` messages. `listener`, if there
  // is one, is called about once a second.
  Meter(unsigned messages, unsigned stride, double rank, Listener listener);

  // The stride at which reading the clock costs little beside iterations that take `seconds` each.
  static unsigned stride_for(double seconds);

  // Counts an iteration.
  void tick() {
    if (--countdown_ == 0) {
      sample();
    }
  }

  Figures finish();

 private:
  using Clock = std::chrono::steady_clock;

  struct Mark {
    Clock::time_point time;
    uint64_t iterations;
  };

  void sample();
  double per_message(const Mark& from, const Mark& to) const;
  Figures figures(const Mark& now) const;

  unsigned messages_;
  unsigned stride_;
  unsigned countdown_;
  double rank_;
  Listener listener_;
  std::vector<float> samples_;  // A ring of the latest.
  uint64_t sample_count_ = 0;
  Mark start_;
  Mark reported_;
  Mark sampled_;
};

}  // namespace tools::perftest
