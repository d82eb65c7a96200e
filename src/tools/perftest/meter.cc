// Samples the clock and works out means and percentiles.
#include "tools/perftest/meter.h"

#include <algorithm>
#include <cmath>

namespace tools::perftest {
namespace {

constexpr size_t kSamples = 1 << 14;
constexpr auto kReportInterval = std::chrono::seconds(1);

}  // namespace

Meter::Meter(unsigned messages, unsigned stride, double rank, Listener listener)
    : messages_(messages),
      stride_(stride),
      countdown_(stride),
      rank_(rank),
      listener_(std::move(listener)),
      samples_(kSamples),
      start_{Clock::now(), 0},
      reported_(start_),
      sampled_(start_) {}

unsigned Meter::stride_for(double seconds) {
  constexpr double kSampleSeconds = 1e-6;
  constexpr double kMaxStride = 128;
  return seconds > 0 ? static_cast<unsigned>(std::clamp(kSampleSeconds / seconds, 1.0, kMaxStride)) : 1;
}

void Meter::sample() {
  const Mark now{Clock::now(), sampled_.iterations + stride_};
  samples_[sample_count_++ % kSamples] = static_cast<float>(per_message(sampled_, now));
  sampled_ = now;
  countdown_ = stride_;
  if (listener_ && now.time - reported_.time >= kReportInterval) {
    listener_(figures(now));
    reported_ = now;
    sampled_.time = Clock::now();  // Printing is no part of the next sample.
  }
}

Figures Meter::finish() { return figures({Clock::now(), sampled_.iterations + stride_ - countdown_}); }

double Meter::per_message(const Mark& from, const Mark& to) const {
  const auto messages = static_cast<double>((to.iterations - from.iterations) * messages_);
  return messages > 0 ? std::chrono::duration<double>(to.time - from.time).count() / messages : 0;
}

Figures Meter::figures(const Mark& now) const {
  const double overall = per_message(start_, now);
  Figures result{now.iterations, overall, now.iterations > reported_.iterations ? per_message(reported_, now) : overall,
                 overall};
  std::vector<float> sorted(samples_.data(), samples_.data() + std::min<uint64_t>(sample_count_, kSamples));
  if (!sorted.empty()) {
    const auto ranked = sorted.begin() + std::lround(static_cast<double>(sorted.size() - 1) * rank_ / 100);
    std::nth_element(sorted.begin(), ranked, sorted.end());
    result.percentile = *ranked;
  }
  return result;
}

}  // namespace tools::perftest
