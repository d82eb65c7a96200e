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
  std::vector<double> percentiles;  // One for each rank.
  double average = 0;               // Since the previous report.
  double overall = 0;               // Since the start.
  double elapsed = 0;               // For all of them.
};

class Meter {
 public:
  using Listener = std::function<void(const Figures&)>;

  // Starts the clock. A sample is the mean of `stride` iterations, each of `messages` messages. `listener`, if there
  // is one, is called about once a second.
  Meter(unsigned messages, unsigned stride, std::vector<double> ranks, Listener listener);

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
  std::vector<double> ranks_;
  Listener listener_;
  std::vector<uint64_t> histogram_;
  uint64_t sample_count_ = 0;
  Mark start_;
  Mark reported_;
  Mark sampled_;
};

}  // namespace tools::perftest
